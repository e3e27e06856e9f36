#include "core/dense.hpp"

#include <vector>

#include "core/eigen_views.hpp"
#include "core/random.hpp"

namespace kithrec {
namespace {

constexpr Index kTileRows = 512;

}  // namespace

void gram(ConstMatrix tall, Matrix out, const Team& team) {
  // Each part sums a fixed range of rows, and the parts are added in order. A round gives each part one more slab, so
  // that no task is long enough to delay an interrupt.
  constexpr Index kMostParts = 32, kMostPartialFloats = Index{1} << 23, kSlabRows = 8 * kTileRows;
  const Index k = tall.cols;
  const Index parts = std::clamp<Index>(kMostPartialFloats / std::max<Index>(k * k, 1), 2, kMostParts);
  const Index slabs = ceil_div(tall.rows, kSlabRows);
  std::vector<Eigen::MatrixXf> partial(std::min(parts, slabs), Eigen::MatrixXf::Zero(k, k));

  for (Index first = 0; first < slabs; first += parts) {
    parallel_for(team, std::min(parts, slabs - first), 1, [&](Index part, Index, int) {
      const Index begin = (first + part) * kSlabRows;
      const auto slab = as_eigen(tall.slice(begin, std::min(tall.rows, begin + kSlabRows)));
      partial[part].selfadjointView<Eigen::Lower>().rankUpdate(slab.transpose());
    });
    if (team.poll) team.poll();
  }

  Eigen::MatrixXf total = Eigen::MatrixXf::Zero(k, k);
  for (const auto& part : partial) total += part;
  as_eigen(out) = total.selfadjointView<Eigen::Lower>();
}

void multiply(ConstMatrix tall, ConstMatrix small, Matrix out, const Team& team) {
  std::vector<RowMatrix> scratch(team.threads);
  parallel_for(team, tall.rows, kTileRows, [&](Index begin, Index end, int thread) {
    scratch[thread].noalias() = as_eigen(tall.slice(begin, end)) * as_eigen(small);
    as_eigen(out.slice(begin, end)) = scratch[thread];
  });
}

void fill_uniform(Matrix out, std::uint64_t seed, const Team& team) {
  parallel_for(team, out.rows, kTileRows, [&](Index begin, Index end, int) {
    for (Index r = begin; r < end; ++r) {
      RandomStream stream{seed, static_cast<std::uint64_t>(r)};
      std::generate_n(out.row(r), out.cols, [&] { return 2 * stream.uniform() - 1; });
    }
  });
}

}  // namespace kithrec
