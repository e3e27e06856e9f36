// One user's sums of ties over their likes: for several signals at once, since reading the ties is most of the time.
#pragma once

#include <array>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

#include "core/simd.hpp"
#include "core/views.hpp"
#include "neighbours/entries.hpp"

#ifdef __GNUC__
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wignored-attributes"  // As in core/simd.hpp.
#endif

namespace kithrec::blend {

// Each product is planned, and then all are multiplied in the same order. So a row is fetched before its turn.
class TieSums {
 public:
  static constexpr Index kSignals = 4;
  using Sums = Eigen::Array4f;

  struct Terms {
    std::span<const float> counts;  // For each like.
    bool is_squared;
  };

  explicit TieSums(Index items) : sums_(items + kSignals, Sums::Zero()) {}

  // Plans to sum count · tie, or count · tie², over the likes: for every item, and for at most kSignals `terms`.
  void plan(std::span<const Column> likes, std::span<const Terms> terms, const Csr& ties) {
    if (next_product_ == products_.size()) {
      rows_.clear();
      products_.clear();
      next_product_ = fetched_ = 0;
    }
    Product product{Sums::Zero(), rows_.size(), 0, ties.cols};
    for (Index s = 0; s < std::ssize(terms); ++s) product.is_squared[s] = terms[s].is_squared;
    for (Index j = 0; j < std::ssize(likes); ++j) {
      Sums counts = Sums::Zero();
      for (Index s = 0; s < std::ssize(terms); ++s) counts[s] = terms[s].counts[j];
      if (!(counts > 0).any()) continue;
      const Index first = ties.indptr[likes[j]];
      rows_.push_back({counts, ties.indices + first, ties.values + first, ties.indptr[likes[j] + 1] - first});
    }
    product.end = rows_.size();
    products_.push_back(product);
  }

  // Works out the next planned product.
  void multiply(std::span<const Column> likes) {
    constexpr std::size_t kAhead = 4;
    const Product& product = products_[next_product_++];
    const std::span<const Row> rows(rows_.data() + product.first, product.end - product.first);
    size_ = 0;
    for (std::size_t r = product.first; r < product.end; ++r) {
      for (; fetched_ < std::min(r + kAhead + 1, rows_.size()); ++fetched_) prefetch(rows_[fetched_]);
      add(rows_[r], product.is_squared);
      size_ += rows_[r].size;
    }
    of_likes.resize(likes.size());
    for (std::size_t j = 0; j < likes.size(); ++j) of_likes[j] = std::exchange(sums_[likes[j]], Sums::Zero());

    // The items to read: all, or those of each row. One that comes again is zero by then.
    const bool reads_all = size_ > product.items / 2;
    if (reads_all) size_ = product.items;
    if (std::ssize(items_) < size_ + kSignals) {
      items_.resize(size_ + kSignals);
      for (auto& sums : of_items_) sums.resize(size_ + kSignals);
    }
    Column* next = items_.data();
    if (reads_all) {
      std::iota(next, next + size_, 0);
    } else {
      for (const Row& row : rows) next = std::copy_n(row.items, row.size, next);
    }
    std::fill_n(items_.data() + size_, kSignals, static_cast<Column>(product.items));
    take_sums();
  }

  // Writes one signal's `most` highest sums of the items that are no likes, where they are not zero.
  void write_others(Index signal, Index most, neighbours::Entries& out) const {
    out.take_highest(items_.data(), {of_items_[signal].data(), static_cast<std::size_t>(size_)}, most);
  }

  std::vector<Sums> of_likes;  // Until the next product.

 private:
  // It holds all of an item's sums, on any processor with vector registers.
  using Quad = Eigen::internal::find_best_packet<float, kSignals>::type;
  static constexpr Index kWidth = Eigen::internal::unpacket_traits<Quad>::size;

  struct Row {
    Sums counts;
    const Column* items;
    const float* ties;
    Index size;
  };

  struct Product {
    Sums is_squared;
    std::size_t first;  // Of its rows.
    std::size_t end;
    Index items;
  };

  static void prefetch(const Row& row) {
    constexpr Index kMostPrefetched = 256;
    simd::prefetch(reinterpret_cast<const float*>(row.items), std::min(row.size, kMostPrefetched));
    simd::prefetch(row.ties, std::min(row.size, kMostPrefetched));
  }

  void add(const Row& row, const Sums is_squared) {
    using namespace Eigen::internal;
    const Sums squared = row.counts * is_squared;
    const Sums plain = row.counts - squared;
    const Column* __restrict items = row.items;
    const float* __restrict ties = row.ties;
    for (Index lane = 0; lane < kSignals; lane += kWidth) {
      const Quad of_square = ploadu<Quad>(squared.data() + lane);
      const Quad of_tie = ploadu<Quad>(plain.data() + lane);
      float* __restrict sums = sums_.data()->data() + lane;
      const auto add_entry = [&](Index e) {
        float* sum = sums + kSignals * items[e];
        const Quad tie = pset1<Quad>(ties[e]);
        pstoreu(sum, pmadd(pmadd(of_square, tie, of_tie), tie, ploadu<Quad>(sum)));
      };
      const Index size = row.size;
      for (Index e = 0; e + 4 <= size; e += 4) {
        for (Index j = 0; j < 4; ++j) add_entry(e + j);
      }
      for (Index e = size / 4 * 4; e < size; ++e) add_entry(e);
    }
  }

  // Moves the sums of `items_` to a list for each signal.
  void take_sums() {
    using namespace Eigen::internal;
    const Column* __restrict items = items_.data();
    for (Index lane = 0; lane < kSignals; lane += kWidth) {
      float* __restrict sums = sums_.data()->data() + lane;
      std::array<float*, kWidth> lists;
      for (Index s = 0; s < kWidth; ++s) lists[s] = of_items_[lane + s].data();
      for (Index first = 0, end = size_; first < end; first += kWidth) {
        PacketBlock<Quad, kWidth> block;
        for (Index j = 0; j < kWidth; ++j) {
          float* sum = sums + kSignals * items[first + j];
          block.packet[j] = ploadu<Quad>(sum);
          pstoreu(sum, pset1<Quad>(0));
        }
        ptranspose(block);
        for (Index s = 0; s < kWidth; ++s) pstoreu(lists[s] + first, block.packet[s]);
      }
    }
  }

  std::vector<Sums> sums_;  // Zeros between products.
  std::vector<Row> rows_;
  std::vector<Product> products_;
  std::size_t next_product_ = 0;
  std::size_t fetched_ = 0;  // Rows.
  std::vector<Column> items_;
  std::array<std::vector<float>, kSignals> of_items_;
  Index size_ = 0;
};

}  // namespace kithrec::blend

#ifdef __GNUC__
#pragma GCC diagnostic pop
#endif
