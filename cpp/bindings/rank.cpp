#include <pybind11/stl.h>

#include <numeric>
#include <optional>

#include "bindings/arrays.hpp"
#include "core/eigen_views.hpp"
#include "rank/selection.hpp"
#include "rank/top_n.hpp"

namespace kithrec::bindings {
namespace {

using rank::kPanelItems;

// The vectors, bias, panels, terms and order.
using CatalogueTuple = std::tuple<py::object, py::array, py::array, py::array, py::array>;

// Panels that start on a cache line, so that no load straddles two.
py::array aligned_panels(Index panels, Index width) {
  constexpr Index kLine = 64;
  py::array_t<std::uint8_t> memory(panels * width + kLine);
  const auto address = reinterpret_cast<std::uintptr_t>(memory.data());
  return py::array_t<std::uint8_t>({panels, width}, memory.data() + (kLine - address % kLine), memory);
}

// The items' vectors, from an array or from Python's JoinedRows.
class Items {
 public:
  Items(const py::object& given, Index rows = kAnySize, Index cols = kAnySize) {
    if (py::isinstance<py::array>(given)) {
      whole_ = matrix<const float>(given, "items", rows, cols);
      return;
    }
    const py::object blocks = py::getattr(given, "blocks", py::none());
    if (!py::isinstance<py::tuple>(blocks)) throw py::type_error("items must be an array or JoinedRows");
    parts_ = blocks;
    for (const py::handle part : blocks) {
      require(py::isinstance<py::tuple>(part) && py::len(part) == 2, "a block", "be (vectors, scales)");
      const auto pair = part.cast<py::tuple>();
      require(py::isinstance<py::array>(pair[0]) && py::isinstance<py::array>(pair[1]), "a block", "be made of arrays");
      const auto vectors = matrix<const float>(pair[0], "a block", rows);
      rows = vectors.rows;
      blocks_.push_back({vectors, vector<const float>(pair[1], "scales", rows)});
    }
    require(!blocks_.empty() && (cols == kAnySize || view().cols == cols), "items",
            "have the shape that the other arguments imply");
  }

  rank::ItemVectors view() const { return blocks_.empty() ? rank::ItemVectors(whole_) : rank::ItemVectors(blocks_); }

 private:
  ConstMatrix whole_;
  py::object parts_;  // Keeps the blocks' arrays alive.
  std::vector<rank::Block> blocks_;
};

bool are_finite_rows(const rank::ItemVectors& vectors, int threads) {
  std::atomic<bool> finite{true};
  parallel_for({threads}, vectors.rows, 4096, [&](Index begin, Index end, int) {
    float sum = 0;
    for (Index r = begin; r < end; ++r) sum += (Eigen::ArrayXf::Map(vectors.row(r), vectors.cols) * 0.0f).sum();
    if (!(sum == 0)) finite = false;  // ∞ · 0 is NaN.
  });
  return finite;
}

void require_finite(const rank::ItemVectors& vectors, const char* name, int threads) {
  require_threads(threads);
  constexpr Index kMostFactors = 1 << 14;  // Beyond this, rounding errors alone would fill a 16-bit product.
  require(vectors.rows <= kMostColumns && vectors.cols <= kMostFactors, name, "be within the limits");
  require(are_finite_rows(vectors, threads), name, "be finite");
}

Csr sparse_term(const std::optional<py::tuple>& sparse, Index queries, Index items, int threads) {
  if (!sparse) return {};
  const Csr term = csr(*sparse, "sparse", queries, items, threads);
  require(are_finite(term.values, term.size(), threads), "sparse", "be finite");
  return term;
}

CatalogueTuple build_catalogue(const py::object& items, const py::array& bias, int threads,
                               const std::optional<py::array>& subset, Index folded) {
  const Items given(items);
  const rank::ItemVectors vectors = given.view();
  require_finite(vectors, "items", threads);
  require(folded >= 0 && folded <= vectors.cols / 2, "folded", "be at most half of the factors");
  const float* biases = vector<const float>(bias, "bias", vectors.rows);
  require(are_finite(biases, vectors.rows, threads), "bias", "be finite");
  const Index size = subset ? subset->size() : vectors.rows;
  const Index count = ceil_div(size, kPanelItems);
  const py::array panels = aligned_panels(count, rank::panel_bytes(vectors.cols - folded));
  py::array_t<float> terms({count, Index{rank::Catalogue::kTerms}});
  py::array_t<Column> order(size);
  Column* first = order.mutable_data();
  if (subset) {
    std::copy_n(indices(*subset, "subset", vectors.rows), size, first);
    require(std::adjacent_find(first, first + size, std::greater_equal{}) == first + size, "subset", "rise");
  } else {
    std::iota(first, first + size, 0);
  }
  const rank::CatalogueBuffers out{
      vectors, biases, matrix<std::uint8_t>(panels, "panels"), matrix<float>(terms, "terms"), first, size};
  run(threads, [&](const Team& team) { rank::build_catalogue(out, folded, team); });
  return {items, bias, panels, terms, order};
}

py::tuple top_n(const py::array& queries, const CatalogueTuple& catalogue, const py::tuple& excluded,
                const std::optional<py::array>& allowed, Index n, int threads, const std::optional<py::tuple>& sparse,
                const std::optional<py::array>& groups, Index most_per_group,
                const std::optional<py::array>& give_up_at) {
  const auto& [item_vectors, bias, panels, terms, order] = catalogue;
  const auto vectors = matrix<const float>(queries, "queries");
  require_finite(vectors, "queries", threads);
  const Index items = bias.size();
  const Index count = ceil_div(order.size(), kPanelItems);
  require(!groups || most_per_group >= 1, "most_per_group", "be positive");
  require(n >= 1 && n <= items, "n", "lie between 1 and the number of items");
  const Items given(item_vectors, items, vectors.cols);
  const rank::Catalogue view{given.view(),
                             vector<const float>(bias, "bias", items),
                             matrix<const std::uint8_t>(panels, "panels", count),
                             matrix<const float>(terms, "terms", count, rank::Catalogue::kTerms),
                             indices(order, "order", items),
                             order.size()};
  if (count) {
    using Term = rank::Catalogue::Term;
    const float* first = view.terms.row(0);
    require(first[Term::kFolded] >= 0 && 2 * first[Term::kFolded] <= static_cast<float>(vectors.cols) &&
                view.panels.cols == rank::panel_bytes(vectors.cols - view.folded()) &&
                first[Term::kWholeNorm] >= rank::kNarrowNorm && first[Term::kWholeNorm] <= rank::kWideNorm,
            "panels", "be those of vectors as long as the queries");
  }
  const rank::Filter filter{csr(excluded, "excluded", vectors.rows, items),
                            allowed ? vector<const bool>(*allowed, "allowed", items) : nullptr,
                            groups ? vector<const Column>(*groups, "groups", items) : nullptr, most_per_group};
  const rank::Queries terms_of_queries{
      vectors, sparse_term(sparse, vectors.rows, items, threads),
      give_up_at ? vector<const float>(*give_up_at, "give_up_at", vectors.rows) : nullptr};

  py::array_t<Column> best({vectors.rows, n});
  py::array_t<Column> counts(vectors.rows);
  py::array_t<float> scores({vectors.rows, n});
  const rank::Ranking out{matrix<Column>(best, "best"), matrix<float>(scores, "scores"), counts.mutable_data()};
  run(threads, [&](const Team& team) { rank::top_n(terms_of_queries, view, filter, out, team); });
  return py::make_tuple(best, scores, counts);
}

py::array_t<float> score_pairs(const py::array& queries, const py::object& items, const py::array& bias,
                               const py::array& query_rows, const py::array& item_rows, int threads,
                               const std::optional<py::tuple>& sparse) {
  const auto left = matrix<const float>(queries, "queries");
  const Items given(items, kAnySize, left.cols);
  const rank::ItemVectors right = given.view();
  const float* biases = vector<const float>(bias, "bias", right.rows);
  const rank::Pairs pairs{indices(query_rows, "query_rows", left.rows),
                          indices(item_rows, "item_rows", right.rows, query_rows.size()), query_rows.size()};
  const rank::Queries terms_of_queries{left, sparse_term(sparse, left.rows, right.rows, threads)};
  py::array_t<float> scores(pairs.size);
  float* out = scores.mutable_data();
  run(threads, [&](const Team& team) { rank::score_pairs(terms_of_queries, right, biases, pairs, out, team); });
  return scores;
}

py::array_t<Column> select_from_pools(const py::tuple& pools, const py::tuple& groups, const py::array& limits,
                                      const py::array& vectors, float diversity, Index n, int threads) {
  const Csr of_items = csr(groups, "groups");
  const Csr ranked = csr(pools, "pools", kAnySize, of_items.rows);
  require(n >= 1 && n <= of_items.rows, "n", "lie between 1 and the number of items");
  require(diversity >= 0 && diversity <= 1, "diversity", "lie between 0 and 1");
  const rank::SelectionRules rules{of_items, vector<const Column>(limits, "limits", of_items.cols),
                                   matrix<const float>(vectors, "vectors", of_items.rows), diversity};
  py::array_t<Column> places({ranked.rows, n});
  const auto out = matrix<Column>(places, "places");
  run(threads, [&](const Team& team) { rank::select(ranked, rules, out, team); });
  return places;
}

}  // namespace

void register_rank(py::module_& module) {
  module.def("build_catalogue", &build_catalogue, "items"_a, "bias"_a, "threads"_a, "subset"_a = py::none(),
             "folded"_a = 0);
  module.def("top_n", &top_n, "queries"_a, "catalogue"_a, "excluded"_a, "allowed"_a, "n"_a, "threads"_a,
             "sparse"_a = py::none(), "groups"_a = py::none(), "most_per_group"_a = 0, "give_up_at"_a = py::none());
  module.def("select", &select_from_pools, "pools"_a, "groups"_a, "limits"_a, "vectors"_a, "diversity"_a, "n"_a,
             "threads"_a);
  module.def("score_pairs", &score_pairs, "queries"_a, "items"_a, "bias"_a, "query_rows"_a, "item_rows"_a, "threads"_a,
             "sparse"_a = py::none());
}

}  // namespace kithrec::bindings
