#include "bindings/arrays.hpp"
#include "graph/rewire.hpp"

namespace kithrec::bindings {
namespace {

void rewire(const py::array& sources, const py::array& targets, bool directed, Index attempts, std::uint64_t seed) {
  indices(sources, "sources", kMostColumns);
  indices(targets, "targets", kMostColumns, sources.size());
  require(attempts >= 0 && attempts < Index{1} << 62, "attempts", "be a count");
  const graph::Edges edges{vector<Column>(sources, "sources"), vector<Column>(targets, "targets"), sources.size(),
                           directed};
  run(1, [&](const Team& team) { graph::rewire(edges, attempts, seed, team); });
}

}  // namespace

void register_graph(py::module_& module) {
  module.def("rewire", &rewire, "sources"_a, "targets"_a, "directed"_a, "attempts"_a, "seed"_a);
}

}  // namespace kithrec::bindings
