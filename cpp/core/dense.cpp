#include "core/dense.hpp"

#include <vector>

#include "core/eigen_views.hpp"
#include "core/product.hpp"
#include "core/random.hpp"

namespace kithrec {
namespace {

using namespace simd;

constexpr Index kTileRows = 96;
constexpr Index kTaskRows = 5 * kTileRows;

// A matrix cut into panels of kProductWidth columns, each contiguous, and padded with zeros to whole registers.
class Panels {
 public:
  Panels(Index rows, Index cols)
      : rows_(rows), cols_(cols), memory_(Eigen::VectorXf::Zero(count() * rows * kProductWidth)) {}

  Index count() const { return ceil_div(cols_, kProductWidth); }

  Matrix operator[](Index panel) {
    return {memory_.data() + panel * rows_ * kProductWidth, rows_, ceil_div(used(panel), kLanes) * kLanes,
            kProductWidth};
  }

  void read(ConstMatrix from) {
    for (Index r = 0; r < from.rows; ++r) {
      for (Index p = 0; p < count(); ++p) copy(from.row(r) + p * kProductWidth, used(p), (*this)[p].row(r));
    }
  }

  void write(Matrix to) {
    for (Index r = 0; r < to.rows; ++r) {
      for (Index p = 0; p < count(); ++p) copy((*this)[p].row(r), used(p), to.row(r) + p * kProductWidth);
    }
  }

 private:
  Index used(Index panel) const { return std::min(kProductWidth, cols_ - panel * kProductWidth); }

  static void copy(const float* from, Index count, float* to) {
    Eigen::Map<Eigen::VectorXf>(to, count) = Eigen::Map<const Eigen::VectorXf>(from, count);
  }

  Index rows_;
  Index cols_;
  Eigen::VectorXf memory_;
};

}  // namespace

void gram(ConstMatrix tall, Matrix out, const Team& team) {
  // Each part sums fixed ranges of rows, and the parts are added in order. A round gives each part one more slab, so
  // that no task is long enough to delay an interrupt.
  constexpr Index kMostParts = 16;
  constexpr Index kMostPartialFloats = Index{1} << 20;
  constexpr Index kSlabRows = 20 * kTileRows;
  const Index k = tall.cols;
  const Index parts = std::clamp<Index>(kMostPartialFloats / std::max<Index>(k * k, 1), 4, kMostParts);
  const Index slabs = ceil_div(tall.rows, kSlabRows);
  std::vector<Panels> partial(std::clamp<Index>(slabs, 1, parts), Panels(k, k));

  for (Index first = 0; first < slabs; first += parts) {
    parallel_for(team, std::min(parts, slabs - first), 1, [&](Index part, Index, int) {
      Panels tile(kTileRows, k);
      const Index slab = (first + part) * kSlabRows;
      const Index end = std::min(tall.rows, slab + kSlabRows);
      for (Index begin = slab; begin < end; begin += kTileRows) {
        const ConstMatrix rows = tall.slice(begin, std::min(end, begin + kTileRows));
        tile.read(rows);
        for (Index p = 0; p < tile.count(); ++p) {
          for (Index q = p; q < tile.count(); ++q) {  // The blocks on and below the diagonal.
            const Matrix sums = partial[part][p].slice(q * kProductWidth, std::min(k, (q + 1) * kProductWidth));
            product<true>({tile[q].data, 1, kProductWidth, tile[p].slice(0, rows.rows), sums});
          }
        }
      }
    });
    if (team.poll) team.poll();
  }

  for (std::size_t part = 1; part < partial.size(); ++part) {
    for (Index p = 0; p < partial[0].count(); ++p) as_eigen(partial[0][p]) += as_eigen(partial[part][p]);
  }
  partial[0].write(out);
  for (Index i = 0; i < k; ++i) {
    for (Index j = 0; j < i; ++j) out.row(j)[i] = out.row(i)[j];
  }
}

void multiply(ConstMatrix tall, ConstMatrix small, Matrix out, const Team& team) {
  Panels right(small.rows, small.cols);
  right.read(small);
  parallel_for(team, tall.rows, kTaskRows, [&](Index first, Index end, int) {
    Panels tile(std::min(kTileRows, end - first), small.cols);
    for (Index begin = first; begin < end; begin += kTileRows) {
      const Matrix to = out.slice(begin, std::min(end, begin + kTileRows));
      for (Index p = 0; p < tile.count(); ++p) {
        product<false>({tall.row(begin), tall.stride, 1, right[p], tile[p].slice(0, to.rows)});
      }
      tile.write(to);
    }
  });
}

void fill_uniform(Matrix out, std::uint64_t seed, const Team& team) {
  parallel_for(team, out.rows, kTaskRows, [&](Index begin, Index end, int) {
    for (Index r = begin; r < end; ++r) {
      RandomStream stream{seed, static_cast<std::uint64_t>(r)};
      std::generate_n(out.row(r), out.cols, [&] { return 2 * stream.uniform() - 1; });
    }
  });
}

}  // namespace kithrec
