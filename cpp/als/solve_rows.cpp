#include "als/solve_rows.hpp"

#include <cmath>
#include <vector>

#include "core/simd.hpp"
#include "core/sparse.hpp"

namespace kithrec::als {
namespace {

using namespace simd;

constexpr Index kCachedFloats = Index{1} << 18;  // A second-level cache's worth.
constexpr float kHeavyConfidence = 1000;
constexpr float kMostStepMultiple = 10;

// What a sweep over a row's stored entries computes from a vector v, with w = c − 1.
enum class Sweep {
  kResidual,   // out += Σ (c·p − w (y·v)) y
  kProduct,    // out += Σ w (y·v) y, and the curvature Σ w (y·v)²
  kCurvature,  // the curvature alone, which is all that the last step needs
};

class RowSolver {
 public:
  RowSolver(const Problem& problem, const SolverOptions& options)
      : problem_(problem), options_(options), width_(problem.fixed.cols), storage_(width_, 6) {}

  void solve(Index row, float* x) {
    begin_ = problem_.confidence.indptr[row];
    end_ = problem_.confidence.indptr[row + 1];
    const Eigen::Map<const Eigen::ArrayXf> values(problem_.confidence.values + begin_, end_ - begin_);
    if (!(values > 0).any()) {
      std::fill_n(x, width_, 0.0f);  // The right-hand side is zero.
      return;
    }
    steps_ = steps_for(values.abs().maxCoeff());
    conjugate_gradients(problem_.ridge[row], problem_.pull.data ? problem_.pull.row(row) : nullptr, x);
  }

 private:
  // The condition number grows as the largest confidence, and the steps that a given progress takes as its root.
  Index steps_for(float heaviest) const {
    if (!(heaviest > kHeavyConfidence)) return options_.steps;
    const float multiple = std::min(std::sqrt(heaviest / kHeavyConfidence), kMostStepMultiple);
    return static_cast<Index>(static_cast<float>(options_.steps) * multiple);
  }

  // Preconditioned by D = YᵀY + λI, which leaves the identity plus a term whose rank is the row's length.
  void conjugate_gradients(float ridge, const float* pull, float* x) {
    float* diagonal = vector(0);
    float* inverse = vector(1);
    float* residual = vector(2);
    float* direction = vector(3);
    float* product = vector(4);
    float* move = vector(5);

    Packet size = zero();
    each_packet([&](Index k) {
      const Packet d = add(load(problem_.gram + k), broadcast(ridge));
      const Packet dx = mul(d, load(x + k));
      store(diagonal + k, d);
      store(inverse + k, Eigen::internal::pdiv(broadcast(1), d));
      store(residual + k, mul(dx, broadcast(-1)));
      store(move + k, zero());
      size = madd(dx, load(x + k), size);
    });
    if (pull) each_packet([&](Index k) { store(residual + k, add(load(residual + k), load(pull + k))); });
    sweep<Sweep::kResidual>(x, residual);

    Packet total = zero();
    each_packet([&](Index k) {
      store(direction + k, zero());
      total = madd(mul(load(residual + k), load(inverse + k)), load(residual + k), total);
    });
    float energy = sum(total);  // rᵀ D⁻¹ r
    float kept = 0;             // The share of the last direction in the next.
    float scale = sum(size);    // xᵀ D x

    for (Index step = 1; step <= steps_ && !(energy <= options_.tolerance * options_.tolerance * scale); ++step) {
      total = zero();
      each_packet([&](Index k) {
        const Packet p = madd(broadcast(kept), load(direction + k), mul(load(residual + k), load(inverse + k)));
        const Packet dp = mul(load(diagonal + k), p);
        store(direction + k, p);
        store(product + k, dp);
        total = madd(dp, p, total);
      });
      const bool last = step == steps_;
      const float curvature = sum(total) + (last ? sweep<Sweep::kCurvature>(direction, product)
                                                 : sweep<Sweep::kProduct>(direction, product));
      if (curvature == 0) break;
      const Packet length = broadcast(energy / curvature);
      const Packet minus_length = broadcast(-energy / curvature);

      total = size = zero();
      each_packet([&](Index k) {
        const Packet moved = madd(length, load(direction + k), load(move + k));
        const Packet now = add(load(x + k), moved);
        const Packet r = madd(minus_length, load(product + k), load(residual + k));
        store(move + k, moved);
        store(residual + k, r);
        total = madd(mul(r, load(inverse + k)), r, total);
        size = madd(mul(now, load(diagonal + k)), now, size);
      });
      kept = sum(total) / energy;
      energy = sum(total);
      scale = sum(size);
      if (!std::isfinite(energy)) break;
    }
    each_packet([&](Index k) { store(x + k, madd(broadcast(options_.relaxation), load(move + k), load(x + k))); });
  }

  template <Sweep kind>
  float sweep(const float* v, float* out) {
    float curvature = 0;
    Index j = begin_;
    const bool outgrows_cache = (end_ - begin_) * width_ > kCachedFloats;
    if (outgrows_cache) fetched_ = begin_;
    const bool cold = kind == Sweep::kResidual || outgrows_cache;  // The rows of Y have to come from memory.
    for (; j + 8 <= end_; j += 8) curvature += sweep_group<kind, 8>(j, cold, v, out);
    for (; j < end_; j += 4) curvature += sweep_group<kind, 4>(j, cold, v, out);
    return curvature;
  }

  // Takes `count` entries at once, so that v and `out` are loaded once for all of them. Past the row's end, the last
  // entry stands in, with no weight.
  template <Sweep kind, int count>
  EIGEN_ALWAYS_INLINE float sweep_group(Index first, bool cold, const float* v, float* out) {
    const Csr& entries = problem_.confidence;
    const float* y[count];
    Packet parts[count];
    for (int i = 0; i < count; ++i) {
      y[i] = problem_.fixed.row(entries.indices[count == 8 ? first + i : std::min(first + i, end_ - 1)]);
      parts[i] = zero();
    }
    fetch_ahead(cold ? std::max<Index>(first + 16 - fetched_, 0) : count / 2);

    each_packet([&](Index k) {
      const Packet vk = load(v + k);
      for (int i = 0; i < count; ++i) parts[i] = madd(load(y[i] + k), vk, parts[i]);
    });
    float dots[count];
    for (int i = 0; i < count; i += 4) sum4(parts + i, dots + i);

    float curvature = 0;
    for (int i = 0; i < count; ++i) {
      const float c = count == 8 || first + i < end_ ? entries.values[first + i] : -1.0f;
      const float weighted = (std::abs(c) - 1) * dots[i];
      curvature += weighted * dots[i];
      parts[i] = broadcast(kind == Sweep::kResidual ? std::max(c, 0.0f) - weighted : weighted);
    }
    if constexpr (kind != Sweep::kCurvature) {
      each_packet([&](Index k) {
        Packet total = load(out + k);
        for (int i = 0; i < count; ++i) total = madd(load(y[i] + k), parts[i], total);
        store(out + k, total);
      });
    }
    return curvature;
  }

  // Rows of Y are gathered from all over memory. Ask for the next row's while this one is being computed.
  EIGEN_ALWAYS_INLINE void fetch_ahead(Index count) {
    const Csr& entries = problem_.confidence;
    fetched_ = std::max(fetched_, begin_);
    const Index stop = std::min({fetched_ + std::min<Index>(count, 16), end_ + 64, entries.size()});
    for (; fetched_ < stop; ++fetched_) prefetch(problem_.fixed.row(entries.indices[fetched_]), width_);
  }

  template <class Body>
  EIGEN_ALWAYS_INLINE void each_packet(Body&& body) const {
    const Index width = width_;
    for (Index k = 0; k < width; k += kLanes) body(k);
  }

  float* vector(Index which) { return storage_.col(which).data(); }

  const Problem problem_;
  const SolverOptions options_;
  const Index width_;
  Eigen::MatrixXf storage_;
  Index begin_ = 0;
  Index end_ = 0;
  Index fetched_ = 0;
  Index steps_ = 0;
};

}  // namespace

void solve_rows(const Problem& problem, const SolverOptions& options, Matrix solution, const Team& team) {
  parallel_for(team, solution.rows, rows_per_task(problem.confidence), [&](Index begin, Index end, int) {
    RowSolver solver(problem, options);
    for (Index row = begin; row < end; ++row) solver.solve(row, solution.row(row));
  });
}

}  // namespace kithrec::als
