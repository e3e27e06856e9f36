// Apart from dense.cpp because Eigen's solver is slow to compile.
#include <Eigen/Eigenvalues>
#include <stdexcept>

#include "core/dense.hpp"
#include "core/eigen_views.hpp"

namespace kithrec {

void eigenbasis(ConstMatrix symmetric, float* values, Matrix vectors) {
  const Eigen::SelfAdjointEigenSolver<Eigen::MatrixXd> solver(as_eigen(symmetric).cast<double>());
  if (solver.info() != Eigen::Success) throw std::domain_error("the eigenvalues did not converge");
  Eigen::Map<Eigen::VectorXf>(values, symmetric.rows) = solver.eigenvalues().reverse().cast<float>();
  as_eigen(vectors) = solver.eigenvectors().rowwise().reverse().cast<float>();
}

}  // namespace kithrec
