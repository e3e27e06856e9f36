#include "rank/catalogue.hpp"

#include <cmath>
#include <cstring>
#include <limits>
#include <vector>

#include "core/eigen_views.hpp"
#include "core/simd.hpp"

namespace kithrec::rank {

double norm(const float* vector, Index size) {
  return Eigen::Map<const Eigen::VectorXf>(vector, size).cast<double>().norm();
}

Rounding round_to_bytes(const float* vector, Index factors, double most_norm, int most_pair, std::int8_t* out) {
  if (factors == 0) return {1e-30f, 0, 0};
  const auto exact = Eigen::ArrayXf::Map(vector, factors);
  const auto halves = exact.abs() * 0.5f;  // Their sums cannot overflow.
  const bool has_pairs = factors > 1 && most_pair < kAnyPair;
  const double largest_pair = has_pairs ? 2.0 * (halves.head(factors - 1) + halves.tail(factors - 1)).maxCoeff() : 0;
  // Rounding adds up to a half to each number, and so up to √K / 2 to the norm.
  const double length = norm(vector, factors);
  const double root = std::sqrt(static_cast<double>(factors));
  const auto scale = static_cast<float>(std::max(
      {length / (most_norm - 1 - root / 2), largest_pair / (most_pair - 1.01), halves.maxCoeff() / 63.5, 1e-30}));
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

namespace {

struct Key {
  float rank;
  float bias;
  Column item;
  float norm;
  float ratio;  // The one that leaves the item the least residual.
};

std::vector<Key> sorted_keys(const CatalogueBuffers& catalogue, Index folded, const Team& team) {
  std::vector<Key> keys(catalogue.size);
  parallel_for(team, catalogue.size, 1024, [&](Index begin, Index end, int) {
    for (Index j = begin; j < end; ++j) {
      const Column item = catalogue.order[j];
      const float* vector = catalogue.vectors.row(item);
      const auto length = static_cast<float>(norm(vector, catalogue.vectors.cols));
      const auto into = Eigen::VectorXf::Map(vector + folded, folded);
      const float ratio = Eigen::VectorXf::Map(vector, folded).dot(into) / into.squaredNorm();
      keys[j] = {folded ? static_cast<float>(norm(vector, folded)) : length, catalogue.bias[item], item, length,
                 ratio > 0 ? std::min(ratio, kMostRatio) : 0};
    }
  });
  std::ranges::sort(keys, [](const Key& a, const Key& b) {
    return a.rank != b.rank ? a.rank > b.rank : a.bias != b.bias ? a.bias > b.bias : a.item < b.item;
  });
  return keys;
}

// A query is rounded again for each new ratio. So blocks share that of their middle item, while theirs are near it.
void choose_ratios(const std::vector<Key>& keys, Dense<float> terms) {
  constexpr float kSpread = 0.5f;  // Of the median ratio.
  const Index size = std::ssize(keys);
  for (Index first = 0, end = 0; first < size; first = end) {
    const float least = keys[first].ratio - kSpread * keys[size / 2].ratio;
    end = std::min(first + kBlockItems, size);
    while (end < size && keys[std::min(end + kBlockItems, size) - 1].ratio >= least)
      end = std::min(end + kBlockItems, size);
    for (Index position = first; position < end; position += kPanelItems)
      terms.row(position / kPanelItems)[Catalogue::kRatio] = keys[(first + end) / 2].ratio;
  }
}

// It is rounded up, and never 0.
float residual(const float* vector, Index folded, float ratio) {
  const auto part = [&](Index first) { return Eigen::VectorXf::Map(vector + first, folded).cast<double>(); };
  return static_cast<float>(std::min(1.001 * (part(0) - double{ratio} * part(folded)).norm() + 1e-30, 3e38));
}

}  // namespace

void build_catalogue(const CatalogueBuffers& catalogue, Index folded, const Team& team) {
  const auto& [vectors, bias, panels, terms, order, size] = catalogue;
  const std::vector<Key> keys = sorted_keys(catalogue, folded, team);
  std::ranges::transform(keys, order, &Key::item);
  choose_ratios(keys, terms);
  const Index factors = vectors.cols - folded;
  const double whole_norm = has_wide_sums() ? kWideNorm : kNarrowNorm;
  std::vector<float> errors(size);

  parallel_for(team, panels.rows, 32, [&](Index begin, Index end, int) {
    std::vector<std::int8_t> whole(catalogue.panels.cols / kPanelItems);
    const auto item_at = [&](Index position) { return catalogue.order[std::min(position, catalogue.size - 1)]; };
    for (Index position = begin * kPanelItems; position < end * kPanelItems; ++position) {
      const Column item = item_at(position);
      const Index panel = position / kPanelItems;
      const Index lane = position % kPanelItems;
      catalogue.vectors.prefetch(item_at(position + 4));
      const float* vector = catalogue.vectors.row(item);
      const Rounding rounding = round_to_bytes(vector + folded, factors, whole_norm, kAnyPair, whole.data());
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
      const auto norms = part_norms(vector + folded, factors);
      for (Index part = 0; part < kParts; ++part) raise(Catalogue::kOwnNorms + part, norms[part]);
      raise(Catalogue::kOwnResidual, residual(vector, folded, own[Catalogue::kRatio]));
      if (position < catalogue.size) errors[position] = static_cast<float>(rounding.error);
    }
  });

  float most_bias = -std::numeric_limits<float>::infinity();
  float most_error = 0;
  float most_norm = 0;
  for (Index position = size - 1; position >= 0; --position) {
    float* own = terms.row(position / kPanelItems);
    own[Catalogue::kMostNorm] = most_norm = std::max(most_norm, keys[position].norm);
    own[Catalogue::kFolded] = static_cast<float>(folded);
    own[Catalogue::kWholeNorm] = static_cast<float>(whole_norm);
    own[Catalogue::kMostBias] = most_bias = std::max(most_bias, own[Catalogue::kBiases + position % kPanelItems]);
    own[Catalogue::kMostError] = most_error = std::max(most_error, errors[position]);
  }
}

}  // namespace kithrec::rank
