#include "als/exposure.hpp"

#include <array>
#include <vector>

#include "core/product.hpp"

namespace kithrec::als {
namespace {

using namespace simd;

// A tile's rows lie along the lanes, so Y is read in place, one broadcast at a time, and is never packed.
constexpr Index kTileRows = kProductWidth;
constexpr Index kTileColumns = 48;

struct alignas(sizeof(Packet)) Lanes {
  float row[kTileRows];
};

Matrix as_rows(Lanes* lanes, Index count) { return {reinterpret_cast<float*>(lanes), count, kTileRows, kTileRows}; }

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
    const Matrix cells = as_rows(cells_.data(), count);
    product<false>({y.row(first), y.stride, 1, as_rows(vectors_.data(), y.cols), cells});
    scores_to_weights(first, count);
    product<true>({y.row(first), 1, y.stride, cells, as_rows(pull_.data(), y.cols)});
  }

  void write(Matrix pull, double* shortfall) const {
    for (Index r = 0; r < count_; ++r) {
      for (Index k = 0; k < pull.cols; ++k) pull.row(begin_ + r)[k] = pull_[k].row[r];
      shortfall[begin_ + r] = shortfall_[r];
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
    const Packet one = broadcast(1);
    const Packet half_precision = broadcast(problem_.precision / 2);
    Lanes shortfall{};
    for (Index c = 0; c < count; ++c) {
      const Packet column_odds = broadcast(problem_.column_odds[first + c]);
      const Packet weight = broadcast(problem_.column_weights[first + c]);
      for (Index lane = 0; lane < kTileRows; lane += kLanes) {
        const Packet s = load(cells_[c].row + lane);
        const Packet o = mul(load(cell_odds_[c].row + lane), column_odds);
        const Packet oe = mul(o, exp_minus(mul(mul(s, s), half_precision)));
        // p(0) − p(s) = (o − o·e) / ((o + 1)(o·e + 1))
        const Packet gap = div(mul(Eigen::internal::psub(o, oe), weight), mul(add(o, one), add(oe, one)));
        store(cells_[c].row + lane, mul(gap, s));
        store(shortfall.row + lane, add(gap, load(shortfall.row + lane)));
      }
    }
    for (Index r = 0; r < kTileRows; ++r) shortfall_[r] += shortfall.row[r];
  }

  const Exposure& problem_;
  const Index begin_;
  const Index count_;
  // One for each factor.
  std::vector<Lanes> vectors_;
  std::vector<Lanes> pull_;
  std::array<Lanes, kTileColumns> cells_;
  std::array<Lanes, kTileColumns> cell_odds_;
  Lanes odds_{};
  std::array<Index, kTileRows> next_like_{};
  std::array<double, kTileRows> shortfall_{};
};

}  // namespace

void exposure_step(const Exposure& problem, Matrix pull, double* shortfall, const Team& team) {
  parallel_for(team, pull.rows, kTileRows, [&](Index begin, Index end, int) {
    Tile tile(problem, begin, end);
    for (Index first = 0; first < problem.fixed.rows; first += kTileColumns) {
      tile.add_columns(first, std::min(kTileColumns, problem.fixed.rows - first));
    }
    tile.write(pull, shortfall);
  });
}

}  // namespace kithrec::als
