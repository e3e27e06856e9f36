#include "core/dense.hpp"

#include <bit>
#include <cmath>
#include <optional>
#include <vector>

#include "core/eigen_views.hpp"
#include "core/product.hpp"
#include "core/random.hpp"

namespace kithrec {
namespace {

using namespace simd;

constexpr Index kTileRows = 96;
constexpr Index kWholeTileRows = 48;  // Three copies of these are in use at once.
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

// Vectors are scaled to this norm before they are rounded, so neither an element nor any sum of products overflows.
constexpr float kWholeNorm = 32000;

// Turns squared norms into what 1 stands for in each rounded vector, and writes the inverses to `scales`.
void find_units(float* squares, float* scales, Index count) {
  for (Index j = 0; j < count; ++j) {
    squares[j] = std::sqrt(squares[j]) / kWholeNorm;
    scales[j] = 1 / std::max(squares[j], 1e-30f);
  }
}

// One thread's tile of pairs of integers.
class alignas(128) WholeTile {
 public:
  // Rounds each row's first `used` factors, and pairs those of its two halves.
  Matrix of_rows(ConstFactors from, Index first, Index rows, Index used) {
    const Index half = ceil_div(used, 2 * kLanes) * kLanes;
    const Matrix floats = floats_.room(rows, std::max(from.width(), 2 * half));
    const Matrix pairs = pairs_.room(rows, half);
    units.resize(rows);
    scales_.resize(rows);
    for (Index r = 0; r < rows; ++r) {
      float* row = floats.row(r);
      from.read(first + r, row);
      std::fill(row + used, row + 2 * half, 0.0f);
    }
    for (Index r = 0; r < rows; ++r) {
      const float* row = floats.row(r);
      Packet total = zero();
      for (Index k = 0; k < half; k += kLanes)
        total = add(total, madd(load(row + k), load(row + k), mul(load(row + half + k), load(row + half + k))));
      units[r] = sum(total);
    }
    find_units(units.data(), scales_.data(), rows);
    for (Index r = 0; r < rows; ++r) {
      const float* row = floats.row(r);
      const Packet scale = broadcast(scales_[r]);
      for (Index k = 0; k < half; k += kLanes)
        store(pairs.row(r) + k, whole_pairs(mul(load(row + k), scale), mul(load(row + half + k), scale)));
    }
    return pairs;
  }

  // Rounds each column of packed rows, and pairs each row with the next.
  Matrix of_columns(ConstFactors from, Index first, Index rows) {
    const Index words = from.cols;
    const Matrix pairs = pairs_.room(ceil_div(rows, 2), 2 * words);
    units.assign(2 * words, 0);
    scales_.resize(2 * words);
    float* squares = units.data();
    const float* scales = scales_.data();
    const auto each_pair = [&](auto body) {
      for (Index r = 0; r < rows; r += 2) {
        const float* upper = from.row(first + r);
        for (Index k = 0; k < words; k += kLanes) {
          const Packet a = load(upper + k);
          const Packet b = r + 1 < rows ? load(upper + from.stride + k) : zero();
          body(r / 2, k, low_halves(a), low_halves(b));
          body(r / 2, words + k, a, b);
        }
      }
    };
    each_pair(
        [=](Index, Index k, Packet a, Packet b) { store(squares + k, add(load(squares + k), madd(a, a, mul(b, b)))); });
    find_units(squares, scales_.data(), 2 * words);
    each_pair([=](Index pair, Index k, Packet a, Packet b) {
      store(pairs.row(pair) + k, whole_pairs(mul(a, load(scales + k)), mul(b, load(scales + k))));
    });
    return pairs;
  }

  std::vector<float> units;  // Of each vector that was last rounded.

 private:
  Tile floats_;
  Tile pairs_;
  std::vector<float> scales_;
};

template <bool whole>
void sum_gram(ConstFactors tall, Matrix out, const Team& team) {
  // Each part sums fixed ranges of rows, and the parts are added in order. A round gives each part one more slab, so
  // that no task is long enough to delay an interrupt.
  constexpr Index kMostParts = 64;
  constexpr Index kMostPartialFloats = Index{1} << 20;
  constexpr Index kLeastSlabTiles = 10;
  constexpr Index kSlabWork = Index{1} << 29;
  const Index k = tall.width();
  constexpr Index kRows = whole ? 2 * kTileRows : kTileRows;
  const Index tiles = ceil_div(tall.rows, kRows);
  const Index most_parts = std::clamp<Index>(kMostPartialFloats / (k * k), 4, kMostParts);
  const Index parts =
      std::bit_floor<std::uint64_t>(std::clamp<Index>(tiles / std::max(kLeastSlabTiles, k / 8), 1, most_parts));
  const Index slab_tiles = std::max(kLeastSlabTiles, kSlabWork / (k * k * kTileRows));
  std::vector<std::optional<Panels>> partial(parts);
  std::vector<std::conditional_t<whole, WholeTile, Tile>> copies(team.threads);

  for (Index done = 0; done == 0 || done < ceil_div(tiles, parts); done += slab_tiles) {
    parallel_for(team, parts, 1, [&](Index part, Index, int thread) {
      Panels& sums = partial[part] ? *partial[part] : partial[part].emplace(k, k);
      const Index first = part * tiles / parts + done;
      for (Index t = first; t < std::min((part + 1) * tiles / parts, first + slab_tiles); ++t) {
        auto& copy = copies[thread];
        const Index rows = std::min(kRows, tall.rows - t * kRows);
        Matrix tile;
        const float* units = nullptr;
        if constexpr (whole) {
          tile = copy.of_columns(tall, t * kRows, rows);
          units = copy.units.data();
        } else {
          tile = copy.read(tall, t * kRows, rows);
        }
        for (Index p = 0; p < sums.count(); ++p) {
          // Each strip of rows goes as far as the diagonal.
          const Index left = p * kProductWidth;
          for (Index top = left; top < k;) {
            const Index width = std::min(sums[p].cols, top - left + 2 * kLanes);
            const Index bottom = width < sums[p].cols ? top + 2 * kLanes : k;
            product<true, whole>({tile.data + top,
                                  1,
                                  tile.stride,
                                  {tile.data + left, tile.rows, width, tile.stride},
                                  sums[p].slice(top, bottom),
                                  whole ? units + top : nullptr,
                                  whole ? units + left : nullptr});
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

}  // namespace

void gram(ConstFactors tall, Matrix out, const Team& team) { sum_gram<false>(tall, out, team); }

void rough_gram(ConstFactors tall, Matrix out, const Team& team) {
  if (!has_whole_products() || !tall.packed) return gram(tall, out, team);
  sum_gram<true>(tall, out, team);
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

void rough_multiply(ConstFactors tall, ConstMatrix small, Factors out, const Team& team) {
  if (!has_whole_products() || small.rows == 0) return multiply(tall, small, out, team);
  const Index width = std::max(out.width(), ceil_div(small.cols, kLanes) * kLanes);
  const Eigen::MatrixXf columns = as_eigen(small);  // Eigen's own order is by column, so a copy transposes.
  WholeTile rounded;
  const ConstMatrix transposed{columns.data(), small.cols, small.rows, small.rows};
  const Matrix pairs = rounded.of_rows(transposed, 0, small.cols, small.rows);
  rounded.units.resize(width);
  const Eigen::MatrixXf turned = as_eigen(pairs);
  Panels right(pairs.cols, small.cols);
  right.read({turned.data(), pairs.cols, small.cols, small.cols});

  std::vector<WholeTile> lefts(team.threads);
  std::vector<Tile> results(team.threads);
  parallel_for(team, tall.rows, kTaskRows, [&](Index first, Index end, int thread) {
    for (Index begin = first; begin < end; begin += kWholeTileRows) {
      const Index rows = std::min(end - begin, kWholeTileRows);
      const ConstMatrix left = lefts[thread].of_rows(tall, begin, rows, small.rows);
      const Matrix result = results[thread].room(rows, width);
      for (Index p = 0; p < right.count(); ++p) {
        const Matrix part{result.data + p * kProductWidth, rows, 0, result.stride};
        const float* units = rounded.units.data() + p * kProductWidth;
        product<false, true>({left.data, left.stride, 1, right[p], part, lefts[thread].units.data(), units});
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
