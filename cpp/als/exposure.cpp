#include "als/exposure.hpp"

#include <array>
#include <vector>

#include "core/simd.hpp"

namespace kithrec::als {
namespace {

using namespace simd;

// A tile's rows lie along the lanes, so Y is read in place, one broadcast at a time, and is never packed.
constexpr Index kPackets = 3, kTileRows = kPackets * kLanes, kTileColumns = 48;

struct alignas(32) Lanes {
  float row[kTileRows];
};

// out[j] (+)= Σ_d scalars[j·across + d·along] · lanes[d], for `count` values of j, with the sums in registers.
template <int count, bool adds>
EIGEN_ALWAYS_INLINE void product_block(const float* scalars, Index across, Index along, const Lanes* lanes, Index depth,
                                       Lanes* out) {
  Packet sums[count][kPackets];
  for (auto& line : sums) std::fill_n(line, kPackets, zero());
  for (Index d = 0; d < depth; ++d, scalars += along) {
    Packet from[kPackets];
    for (Index p = 0; p < kPackets; ++p) from[p] = load(lanes[d].row + p * kLanes);
    for (int j = 0; j < count; ++j) {
      const Packet scalar = broadcast(scalars[j * across]);
      for (Index p = 0; p < kPackets; ++p) sums[j][p] = madd(scalar, from[p], sums[j][p]);
    }
  }
  for (int j = 0; j < count; ++j) {
    for (Index p = 0; p < kPackets; ++p) {
      float* to = out[j].row + p * kLanes;
      store(to, adds ? add(load(to), sums[j][p]) : sums[j][p]);
    }
  }
}

template <bool adds>
EIGEN_DONT_INLINE void product(const float* scalars, Index across, Index along, const Lanes* lanes, Index depth,
                               Lanes* out, Index count) {
  Index j = 0;
  for (; j + 4 <= count; j += 4) product_block<4, adds>(scalars + j * across, across, along, lanes, depth, out + j);
  for (; j < count; ++j) product_block<1, adds>(scalars + j * across, across, along, lanes, depth, out + j);
}

class Tile {
 public:
  Tile(const Exposure& problem, Index begin, Index end)
      : problem_(problem), begin_(begin), count_(end - begin), vectors_(problem.rows.cols), pull_(problem.rows.cols) {
    for (Index r = 0; r < count_; ++r) {
      for (Index k = 0; k < problem.rows.cols; ++k) vectors_[k].row[r] = problem.rows.row(begin + r)[k];
      odds_.row[r] = problem.row_odds[begin + r];
      next_like_[r] = problem.likes.indptr[begin + r];
    }
  }

  void add_columns(Index first, Index count) {
    const ConstMatrix& y = problem_.fixed;
    product<false>(y.row(first), y.stride, 1, vectors_.data(), y.cols, cells_.data(), count);
    scores_to_weights(first, count);
    product<true>(y.row(first), 1, y.stride, cells_.data(), count, pull_.data(), y.cols);
  }

  void write(Matrix pull, double* exposed) const {
    for (Index r = 0; r < count_; ++r) {
      for (Index k = 0; k < pull.cols; ++k) pull.row(begin_ + r)[k] = pull_[k].row[r];
      exposed[begin_ + r] = exposed_[r];
    }
  }

 private:
  void scores_to_weights(Index first, Index count) {
    // A stored pair gets odds of zero, and so adds nothing to either sum.
    std::fill_n(cell_odds_.begin(), count, odds_);
    const Csr& likes = problem_.likes;
    for (Index r = 0; r < count_; ++r) {
      for (Index& j = next_like_[r]; j < likes.indptr[begin_ + r + 1] && likes.indices[j] < first + count; ++j) {
        if (likes.indices[j] >= first) cell_odds_[likes.indices[j] - first].row[r] = 0;
      }
    }
    const Packet one = broadcast(1), half_precision = broadcast(problem_.precision / 2);
    Lanes exposed{};
    for (Index c = 0; c < count; ++c) {
      const Packet column_odds = broadcast(problem_.column_odds[first + c]);
      for (Index lane = 0; lane < kTileRows; lane += kLanes) {
        const Packet s = load(cells_[c].row + lane), o = mul(load(cell_odds_[c].row + lane), column_odds);
        const Packet oe = mul(o, exp_minus(mul(mul(s, s), half_precision)));
        // p(0) − p(s) = (o − o·e) / ((o + 1)(o·e + 1)), which shares its one division with p(s).
        const Packet inverse = div(one, mul(add(o, one), add(oe, one)));
        store(cells_[c].row + lane, mul(mul(Eigen::internal::psub(o, oe), inverse), s));
        store(exposed.row + lane, madd(mul(oe, add(o, one)), inverse, load(exposed.row + lane)));
      }
    }
    for (Index r = 0; r < kTileRows; ++r) exposed_[r] += exposed.row[r];
  }

  const Exposure& problem_;
  const Index begin_, count_;
  std::vector<Lanes> vectors_, pull_;  // One for each factor.
  std::array<Lanes, kTileColumns> cells_, cell_odds_;
  Lanes odds_{};
  std::array<Index, kTileRows> next_like_{};
  std::array<double, kTileRows> exposed_{};
};

}  // namespace

void exposure_step(const Exposure& problem, Matrix pull, double* exposed, const Team& team) {
  parallel_for(team, pull.rows, kTileRows, [&](Index begin, Index end, int) {
    Tile tile(problem, begin, end);
    for (Index first = 0; first < problem.fixed.rows; first += kTileColumns) {
      tile.add_columns(first, std::min(kTileColumns, problem.fixed.rows - first));
    }
    tile.write(pull, exposed);
  });
}

}  // namespace kithrec::als
