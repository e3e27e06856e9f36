// Upper bounds of one query's scores, from its products with a catalogue's bytes.
#pragma once

#include <array>
#include <cmath>
#include <limits>
#include <numeric>
#include <vector>

#include "core/simd.hpp"
#include "rank/byte_products.hpp"

namespace kithrec::rank {

class Bounds {
 public:
  // Rough ones are only estimates.
  Bounds(const Catalogue& catalogue, const float* vector, bool are_rough)
      : catalogue_(catalogue),
        vector_(vector),
        are_rough_(are_rough),
        folded_(catalogue.folded()),
        norm_(norm(vector, catalogue.vectors.cols)),
        size_(catalogue.panels.cols / kPanelItems),
        whole_(ceil_div(size_, simd::kLanes) * simd::kLanes) {
    if (folded_ && !are_rough)
      per_residual_ = norm_ * kMostRatio < 1e37 ? static_cast<float>(norm_ * float_error() + norm(vector, folded_))
                                                : std::numeric_limits<float>::infinity();
  }

  // Rounds the query for the block that starts with `panel`, unless it has the last one's ratio.
  EIGEN_ALWAYS_INLINE void enter_block(Index panel, bool in_parts, std::vector<float>& spare) {
    const float ratio = catalogue_.terms.row(panel)[Catalogue::kRatio];
    if (ratio == ratio_) return;
    round(ratio, spare);
    if (in_parts) part_norms_ = part_norms(spare.data(), catalogue_.vectors.cols - folded_);
  }

  RoundedQuery rounded() const { return {whole_.data(), offset_, margin_}; }

  // Cauchy–Schwarz: no score from `panel` on passes |q|·norm + bias.
  bool any_later_reaches(Index panel, float least) const {
    const float* terms = catalogue_.terms.row(panel);
    return norm_ * terms[Catalogue::kMostNorm] * (1 + float_error()) + terms[Catalogue::kMostBias] >= least;
  }

  // Writes the bound of each of a panel's scores, and returns a bit for each that is at least `least`.
  EIGEN_ALWAYS_INLINE std::uint32_t reaching(Index panel, const std::int32_t* products, const float* sparse,
                                             float least, float* bounds) const {
    using namespace simd;
    const float* terms = catalogue_.terms.row(panel);
    const Packet of_residuals = broadcast(slack(terms));
    std::uint32_t lanes = 0;
    for (Index j = 0; j < kPanelItems; j += kLanes) {
      const Packet most = mul(load_as_floats(products + j), broadcast(scale_));
      const Packet dense = madd(most, load(terms + Catalogue::kScales + j), load(terms + Catalogue::kBiases + j));
      const Packet bound = add(add(dense, of_residuals), load(sparse + j));
      store(bounds + j, bound);
      lanes |= lanes_at_least(bound, least) << j;
    }
    return lanes;
  }

  // How far an item's bound lies above its estimate.
  EIGEN_ALWAYS_INLINE float margin(Index panel, int lane) const {
    const float* terms = catalogue_.terms.row(panel);
    return static_cast<float>(margin_) * scale_ * terms[Catalogue::kScales + lane] + slack(terms);
  }

  // Multiplies with a panel one part at a time, the last first, and gives up once no item can reach `least` whatever
  // the other parts add. It spares a lone query most of the reading, which is what takes its time.
  EIGEN_ALWAYS_INLINE bool multiply_in_parts(Index panel, float least, std::int32_t* products) const {
    static constexpr float kNoTerms[kPanelItems] = {};
    const float* terms = catalogue_.terms.row(panel);
    double most_before[kParts + 1] = {};  // By Cauchy–Schwarz, what the parts before each can add.
    for (Index part = 0; part < kParts; ++part)
      most_before[part + 1] = most_before[part] + double{part_norms_[part]} * terms[Catalogue::kOwnNorms + part];
    if (most_before[kParts] + terms[Catalogue::kOwnBias] + slack(terms) < least) return false;
    std::fill_n(products, kPanelItems, margin_);
    for (Index part = n_parts() - 1, end = size_; part >= 0; end = part-- * kPartFactors) {
      const Index first = part * kPartFactors;
      const RoundedQuery query{whole_.data() + first, part_offsets_[part], 0};
      // The next panel is likely to need the same parts, and the processor cannot foresee the jumps between them.
      const std::uint8_t* next = catalogue_.panels.row(std::min(panel + 1, catalogue_.panels.rows - 1));
      simd::prefetch(reinterpret_cast<const float*>(next + first * kPanelItems),
                     (end - first) * kPanelItems / sizeof(float));
      alignas(64) Products<1> of_part;
      byte_products<1>(&query, catalogue_.panels.row(panel) + first * kPanelItems, (end - first) / kQuad, of_part);
      for (Index j = 0; j < kPanelItems; ++j) products[j] += of_part[0][j];
      const double needed = least - most_before[part] - 1e-6 * (std::abs(least) + most_before[part]);
      float bounds[kPanelItems];
      if (part > 0 && needed > -3e38 && !reaching(panel, products, kNoTerms, static_cast<float>(needed), bounds))
        return false;
    }
    return true;
  }

 private:
  // A sum of floats may err by this share of the product of the norms.
  double float_error() const {
    return static_cast<double>(catalogue_.vectors.cols + 16) * std::numeric_limits<float>::epsilon();
  }

  Index n_parts() const { return std::min(ceil_div(size_, kPartFactors), kParts); }

  // The most that folding can have taken from a score of the panel.
  EIGEN_ALWAYS_INLINE float slack(const float* terms) const {
    return per_residual_ * terms[Catalogue::kOwnResidual] + of_floats_;
  }

  void round(float ratio, std::vector<float>& spare) {
    const float* first_terms = catalogue_.terms.row(0);
    const Index factors = std::ssize(whole_);  // In whole registers.
    spare.assign(vector_ + folded_, vector_ + catalogue_.vectors.cols);
    spare.resize(factors);
    for (Index k = 0; k < folded_; ++k) spare[k] = std::min(3e38f, std::max(-3e38f, spare[k] + ratio * vector_[k]));
    if (folded_ && !are_rough_)
      of_floats_ = static_cast<float>(std::min(2 * float_error() * norm_ * first_terms[Catalogue::kMostNorm], 3e38));
    ratio_ = ratio;

    // The index may come from a processor with other sums.
    const double item_norm = first_terms[Catalogue::kWholeNorm];
    const Rounding rounding = has_wide_sums()
                                  ? round_to_bytes(spare.data(), factors, kWideNorm, kAnyPair, whole_.data())
                                  : round_to_bytes(spare.data(), factors, kNarrowNorm * kNarrowNorm / item_norm,
                                                   kMostQueryPair, whole_.data());
    scale_ = rounding.scale;
    for (Index part = n_parts() - 1, end = size_; part >= 0; end = part-- * kPartFactors)
      part_offsets_[part] = -128 * std::reduce(whole_.data() + part * kPartFactors, whole_.data() + end, 0);
    offset_ = std::reduce(part_offsets_.begin(), part_offsets_.end());
    // In units of the two scales, (q + e)·(y + f) = q·y + e·(y + f) + q·f.
    const double own_norm = rounding.norm / rounding.scale + rounding.error;
    const double margin =
        item_norm * rounding.error + own_norm * (first_terms[Catalogue::kMostError] + item_norm * float_error());
    margin_ = are_rough_ ? 0 : 1 + static_cast<std::int32_t>(margin > 0 ? std::min(margin, 1e6) : 0);
  }

  const Catalogue& catalogue_;
  const float* vector_;
  bool are_rough_;
  Index folded_;
  double norm_;
  Index size_;  // The bytes of an item.
  float per_residual_ = 0;
  float of_floats_ = 0;

  // The rest are of the query as folded by `ratio_`, and rounded.
  float ratio_ = std::numeric_limits<float>::quiet_NaN();
  std::vector<std::int8_t> whole_;
  std::array<float, kParts> part_norms_{};
  std::array<std::int32_t, kParts> part_offsets_{};
  float scale_ = 0;
  std::int32_t margin_ = 0;
  std::int32_t offset_ = 0;
};

}  // namespace kithrec::rank
