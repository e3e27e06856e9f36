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

}  // namespace

void softmax_derivatives(const Candidates& candidates, ConstMatrix weights, const Derivatives& out, const Team& team) {
  const Index width = weights.cols;
  parallel_for(team, weights.rows, 32, [&](Index begin, Index end, int) {
    std::vector<float> shares;
    std::vector<float> mean(width);
    std::vector<float> spread;
    for (Index user = begin; user < end; ++user) {
      const Index first = candidates.indptr[user];
      const ConstMatrix features = candidates.features.slice(first, candidates.indptr[user + 1]);
      const float* targets = candidates.targets + first;
      const Index count = features.rows;
      float* gradient = out.gradients.row(user);
      std::fill_n(gradient, width, 0.0f);
      std::ranges::fill(mean, 0.0f);

      shares.assign(count + kLanes, 0);
      float highest = std::numeric_limits<float>::lowest();
      double total_target = 0;
      double target_score = 0;
      for (Index j = 0; j < count; ++j) {
        shares[j] = candidates.offsets[first + j] + dot(features.row(j), weights.row(user), width);
        highest = std::max(highest, shares[j]);
        if (targets[j] == 0) continue;
        total_target += targets[j];
        target_score += double{targets[j]} * shares[j];
        add_scaled(features.row(j), -targets[j], gradient, width);
      }
      for (Index j = 0; j < count; j += kLanes)
        store(&shares[j], exp_minus(Eigen::internal::psub(broadcast(highest), load(&shares[j]))));
      double total = 0;
      for (Index j = 0; j < count; ++j) total += shares[j];
      out.losses[user] = count ? total_target * (highest + std::log(total)) - target_score : 0;

      const auto inverse = static_cast<float>(count ? 1 / total : 0);
      const auto mass = static_cast<float>(total_target);
      for (Index j = 0; j < count; ++j) add_scaled(features.row(j), shares[j] * inverse, mean.data(), width);
      add_scaled(mean.data(), mass, gradient, width);

      // The Hessian is SᵀS, where row j of S is √(T·p) (f − mean).
      spread.resize(std::max<Index>(count, 1) * width);
      for (Index j = 0; j < count; ++j) {
        const Packet root = broadcast(std::sqrt(mass * shares[j] * inverse));
        for (Index k = 0; k < width; k += kLanes)
          store(&spread[j * width + k], mul(root, Eigen::internal::psub(load(features.row(j) + k), load(&mean[k]))));
      }
      for (Index k = 0; k < width; k += kProductWidth) {
        const Index part = std::min(kProductWidth, width - k);
        product<false>({spread.data(),
                        1,
                        width,
                        {spread.data() + k, count, part, width},
                        {out.hessians.row(user) + k, width, part, width}});
      }
    }
  });
}

}  // namespace kithrec::blend
