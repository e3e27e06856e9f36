// Apart from dense.cpp because Eigen's solver is slow to compile.
#include <Eigen/Eigenvalues>
#include <stdexcept>

#include "core/dense.hpp"
#include "core/eigen_views.hpp"

namespace kithrec {

void eigenbasis(ConstMatrix symmetric, float* values, Matrix vectors) {
  const Eigen::SelfAdjointEigenSolver<Eigen::MatrixXf> solver(as_eigen(symmetric));
  if (solver.info() != Eigen::Success) throw std::domain_error("the eigenvalues did not converge");
  Eigen::Map<Eigen::VectorXf>(values, symmetric.rows) = solver.eigenvalues().reverse();
  as_eigen(vectors) = solver.eigenvectors().rowwise().reverse();
}

}  // namespace kithrec
