#include "rank/catalogue.hpp"

#include <cmath>
#include <cstring>
#include <limits>
#include <vector>

#include "core/eigen_views.hpp"
#include "core/simd.hpp"

namespace kithrec::rank {
namespace {

double norm(const float* vector, Index size) {
  return Eigen::Map<const Eigen::VectorXf>(vector, size).cast<double>().norm();
}

}  // namespace

Rounding round_to_bytes(const float* vector, Index factors, int most, std::int8_t* out) {
  if (factors == 0) return {1e-30f, 0, 0};
  const auto exact = Eigen::ArrayXf::Map(vector, factors);
  const auto halves = exact.abs() * 0.5f;  // Their sums cannot overflow.
  const double largest_pair =
      2.0 * (factors > 1 ? (halves.head(factors - 1) + halves.tail(factors - 1)).maxCoeff() : halves[0]);
  // Rounding adds up to a half to each number, and so up to √K / 2 to the norm.
  const double length = norm(vector, factors);
  const double root = std::sqrt(static_cast<double>(factors));
  const auto scale =
      static_cast<float>(std::max({length / (kNorm - 1 - root / 2), largest_pair / (most - 1.01), 1e-30}));
  const auto scaled = exact / scale;
  Eigen::Array<std::int8_t, Eigen::Dynamic, 1>::Map(out, factors) = scaled.rint().cast<int>().cast<std::int8_t>();
  const double error = std::sqrt((scaled - scaled.rint()).square().sum());
  return {scale, length, error * 1.001 + root * 1e-5};  // With room for the rounding of this sum, and of each quotient.
}

std::array<float, kParts> part_norms(const float* vector, Index factors) {
  const double room = 1 + static_cast<double>(factors + 16) * std::numeric_limits<float>::epsilon();
  std::array<float, kParts> norms{};
  for (Index part = 0, first = 0; part < kParts && first < factors; ++part, first += kPartFactors) {
    const Index size = part + 1 < kParts ? std::min(kPartFactors, factors - first) : factors - first;
    norms[part] = static_cast<float>(std::min<double>(room * norm(vector + first, size) + 1e-30, 3e38));
  }
  return norms;
}

void build_catalogue(const CatalogueBuffers& catalogue, const Team& team) {
  const auto& [vectors, bias, panels, terms, order, size] = catalogue;
  struct Key {
    float norm;
    float bias;
    Column item;
  };
  std::vector<Key> keys(size);
  std::vector<float> errors(size);
  parallel_for(team, size, 1024, [&](Index begin, Index end, int) {
    for (Index j = begin; j < end; ++j) {
      const Column item = catalogue.order[j];
      keys[j] = {static_cast<float>(norm(catalogue.vectors.row(item), catalogue.vectors.cols)), catalogue.bias[item],
                 item};
    }
  });
  std::ranges::sort(keys, [](const Key& a, const Key& b) {
    return a.norm != b.norm ? a.norm > b.norm : a.bias != b.bias ? a.bias > b.bias : a.item < b.item;
  });
  std::ranges::transform(keys, order, &Key::item);

  parallel_for(team, panels.rows, 32, [&](Index begin, Index end, int) {
    std::vector<std::int8_t> whole(catalogue.panels.cols / kPanelItems);
    const auto item_at = [&](Index position) { return catalogue.order[std::min(position, catalogue.size - 1)]; };
    for (Index position = begin * kPanelItems; position < end * kPanelItems; ++position) {
      const Column item = item_at(position);
      const Index panel = position / kPanelItems;
      const Index lane = position % kPanelItems;
      simd::prefetch(catalogue.vectors.row(item_at(position + 4)), catalogue.vectors.cols);
      const Rounding rounding = round_to_bytes(catalogue.vectors.row(item), catalogue.vectors.cols, 127, whole.data());
      std::uint8_t* bytes = catalogue.panels.row(panel) + lane * kQuad;
      for (Index k = 0, count = std::ssize(whole); k < count; k += kQuad) {
        std::uint32_t four;
        std::memcpy(&four, whole.data() + k, kQuad);
        four ^= 0x80808080;  // Adds 128 to each.
        std::memcpy(bytes + k * kPanelItems, &four, kQuad);
      }
      // The bias is raised past what rounding can add to a score.
      catalogue.terms.row(panel)[Catalogue::kScales + lane] = rounding.scale;
      catalogue.terms.row(panel)[Catalogue::kBiases + lane] =
          catalogue.bias[item] + 1e-6f * std::abs(catalogue.bias[item]) + 1e-30f;
      float* own = catalogue.terms.row(panel);
      const auto raise = [&](Index term, float value) { own[term] = lane ? std::max(own[term], value) : value; };
      raise(Catalogue::kOwnBias, own[Catalogue::kBiases + lane]);
      const auto norms = part_norms(catalogue.vectors.row(item), catalogue.vectors.cols);
      for (Index part = 0; part < kParts; ++part) raise(Catalogue::kOwnNorms + part, norms[part]);
      if (position < catalogue.size) errors[position] = static_cast<float>(rounding.error);
    }
  });

  float most_bias = -std::numeric_limits<float>::infinity();
  float most_error = 0;
  for (Index position = size - 1; position >= 0; --position) {
    float* own = terms.row(position / kPanelItems);
    own[Catalogue::kMostNorm] = keys[position].norm;
    own[Catalogue::kMostBias] = most_bias = std::max(most_bias, own[Catalogue::kBiases + position % kPanelItems]);
    own[Catalogue::kMostError] = most_error = std::max(most_error, errors[position]);
  }
}

}  // namespace kithrec::rank
