#include <pybind11/stl.h>

#include <Eigen/Core>
#include <optional>

#include "bindings/arrays.hpp"
#include "core/dense.hpp"
#include "core/eigen_views.hpp"
#include "core/sparse.hpp"

namespace kithrec::bindings {
namespace {

py::dict build_info() {
#ifdef _OPENMP
  constexpr bool kOpenMp = true;
#else
  constexpr bool kOpenMp = false;
#endif
#ifdef _MSC_VER
  const std::string compiler = "MSVC " + std::to_string(_MSC_VER);
#elif defined(__clang__)
  const std::string compiler = "Clang " __clang_version__;
#else
  const std::string compiler = "GCC " __VERSION__;
#endif
  return py::dict("compiler"_a = compiler, "eigen"_a = EIGEN_VERSION_STRING, "openmp"_a = kOpenMp);
}

// The processors among which OpenMP binds its threads, or 0 if it binds none.
int bound_cores() {
  int cores = 0;
#if defined(_OPENMP) && _OPENMP >= 201511
  for (int place = 0; place < omp_get_num_places(); ++place) cores += omp_get_place_num_procs(place);
  cores = std::min(cores, omp_get_num_procs());  // Places may overlap.
#endif
  return cores;
}

py::array_t<float> bound_gram(const py::array& tall, int threads) {
  const auto from = factors<const float>(tall, "tall");
  require(from.cols > 0, "tall", "have a column");
  py::array_t<float> result({from.width(), from.width()});
  const auto out = matrix<float>(result, "result");
  run(threads, [&](const Team& team) { gram(from, out, team); });
  return result;
}

void bound_multiply(const py::array& tall, const py::array& small, const py::array& out, int threads) {
  const auto left = factors<const float>(tall, "tall");
  const auto right = matrix<const float>(small, "small");
  const auto to = factors<float>(out, "out", left.rows);
  require(right.rows <= left.width() && right.cols <= to.width(), "small",
          "have the shape that the other arguments imply");
  run(threads, [&](const Team& team) { multiply(left, right, to, team); });
}

py::tuple bound_eigenbasis(const py::array& symmetric) {
  const auto from = matrix<const float>(symmetric, "symmetric");
  require(from.rows == from.cols && from.rows > 0 && as_eigen(from).allFinite(), "symmetric", "be square and finite");
  py::array_t<float> values(from.rows);
  py::array_t<float> vectors({from.rows, from.rows});
  float* values_out = values.mutable_data();
  const auto vectors_out = matrix<float>(vectors, "vectors");
  run(1, [&](const Team&) { eigenbasis(from, values_out, vectors_out); });
  return py::make_tuple(values, vectors);
}

void bound_fill_uniform(const py::array& out, std::uint64_t seed, int threads, std::optional<Index> columns,
                        float size) {
  const auto to = factors<float>(out, "out");
  const Index count = columns.value_or(to.width());
  require(count >= 0 && count <= to.width(), "columns", "lie within the width");
  run(threads, [&](const Team& team) { fill_uniform(to, count, size, seed, team); });
}

struct CsrArrays {
  CsrArrays(Index rows, Index size) : indptr(rows + 1), indices(size), values(size) {}
  CsrBuffers buffers() { return {indptr.mutable_data(), indices.mutable_data(), values.mutable_data()}; }

  py::tuple trimmed() {
    const Index size = indptr.at(indptr.size() - 1);
    indices.resize({size}, false);
    values.resize({size}, false);
    return py::make_tuple(indptr, indices, values);
  }

  py::array_t<Index> indptr;
  py::array_t<Column> indices;
  py::array_t<float> values;
};

Aggregate aggregate_named(const std::string& name) {
  require(name == "sum" || name == "max" || name == "last", "aggregate", "be sum, max or last");
  return name == "sum" ? Aggregate::kSum : name == "max" ? Aggregate::kMax : Aggregate::kLast;
}

py::tuple bound_compress(const py::array& rows, const py::array& columns, const py::array& values, Index height,
                         Index width, const std::string& aggregate, int threads) {
  require(std::min(height, width) >= 0 && std::max(height, width) <= kMostColumns, "the shape", "fit 32 bits");
  const Aggregate how = aggregate_named(aggregate);
  const Index size = rows.size();
  const Triplets triplets{indices(rows, "rows", height, size, threads),
                          indices(columns, "columns", width, size, threads),
                          vector<const float>(values, "values", size), size};
  require(are_finite(triplets.values, size, threads), "values", "be finite");
  CsrArrays result(height, size);
  const CsrBuffers out = result.buffers();
  run(threads, [&](const Team& team) { compress(triplets, height, how, out, team); });
  return result.trimmed();
}

py::tuple bound_canonical(const py::tuple& sparse, const std::string& aggregate, int threads) {
  const Aggregate how = aggregate_named(aggregate);
  const Csr from = csr(sparse, "sparse", kAnySize, kAnySize, threads);
  require(are_finite(from.values, from.size(), threads), "values", "be finite");
  CsrArrays result(from.rows, from.size());
  const CsrBuffers out = result.buffers();
  run(threads, [&](const Team& team) { canonical(from, how, out, team); });
  return result.trimmed();
}

py::tuple bound_group(const py::array& keys, Index buckets, int threads) {
  require(buckets >= 0 && buckets <= kMostColumns && keys.size() <= kMostColumns, "the shape", "fit 32 bits");
  const std::span from(indices(keys, "keys", buckets, kAnySize, threads), keys.size());
  py::array_t<Index> indptr(buckets + 1);
  py::array_t<Column> order(keys.size());
  Index* indptr_out = indptr.mutable_data();
  Column* order_out = order.mutable_data();
  run(threads, [&](const Team& team) { group(from, buckets, indptr_out, order_out, team); });
  return py::make_tuple(indptr, order);
}

py::array_t<float> bound_count_repeats(const py::tuple& sparse, int threads) {
  const Csr from = csr(sparse, "sparse", kAnySize, kAnySize, threads, false);
  py::array_t<float> repeats(from.size());
  float* out = repeats.mutable_data();
  run(threads, [&](const Team& team) { count_repeats(from, out, team); });
  return repeats;
}

py::array_t<float> bound_values_at(const py::tuple& sparse, const py::array& rows, const py::array& columns,
                                   int threads) {
  const Csr from = csr(sparse, "sparse", kAnySize, kAnySize, threads, false);
  const std::span of_rows(vector<const Column>(rows, "rows"), rows.size());
  const Column* of_columns = vector<const Column>(columns, "columns", rows.size());
  py::array_t<float> found(rows.size());
  float* out = found.mutable_data();
  run(threads, [&](const Team& team) { values_at(from, of_rows, of_columns, out, team); });
  return found;
}

py::array_t<double> bound_column_sums(const py::array& columns, const py::array& values, Index width) {
  require(width >= 0 && width <= kMostColumns, "width", "fit 32 bits");
  const std::span from(indices(columns, "columns", width), columns.size());
  const float* terms = vector<const float>(values, "values", columns.size());
  py::array_t<double> sums(width);
  const std::span out(sums.mutable_data(), width);
  run(1, [&](const Team&) { column_sums(from, terms, out); });
  return sums;
}

py::array_t<Index> bound_column_counts(const py::array& columns, Index width, int threads) {
  require(width >= 0 && width <= kMostColumns, "width", "fit 32 bits");
  const std::span from(indices(columns, "columns", width, kAnySize, threads), columns.size());
  py::array_t<Index> counts(width);
  const std::span out(counts.mutable_data(), width);
  run(threads, [&](const Team& team) { column_counts(from, out, team); });
  return counts;
}

py::array_t<double> bound_absolute_row_sums(const py::tuple& sparse, int threads) {
  const Csr from = csr(sparse, "sparse", kAnySize, kAnySize, threads);
  py::array_t<double> sums(from.rows);
  double* out = sums.mutable_data();
  run(threads, [&](const Team& team) { absolute_row_sums(from, out, team); });
  return sums;
}

py::tuple bound_summarise(const py::array& values, int threads) {
  const std::span from(vector<const float>(values, "values"), values.size());
  ValueSummary summary;
  run(threads, [&](const Team& team) { summary = summarise(from, team); });
  return py::make_tuple(summary.least, summary.least_size, summary.most_size, summary.squares);
}

py::tuple bound_transpose(const py::tuple& sparse, int threads) {
  const Csr from = csr(sparse, "sparse", kAnySize, kAnySize, threads);
  CsrArrays result(from.cols, from.size());
  const CsrBuffers out = result.buffers();
  run(threads, [&](const Team& team) { transpose(from, out, team); });
  return result.trimmed();
}

void bound_sparse_multiply(const py::tuple& sparse, const py::array& dense, const py::array& out, int threads) {
  const Csr left = csr(sparse, "sparse", kAnySize, kAnySize, threads);
  const auto right = factors<const float>(dense, "dense", left.cols);
  const auto to = factors<float>(out, "out", left.rows, right.width());
  run(threads, [&](const Team& team) { sparse_multiply(left, right, to, team); });
}

}  // namespace

void register_core(py::module_& module) {
  module.attr("PACKED_MULTIPLE") = kPackedMultiple;
  module.def("build_info", &build_info);
  module.def("bound_cores", &bound_cores);
  module.def("use_plain_threads", [](bool plain) { plain_threads = plain; }, "plain"_a);
  module.def("gram", &bound_gram, "tall"_a, "threads"_a);
  module.def("multiply", &bound_multiply, "tall"_a, "small"_a, "out"_a, "threads"_a);
  module.def("eigenbasis", &bound_eigenbasis, "symmetric"_a);
  module.def("fill_uniform", &bound_fill_uniform, "out"_a, "seed"_a, "threads"_a, "columns"_a = py::none(),
             "size"_a = 1);
  module.def("compress", &bound_compress, "rows"_a, "columns"_a, "values"_a, "height"_a, "width"_a, "aggregate"_a,
             "threads"_a);
  module.def("canonical", &bound_canonical, "sparse"_a, "aggregate"_a, "threads"_a);
  module.def("group", &bound_group, "keys"_a, "buckets"_a, "threads"_a);
  module.def("count_repeats", &bound_count_repeats, "sparse"_a, "threads"_a);
  module.def("values_at", &bound_values_at, "sparse"_a, "rows"_a, "columns"_a, "threads"_a);
  module.def("column_sums", &bound_column_sums, "columns"_a, "values"_a, "width"_a);
  module.def("column_counts", &bound_column_counts, "columns"_a, "width"_a, "threads"_a);
  module.def("absolute_row_sums", &bound_absolute_row_sums, "sparse"_a, "threads"_a);
  module.def("summarise", &bound_summarise, "values"_a, "threads"_a);
  module.def("transpose", &bound_transpose, "sparse"_a, "threads"_a);
  module.def("sparse_multiply", &bound_sparse_multiply, "sparse"_a, "dense"_a, "out"_a, "threads"_a);
}

}  // namespace kithrec::bindings
