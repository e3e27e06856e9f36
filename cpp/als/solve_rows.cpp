#include "als/solve_rows.hpp"

#include <array>
#include <cmath>
#include <optional>
#include <vector>

#include "core/simd.hpp"
#include "core/sparse.hpp"

namespace kithrec::als {
namespace {

using namespace simd;

constexpr Index kCachedFloats = Index{1} << 18;  // A second-level cache's worth.
constexpr Index kBatchFloats = Index{1} << 13;   // A first-level cache's.
constexpr int kBatchRows = 4;
constexpr int kRowVectors = 6;
constexpr float kHeavyConfidence = 1000;
constexpr float kMostStepMultiple = 10;

// What a sweep over a row's stored entries computes from a vector v, with w = c − 1.
enum class Sweep {
  kResidual,   // out += Σ (c·p − w (y·v)) y
  kProduct,    // out += Σ w (y·v) y, and the curvature Σ w (y·v)²
  kCurvature,  // the curvature alone, which is all that the last step needs
};

// Four entries of a row. Past its end, the last entry stands in, with no weight.
struct Quad {
  Eigen::Array4f weights;  // c − 1
  Eigen::Array4f targets;  // c·p
  const float* vectors[4];
};

// One row's conjugate gradients, preconditioned by D = YᵀY + λI, which leaves the identity plus a term whose rank is
// the row's length.
struct Row {
  Index number = 0;
  Index first_quad = 0;
  Index end_quad = 0;
  Index steps_left = 0;
  float ridge = -1;     // That for which `diagonal` and `inverse` were computed.
  float energy = 0;     // rᵀ D⁻¹ r
  float scale = 0;      // xᵀ D x
  float kept = 0;       // The share of the last direction in the next.
  float curvature = 0;  // Along the direction.
  float *x, *diagonal, *inverse, *residual, *direction, *product;
};

// Each stage of a short row waits on the one before. So a few rows go through each stage together, and the processor
// overlaps them. A row's arithmetic does not depend on its neighbours.
template <bool packed>
class BatchSolver {
 public:
  BatchSolver(const Problem& problem, const SolverOptions& options, Factors solution)
      : problem_(problem),
        options_(options),
        solution_(solution),
        width_(problem.fixed.width()),
        storage_(Eigen::MatrixXf::Zero(width_, kRowVectors * kBatchRows)) {
    Index column = 0;
    for (Row& row : rows_) {
      for (float** vector : {&row.x, &row.diagonal, &row.inverse, &row.residual, &row.direction, &row.product})
        *vector = storage_.col(column++).data();
    }
  }

  void solve(Index begin, Index end) {
    fetched_ = 0;
    while (begin < end) {
      begin = take_rows(begin, end);
      const std::span batch(rows_.data(), count_);
      for (Row& row : batch) start(row);
      for (Row& row : batch) sweep<Sweep::kResidual>(row, row.x, row.residual);
      for (Row& row : batch) measure_residual(row);
      while (std::ranges::any_of(batch, &Row::steps_left)) {
        for (Row& row : batch)
          if (row.steps_left) choose_direction(row);
        for (Row& row : batch) {
          if (row.steps_left > 1) row.curvature += sweep<Sweep::kProduct>(row, row.direction, row.product);
          if (row.steps_left == 1) row.curvature += sweep<Sweep::kCurvature>(row, row.direction, row.product);
        }
        for (Row& row : batch)
          if (row.steps_left) step(row);
      }
      for (Row& row : batch) solution_.write(row.number, row.x);
    }
  }

 private:
  // Fills the batch from row `number` on, and returns the first row that is left.
  Index take_rows(Index number, Index end) {
    const Csr& entries = problem_.confidence;
    first_entry_ = entries.indptr[number];
    count_ = 0;
    for (Index quads = 0; number < end && count_ < kBatchRows; ++number) {
      const Index stop = entries.indptr[number + 1];
      const Index floats = (stop - first_entry_) * problem_.fixed.cols + (count_ + 1) * kRowVectors * width_;
      if (count_ && floats > kBatchFloats) break;
      Row& row = rows_[count_];
      row.number = number;
      row.first_quad = quads;
      row.end_quad = quads + ceil_div(stop - entries.indptr[number], 4);
      if (gather(row)) {
        quads = row.end_quad;
        ++count_;
      } else {
        std::fill_n(solution_.row(number), solution_.cols, 0.0f);  // The right-hand side is zero.
      }
    }
    end_entry_ = entries.indptr[number];
    outgrows_cache_ = (end_entry_ - first_entry_) * problem_.fixed.cols > kCachedFloats;
    fetched_ = std::max(fetched_, first_entry_);
    return number;
  }

  // Lays out the row's entries, and says whether any is a like.
  bool gather(Row& row) {
    const Csr& entries = problem_.confidence;
    if (std::ssize(quads_) < row.end_quad) quads_.resize(row.end_quad);
    const Index last = entries.indptr[row.number + 1] - 1;
    Eigen::Array4f heaviest = Eigen::Array4f::Zero();
    Eigen::Array4f liked = Eigen::Array4f::Zero();
    for (Index q = row.first_quad, j = entries.indptr[row.number]; q < row.end_quad; ++q, j += 4) {
      const auto value = [&](Index at) { return at <= last ? entries.values[at] : -1.0f; };
      const Eigen::Array4f c = j + 3 <= last ? Eigen::Array4f(Eigen::Array4f::Map(entries.values + j))
                                             : Eigen::Array4f(value(j), value(j + 1), value(j + 2), -1.0f);
      Quad& quad = quads_[q];
      quad.weights = c.abs() - 1;
      quad.targets = c.max(0.0f);
      for (int i = 0; i < 4; ++i) quad.vectors[i] = problem_.fixed.row(entries.indices[std::min(j + i, last)]);
      heaviest = heaviest.max(c.abs());
      liked = liked.max(c);
    }
    row.steps_left = steps_for(heaviest.maxCoeff());
    return liked.maxCoeff() > 0;
  }

  // The condition number grows as the largest confidence, and the steps that a given progress takes as its root.
  Index steps_for(float heaviest) const {
    const Index steps = std::max(options_.steps, 0);
    if (!(heaviest > kHeavyConfidence)) return steps;
    const float multiple = std::min(std::sqrt(heaviest / kHeavyConfidence), kMostStepMultiple);
    return static_cast<Index>(static_cast<float>(steps) * multiple);
  }

  void start(Row& row) {
    const Row r = row;
    solution_.read(r.number, r.x);
    std::fill(r.x + solution_.width(), r.x + width_, 0.0f);
    if (const float ridge = problem_.ridge[r.number]; ridge != r.ridge || r.ridge < 0) {
      row.ridge = ridge;
      each_packet([&](Index k) {
        const Packet d = add(load(problem_.gram + k), broadcast(ridge));
        store(r.diagonal + k, d);
        store(r.inverse + k, div(broadcast(1), d));
      });
    }
    Packet size = zero();
    each_packet([&](Index k) {
      const Packet dx = mul(load(r.diagonal + k), load(r.x + k));
      store(r.residual + k, Eigen::internal::pnegate(dx));
      store(r.direction + k, zero());
      size = madd(dx, load(r.x + k), size);
    });
    if (const float* pull = problem_.pull.data ? problem_.pull.row(r.number) : nullptr)
      each_packet([&](Index k) { store(r.residual + k, add(load(r.residual + k), load(pull + k))); });
    row.scale = sum(size);
    row.kept = 0;
  }

  void measure_residual(Row& row) {
    Packet total = zero();
    each_packet([&](Index k) {
      total = madd(mul(load(row.residual + k), load(row.inverse + k)), load(row.residual + k), total);
    });
    row.energy = sum(total);
    if (has_converged(row)) row.steps_left = 0;
  }

  bool has_converged(const Row& row) const { return row.energy <= options_.tolerance * options_.tolerance * row.scale; }

  void choose_direction(Row& row) {
    const Row r = row;
    Packet total = zero();
    each_packet([&](Index k) {
      const Packet p = madd(broadcast(r.kept), load(r.direction + k), mul(load(r.residual + k), load(r.inverse + k)));
      const Packet dp = mul(load(r.diagonal + k), p);
      store(r.direction + k, p);
      store(r.product + k, dp);
      total = madd(dp, p, total);
    });
    row.curvature = sum(total);
  }

  void step(Row& row) {
    const Row r = row;
    row.steps_left = 0;
    if (r.curvature == 0) return;
    const float length = r.energy / r.curvature;
    const Packet move = broadcast(options_.relaxation * length);
    if (r.steps_left == 1)
      return each_packet([&](Index k) { store(r.x + k, madd(move, load(r.direction + k), load(r.x + k))); });

    Packet total = zero();
    Packet size = zero();
    each_packet([&](Index k) {
      const Packet x = madd(move, load(r.direction + k), load(r.x + k));
      const Packet residual = madd(broadcast(-length), load(r.product + k), load(r.residual + k));
      store(r.x + k, x);
      store(r.residual + k, residual);
      total = madd(mul(residual, load(r.inverse + k)), residual, total);
      size = madd(mul(x, load(r.diagonal + k)), x, size);
    });
    row.energy = sum(total);
    row.scale = sum(size);
    row.kept = row.energy / r.energy;
    if (std::isfinite(row.energy) && !has_converged(row)) row.steps_left = r.steps_left - 1;
  }

  // Rows of Y are gathered from all over memory. The first sweep asks for those just ahead of it, and every sweep for
  // some of the next batch's.
  template <Sweep kind>
  float sweep(const Row& row, const float* v, float* out) {
    Eigen::Array4f curvature = Eigen::Array4f::Zero();
    const bool cold = kind == Sweep::kResidual || outgrows_cache_;
    Index entry = problem_.confidence.indptr[row.number];
    if (outgrows_cache_) fetched_ = entry;
    Index q = row.first_quad;
    for (; q + 2 <= row.end_quad; q += 2, entry += 8) {
      fetch_until(cold ? std::max(entry + 24, fetched_ + (outgrows_cache_ ? 0 : 2)) : fetched_ + 2);
      sweep_quads<kind, 2>(&quads_[q], v, out, curvature);
    }
    if (q < row.end_quad) {
      fetch_until(cold ? std::max(entry + 20, fetched_ + 1) : fetched_ + 1);
      sweep_quads<kind, 1>(&quads_[q], v, out, curvature);
    }
    return curvature.sum();
  }

  // Takes several entries at once, so that v and `out` are loaded once for all of them.
  template <Sweep kind, int count>
  EIGEN_ALWAYS_INLINE void sweep_quads(const Quad* quads, const float* v, float* out, Eigen::Array4f& curvature) const {
    constexpr int kEntries = 4 * count;
    const Index words = problem_.fixed.cols;
    const float* y[kEntries];
    Packet parts[kEntries];
    for (int i = 0; i < kEntries; ++i) {
      y[i] = quads[i / 4].vectors[i % 4];
      parts[i] = zero();
    }
    Index k = 0;
    do {
      const Packet first = load(v + k);
      const Packet second = packed ? load(v + words + k) : first;
      for (int i = 0; i < kEntries; ++i) {
        const Packet stored = load(y[i] + k);
        parts[i] = madd(stored, second, parts[i]);
        if constexpr (packed) parts[i] = madd(low_halves(stored), first, parts[i]);
      }
    } while ((k += kLanes) < words);

    for (int q = 0; q < count; ++q) {
      const Eigen::Array4f dots = sum4(parts + 4 * q);
      Eigen::Array4f weighted = quads[q].weights * dots;
      if constexpr (kind == Sweep::kResidual) {
        weighted = quads[q].targets - weighted;
      } else {
        curvature += weighted * dots;
      }
      for (int i = 0; i < 4; ++i) parts[4 * q + i] = broadcast(weighted[i]);
    }
    if constexpr (kind != Sweep::kCurvature) add_rows<packed, kEntries>(y, parts, words, out);
  }

  EIGEN_ALWAYS_INLINE void fetch_until(Index entry) {
    const Csr& entries = problem_.confidence;
    const Index stop = std::min({entry, end_entry_ + 128, entries.size()});
    Index next = fetched_;
    for (; next < stop; ++next) prefetch(problem_.fixed.row(entries.indices[next]), problem_.fixed.cols);
    fetched_ = next;
  }

  template <class Body>
  EIGEN_ALWAYS_INLINE void each_packet(Body&& body) const {
    const Index width = width_;
    for (Index k = 0; k < width; k += kLanes) body(k);
  }

  const Problem problem_;
  const SolverOptions options_;
  const Factors solution_;
  const Index width_;
  Eigen::MatrixXf storage_;
  std::array<Row, kBatchRows> rows_;
  std::vector<Quad> quads_;
  Index count_ = 0;  // Of rows in the batch.
  Index first_entry_ = 0;
  Index end_entry_ = 0;
  Index fetched_ = 0;
  bool outgrows_cache_ = false;
};

template <bool packed>
void solve_all(const Problem& problem, const SolverOptions& options, Factors solution, const Team& team) {
  struct alignas(128) Own {
    std::optional<BatchSolver<packed>> solver;
  };
  std::vector<Own> of_thread(team.threads);
  parallel_for(team, solution.rows, rows_per_task(problem.confidence), [&](Index begin, Index end, int thread) {
    auto& solver = of_thread[thread].solver;
    if (!solver) solver.emplace(problem, options, solution);
    solver->solve(begin, end);
  });
}

}  // namespace

void solve_rows(const Problem& problem, const SolverOptions& options, Factors solution, const Team& team) {
  (problem.fixed.packed ? solve_all<true> : solve_all<false>)(problem, options, solution, team);
}

}  // namespace kithrec::als
