// Checked views of NumPy arrays. Nothing reaches a kernel without passing through here.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <string>

#include "core/packed.hpp"
#include "core/parallel.hpp"
#include "core/sparse.hpp"
#include "core/views.hpp"

namespace kithrec::bindings {

namespace py = pybind11;
using namespace pybind11::literals;

using OptionalArray = std::optional<py::array>;

inline constexpr Index kAnySize = -1;
inline constexpr Index kMostColumns = std::numeric_limits<Column>::max();

inline void require(bool holds, const char* name, const char* rule) {
  if (!holds) throw py::value_error(std::string(name) + " must " + rule);
}

// Arrays are never converted: a silent copy would hide a cost, or lose what a kernel writes.
template <class T>
T* elements(const py::array& array, const char* name, int dimensions) {
  using Element = std::remove_const_t<T>;
  require(py::isinstance<py::array_t<Element>>(array), name, "have the kernel's dtype");
  require(array.ndim() == dimensions, name, "have the kernel's number of dimensions");
  require(std::is_const_v<T> || array.writeable(), name, "be writeable");
  require(reinterpret_cast<std::uintptr_t>(array.data()) % alignof(Element) == 0, name, "be aligned");
  require(array.size() == 0 || array.shape(dimensions - 1) == 1 || array.strides(dimensions - 1) == sizeof(Element),
          name, "be contiguous along its last axis");
  return static_cast<T*>(const_cast<void*>(array.data()));
}

template <class T>
T* vector(const py::array& array, const char* name, Index size = kAnySize) {
  T* data = elements<T>(array, name, 1);
  require(size == kAnySize || array.size() == size, name, "have the length that the other arguments imply");
  return data;
}

template <class T>
Dense<T> matrix(const py::array& array, const char* name, Index rows = kAnySize, Index cols = kAnySize) {
  T* data = elements<T>(array, name, 2);
  require((rows == kAnySize || array.shape(0) == rows) && (cols == kAnySize || array.shape(1) == cols), name,
          "have the shape that the other arguments imply");
  constexpr Index kBytes = sizeof(T);
  const Index bytes = array.shape(0) > 1 && array.shape(1) > 0 ? array.strides(0) : array.shape(1) * kBytes;
  require(bytes % kBytes == 0 && bytes >= array.shape(1) * kBytes, name, "have rows that do not overlap");
  return {data, array.shape(0), array.shape(1), bytes / kBytes};
}

// Floats, or packed words as uint32. `width` counts factors.
template <class T>
BasicFactors<T> factors(const py::array& array, const char* name, Index rows = kAnySize, Index width = kAnySize) {
  if (!py::isinstance<py::array_t<std::uint32_t>>(array)) return matrix<T>(array, name, rows, width);
  const auto words =
      matrix<std::conditional_t<std::is_const_v<T>, const std::uint32_t, std::uint32_t>>(array, name, rows);
  require(words.cols % kPackedMultiple == 0 && (width == kAnySize || width == 2 * words.cols), name,
          "have the shape that the other arguments imply");
  return {Dense<T>{reinterpret_cast<T*>(words.data), words.rows, words.cols, words.stride}, true};
}

inline void require_threads(int threads) {
  require(threads >= 1 && threads <= 1024, "threads", "lie between 1 and 1024");
}

// A vector whose elements all lie in [0, bound).
inline const Column* indices(const py::array& array, const char* name, Index bound, Index size = kAnySize,
                             int threads = 1) {
  const Column* data = vector<const Column>(array, name, size);
  require_threads(threads);
  std::atomic<bool> within{true};
  parallel_for({threads}, array.size(), Index{1} << 18, [&](Index begin, Index end, int) {
    std::uint32_t highest = 0;  // A negative index wraps past every bound.
    for (Index j = begin; j < end; ++j) highest = std::max(highest, static_cast<std::uint32_t>(data[j]));
    if (highest >= std::min(bound, kMostColumns)) within = false;
  });
  require(within, name, "lie within bounds");
  return data;
}

inline bool are_finite(const float* values, Index size, int threads) {
  require_threads(threads);
  return std::isfinite(summarise({values, static_cast<std::size_t>(size)}, {threads}).squares);
}

// From Python's (indptr, indices, values, columns), where the values may be None if they are not needed.
inline Csr csr(const py::tuple& parts, const char* name, Index rows = kAnySize, Index cols = kAnySize, int threads = 1,
               bool needs_values = true) {
  require(parts.size() == 4, name, "be (indptr, indices, values, columns)");
  const bool has_values = needs_values || !parts[2].is_none();
  for (int part = 0; part < 2 + has_values; ++part)
    require(py::isinstance<py::array>(parts[part]), name, "be made of arrays");
  const py::array pointers = parts[0];
  const Index* indptr = vector<const Index>(pointers, name, rows == kAnySize ? kAnySize : rows + 1);
  const Index height = pointers.size() - 1;
  const Index width = PyLong_AsLongLong(parts[3].ptr());
  if (PyErr_Occurred()) PyErr_Clear();  // The width is then -1, and is refused below.
  require(height >= 0 && indptr[0] == 0 && std::is_sorted(indptr, indptr + height + 1), name,
          "have row pointers that rise from zero");
  require(width >= 0 && width <= kMostColumns && height <= kMostColumns && (cols == kAnySize || width == cols), name,
          "have the shape that the other arguments imply");
  return {indptr, indices(parts[1], name, width, indptr[height], threads),
          has_values ? vector<const float>(parts[2], name, indptr[height]) : nullptr, height, width};
}

// Runs kernel(team) without the GIL. A pending signal, such as Ctrl-C, stops it with Python's exception.
template <class Kernel>
void run(int threads, Kernel&& kernel) {
  require_threads(threads);
  const Team team{threads, [] {
                    const py::gil_scoped_acquire acquire;
                    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
                  }};
  const py::gil_scoped_release release;
  kernel(team);
}

}  // namespace kithrec::bindings
