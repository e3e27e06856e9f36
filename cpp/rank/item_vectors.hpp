// The items' vectors: a matrix, or blocks of columns that are never joined for more than one item at a time.
#pragma once

#include <span>
#include <vector>

#include "core/simd.hpp"
#include "core/views.hpp"

namespace kithrec::rank {

// An item's part of the columns is its row times its scale.
struct Block {
  ConstMatrix vectors;
  const float* scales;
};

class ItemVectors {
 public:
  ItemVectors(ConstMatrix whole) : rows(whole.rows), cols(whole.cols), whole_(whole) {}
  ItemVectors(Matrix whole) : ItemVectors(ConstMatrix(whole)) {}

  // At least one block. All have the same number of rows.
  explicit ItemVectors(std::span<const Block> blocks) : rows(blocks[0].vectors.rows), cols(0), blocks_(blocks) {
    for (const Block& block : blocks) cols += block.vectors.cols;
  }

  // A joined row lasts until the same thread asks for another.
  EIGEN_ALWAYS_INLINE const float* row(Index item) const { return blocks_.empty() ? whole_.row(item) : joined(item); }

  EIGEN_ALWAYS_INLINE void prefetch(Index item) const {
    if (blocks_.empty()) return simd::prefetch(whole_.row(item), cols);
    for (const auto& [vectors, scales] : blocks_) {
      simd::prefetch(vectors.row(item), vectors.cols);
      simd::prefetch(scales + item, 1);
    }
  }

  Index rows;
  Index cols;

 private:
  // The products are stored, so no sum can fuse with them: a score has the bits that the whole matrix would give.
  EIGEN_DONT_INLINE const float* joined(Index item) const {
    thread_local std::vector<float> room;
    room.resize(cols);
    float* out = room.data();
    for (const auto& [vectors, scales] : blocks_) {
      Eigen::ArrayXf::Map(out, vectors.cols) = Eigen::ArrayXf::Map(vectors.row(item), vectors.cols) * scales[item];
      out += vectors.cols;
    }
    return room.data();
  }

  ConstMatrix whole_;
  std::span<const Block> blocks_;
};

}  // namespace kithrec::rank
