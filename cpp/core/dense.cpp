#include "core/dense.hpp"

#include <bit>
#include <optional>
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

// One thread's rows of floats. What is not written to stays zero.
class alignas(128) Tile {
 public:
  Matrix room(Index rows, Index width) {
    // An odd number of cache lines a row, or a column would fall into a few of the cache's sets.
    const Index stride = (ceil_div(width, 16) | 1) * 16;
    if (memory_.size() < rows * stride) memory_.setZero(rows * stride);
    return {memory_.data(), rows, width, stride};
  }

  Matrix read(ConstFactors from, Index first, Index rows) {
    const Matrix tile = room(rows, from.width());
    for (Index r = 0; r < rows; ++r) from.read(first + r, tile.row(r));
    return tile;
  }

 private:
  Eigen::VectorXf memory_;
};

}  // namespace

void gram(ConstFactors tall, Matrix out, const Team& team) {
  // Each part sums fixed ranges of rows, and the parts are added in order. A round gives each part one more slab, so
  // that no task is long enough to delay an interrupt.
  constexpr Index kMostParts = 64;
  constexpr Index kMostPartialFloats = Index{1} << 20;
  constexpr Index kLeastSlabTiles = 10;
  constexpr Index kSlabWork = Index{1} << 29;
  const Index k = tall.width();
  const Index tiles = ceil_div(tall.rows, kTileRows);
  const Index most_parts = std::clamp<Index>(kMostPartialFloats / (k * k), 4, kMostParts);
  const Index parts =
      std::bit_floor<std::uint64_t>(std::clamp<Index>(tiles / std::max(kLeastSlabTiles, k / 8), 1, most_parts));
  const Index slab_tiles = std::max(kLeastSlabTiles, kSlabWork / (k * k * kTileRows));
  std::vector<std::optional<Panels>> partial(parts);
  std::vector<Tile> copies(team.threads);

  for (Index done = 0; done == 0 || done < ceil_div(tiles, parts); done += slab_tiles) {
    parallel_for(team, parts, 1, [&](Index part, Index, int thread) {
      Panels& sums = partial[part] ? *partial[part] : partial[part].emplace(k, k);
      const Index first = part * tiles / parts + done;
      for (Index t = first; t < std::min((part + 1) * tiles / parts, first + slab_tiles); ++t) {
        const Matrix tile = copies[thread].read(tall, t * kTileRows, std::min(kTileRows, tall.rows - t * kTileRows));
        for (Index p = 0; p < sums.count(); ++p) {
          // Each strip of rows goes as far as the diagonal.
          const Index left = p * kProductWidth;
          for (Index top = left; top < k;) {
            const Index width = std::min(sums[p].cols, top - left + 2 * kLanes);
            const Index bottom = width < sums[p].cols ? top + 2 * kLanes : k;
            product<true>({tile.data + top,
                           1,
                           tile.stride,
                           {tile.data + left, tile.rows, width, tile.stride},
                           sums[p].slice(top, bottom)});
            top = bottom;
          }
        }
      }
    });
    if (team.poll) team.poll();
  }

  for (Index part = 1; part < parts; ++part) {
    for (Index p = 0; p < partial[0]->count(); ++p) as_eigen((*partial[0])[p]) += as_eigen((*partial[part])[p]);
  }
  partial[0]->write(out);
  for (Index i = 0; i < k; ++i) {
    for (Index j = 0; j < i; ++j) out.row(j)[i] = out.row(i)[j];
  }
}

void multiply(ConstFactors tall, ConstMatrix small, Factors out, const Team& team) {
  Panels right(small.rows, small.cols);
  right.read(small);
  const Index width = std::max(out.width(), ceil_div(small.cols, kLanes) * kLanes);
  std::vector<Tile> lefts(team.threads);
  std::vector<Tile> results(team.threads);
  parallel_for(team, tall.rows, kTaskRows, [&](Index first, Index end, int thread) {
    for (Index begin = first; begin < end; begin += kTileRows) {
      const Index rows = std::min(end - begin, kTileRows);
      const ConstMatrix left = tall.packed ? lefts[thread].read(tall, begin, rows) : tall.slice(begin, begin + rows);
      const Matrix result = results[thread].room(rows, width);
      for (Index p = 0; p < right.count(); ++p) {
        product<false>(
            {left.data, left.stride, 1, right[p], {result.data + p * kProductWidth, rows, 0, result.stride}});
      }
      for (Index r = 0; r < rows; ++r) out.write(begin + r, result.row(r));
    }
  });
}

void fill_uniform(Factors out, Index columns, float size, std::uint64_t seed, const Team& team) {
  parallel_for(team, out.rows, kTaskRows, [&](Index begin, Index end, int) {
    Eigen::VectorXf row = Eigen::VectorXf::Zero(out.width());
    for (Index r = begin; r < end; ++r) {
      RandomStream stream{seed, static_cast<std::uint64_t>(r)};
      std::generate_n(row.data(), columns, [&] { return (2 * stream.uniform() - 1) * size; });
      out.write(r, row.data());
    }
  });
}

}  // namespace kithrec
