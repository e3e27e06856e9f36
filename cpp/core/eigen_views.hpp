// Eigen expressions over kithrec's views.
#pragma once

#include <Eigen/Core>

#include "core/views.hpp"

namespace kithrec {

using RowMatrix = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

inline auto as_eigen(Matrix m) {
  return Eigen::Map<RowMatrix, 0, Eigen::OuterStride<>>(m.data, m.rows, m.cols, Eigen::OuterStride<>(m.stride));
}

inline auto as_eigen(ConstMatrix m) {
  return Eigen::Map<const RowMatrix, 0, Eigen::OuterStride<>>(m.data, m.rows, m.cols, Eigen::OuterStride<>(m.stride));
}

}  // namespace kithrec
