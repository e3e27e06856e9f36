#include <pybind11/pybind11.h>

namespace kithrec::bindings {
void register_als(pybind11::module_& module);
void register_blend(pybind11::module_& module);
void register_cells(pybind11::module_& module);
void register_core(pybind11::module_& module);
void register_graph(pybind11::module_& module);
void register_neighbours(pybind11::module_& module);
void register_rank(pybind11::module_& module);
void register_rbm(pybind11::module_& module);
void register_signals(pybind11::module_& module);
}  // namespace kithrec::bindings

PYBIND11_MODULE(KITHREC_MODULE, module) {
  kithrec::bindings::register_als(module);
  kithrec::bindings::register_cells(module);
  kithrec::bindings::register_core(module);
  kithrec::bindings::register_graph(module);
  kithrec::bindings::register_neighbours(module);
  kithrec::bindings::register_blend(module);
  kithrec::bindings::register_rank(module);
  kithrec::bindings::register_rbm(module);
  kithrec::bindings::register_signals(module);
}
