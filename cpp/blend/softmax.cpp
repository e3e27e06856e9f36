#include "blend/softmax.hpp"

#include <cmath>
#include <limits>
#include <vector>

#include "core/product.hpp"

namespace kithrec::blend {
namespace {

using namespace simd;

float dot(const float* a, const float* b, Index size) {
  Packet total = zero();
  for (Index k = 0; k < size; k += kLanes) total = madd(load(a + k), load(b + k), total);
  return sum(total);
}

// out += scale · row
void add_scaled(const float* row, float scale, float* out, Index size) {
  for (Index k = 0; k < size; k += kLanes) store(out + k, madd(broadcast(scale), load(row + k), load(out + k)));
}

// out (+)= leftᵀ · right
template <bool adds>
void transposed_product(ConstMatrix left, ConstMatrix right, Matrix out) {
  for (Index k = 0; k < right.cols; k += kProductWidth) {
    const Index part = std::min(kProductWidth, right.cols - k);
    product<adds>({left.data,
                   1,
                   left.stride,
                   {right.data + k, right.rows, part, right.stride},
                   {out.data + k, out.rows, part, out.stride}});
  }
}

// Works out one user's derivatives at a time.
class Softmax {
 public:
  Softmax(const Candidates& candidates, Index width) : candidates_(candidates), width_(width), mean_(width) {}

  // Returns the loss.
  double differentiate(Index user, const float* weights, float* gradient) {
    const Index first = candidates_.indptr[user];
    const float* targets = candidates_.targets + first;
    Index count = candidates_.indptr[user + 1] - first;
    if (std::all_of(targets, targets + count, [](float target) { return target == 0; })) count = 0;
    floats_.resize(count * width_);
    for (Index j = 0; j < count; ++j) from_halves(candidates_.features.row(first + j), width_, &floats_[j * width_]);
    features_ = {floats_.data(), count, width_, width_};
    std::fill_n(gradient, width_, 0.0f);
    std::ranges::fill(mean_, 0.0f);

    shares_.assign(count + kLanes, 0);
    float highest = std::numeric_limits<float>::lowest();
    double total_target = 0;
    double target_score = 0;
    for (Index j = 0; j < count; ++j) {
      shares_[j] = candidates_.offsets[first + j] + dot(features_.row(j), weights, width_);
      highest = std::max(highest, shares_[j]);
      if (targets[j] == 0) continue;
      total_target += targets[j];
      target_score += double{targets[j]} * shares_[j];
      add_scaled(features_.row(j), -targets[j], gradient, width_);
    }
    for (Index j = 0; j < count; j += kLanes)
      store(&shares_[j], exp_minus(Eigen::internal::psub(broadcast(highest), load(&shares_[j]))));
    double total = 0;
    for (Index j = 0; j < count; ++j) total += shares_[j];

    inverse_ = static_cast<float>(count ? 1 / total : 0);
    mass_ = static_cast<float>(total_target);
    for (Index j = 0; j < count; ++j) add_scaled(features_.row(j), shares_[j] * inverse_, mean_.data(), width_);
    add_scaled(mean_.data(), mass_, gradient, width_);
    return count ? total_target * (highest + std::log(total)) - target_score : 0;
  }

  // Writes the same user's Hessian. It is SᵀS, where row j of S is √(T·p) (f − mean).
  void write_hessian(float* out) {
    const Index count = features_.rows;
    spread_.resize(std::max<Index>(count, 1) * width_);
    for (Index j = 0; j < count; ++j) {
      const Packet root = broadcast(std::sqrt(mass_ * shares_[j] * inverse_));
      for (Index k = 0; k < width_; k += kLanes)
        store(&spread_[j * width_ + k], mul(root, Eigen::internal::psub(load(features_.row(j) + k), load(&mean_[k]))));
    }
    const ConstMatrix spread{spread_.data(), count, width_, width_};
    transposed_product<false>(spread, spread, {out, width_, width_, width_});
  }

 private:
  const Candidates& candidates_;
  Index width_;
  std::vector<float> floats_;
  ConstMatrix features_{};  // The user's, in `floats_`.
  std::vector<float> shares_;
  std::vector<float> mean_;
  std::vector<float> spread_;
  float inverse_ = 0;
  float mass_ = 0;
};

}  // namespace

void score_candidates(const Candidates& candidates, ConstMatrix weights, float* out, const Team& team) {
  parallel_for(team, weights.rows, 64, [&](Index begin, Index end, int) {
    std::vector<float> features(weights.cols);
    for (Index user = begin; user < end; ++user) {
      for (Index j = candidates.indptr[user]; j < candidates.indptr[user + 1]; ++j) {
        from_halves(candidates.features.row(j), weights.cols, features.data());
        out[j] = dot(features.data(), weights.row(user), weights.cols);
      }
    }
  });
}

void softmax_derivatives(const Candidates& candidates, ConstMatrix weights, ConstMatrix factors, const Derivatives& out,
                         const Team& team) {
  // Each part sums the Hessians of a fixed range of users, and the parts are added in order.
  constexpr Index kUsersAtOnce = 16;
  constexpr Index kMostParts = 16;
  const Index size = out.hessians.cols;
  const Index parts = std::clamp<Index>(weights.rows / (4 * kUsersAtOnce), 1, kMostParts);
  std::vector<float> sums(parts * factors.cols * size);
  parallel_for(team, parts, 1, [&](Index part, Index, int) {
    Softmax softmax(candidates, weights.cols);
    std::vector<float> hessians(factors.cols ? kUsersAtOnce * size : 0);
    const Index last = (part + 1) * weights.rows / parts;
    for (Index first = part * weights.rows / parts; first < last; first += kUsersAtOnce) {
      const Index end = std::min(first + kUsersAtOnce, last);
      for (Index user = first; user < end; ++user) {
        out.losses[user] = softmax.differentiate(user, weights.row(user), out.gradients.row(user));
        if (factors.cols) softmax.write_hessian(hessians.data() + (user - first) * size);
      }
      if (!factors.cols) continue;
      transposed_product<true>(factors.slice(first, end), {hessians.data(), end - first, size, size},
                               {sums.data() + part * factors.cols * size, factors.cols, size, size});
    }
  });
  for (Index k = 0; k < factors.cols; ++k) {
    std::fill_n(out.hessians.row(k), size, 0.0f);
    for (Index part = 0; part < parts; ++part)
      add_scaled(sums.data() + (part * factors.cols + k) * size, 1, out.hessians.row(k), size);
  }
}

}  // namespace kithrec::blend
