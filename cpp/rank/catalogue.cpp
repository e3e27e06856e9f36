#include "rank/catalogue.hpp"

#include <cmath>
#include <limits>
#include <span>
#include <tuple>
#include <vector>

#include "core/eigen_views.hpp"

namespace kithrec::rank {
namespace {

double norm(const float* vector, Index size) {
  return Eigen::Map<const Eigen::VectorXf>(vector, size).cast<double>().norm();
}

}  // namespace

Rounding round_to_bytes(const float* vector, Index factors, int most, std::int8_t* out) {
  double largest_pair = 0;
  for (Index k = 0; k < factors; k += 2) {
    largest_pair =
        std::max(largest_pair, std::abs(double{vector[k]}) + (k + 1 < factors ? std::abs(vector[k + 1]) : 0));
  }
  // Rounding adds up to a half to each number, and so up to √K / 2 to the norm.
  const double length = norm(vector, factors);
  const double room = kNorm - 1 - std::sqrt(static_cast<double>(factors)) / 2;
  const auto scale = static_cast<float>(std::max({length / room, largest_pair / (most - 1), 1e-30}));
  double squared_error = 0;
  for (Index k = 0; k < factors; ++k) {
    const double exact = vector[k] / double{scale};
    const double whole = std::nearbyint(exact);
    out[k] = static_cast<std::int8_t>(whole);
    squared_error += (exact - whole) * (exact - whole);
  }
  if (factors % 2) out[factors] = 0;
  return {scale, length, std::sqrt(squared_error)};
}

void build_catalogue(const CatalogueBuffers& catalogue, const Team& team) {
  const auto& [vectors, bias, panels, terms, order, size] = catalogue;
  std::vector<float> norms(vectors.rows);
  std::vector<float> errors(size);
  parallel_for(team, size, 1024, [&](Index begin, Index end, int) {
    for (const Column item : std::span(catalogue.order + begin, catalogue.order + end))
      norms[item] = static_cast<float>(norm(catalogue.vectors.row(item), catalogue.vectors.cols));
  });
  std::sort(order, order + size, [&](Column a, Column b) {
    return std::tuple(norms[b], catalogue.bias[b], a) < std::tuple(norms[a], catalogue.bias[a], b);
  });

  parallel_for(team, panels.rows, 32, [&](Index begin, Index end, int) {
    std::vector<std::int8_t> whole(catalogue.panels.cols / kPanelItems);
    for (Index position = begin * kPanelItems; position < end * kPanelItems; ++position) {
      const Column item = catalogue.order[std::min(position, catalogue.size - 1)];
      const Index panel = position / kPanelItems;
      const Index lane = position % kPanelItems;
      const Rounding rounding = round_to_bytes(catalogue.vectors.row(item), catalogue.vectors.cols, 127, whole.data());
      for (Index k = 0; k < std::ssize(whole); ++k) {
        catalogue.panels.row(panel)[(k / 2 * kPanelItems + lane) * 2 + k % 2] =
            static_cast<std::uint8_t>(whole[k] + 128);
      }
      // The bias is raised past what rounding can add to a score.
      catalogue.terms.row(panel)[Catalogue::kScales + lane] = rounding.scale;
      catalogue.terms.row(panel)[Catalogue::kBiases + lane] =
          catalogue.bias[item] + 1e-6f * std::abs(catalogue.bias[item]) + 1e-30f;
      if (position < catalogue.size) errors[position] = static_cast<float>(rounding.error);
    }
  });

  float most_bias = -std::numeric_limits<float>::infinity();
  float most_error = 0;
  for (Index position = size - 1; position >= 0; --position) {
    float* own = terms.row(position / kPanelItems);
    own[Catalogue::kMostNorm] = norms[order[position]];
    own[Catalogue::kMostBias] = most_bias = std::max(most_bias, own[Catalogue::kBiases + position % kPanelItems]);
    own[Catalogue::kMostError] = most_error = std::max(most_error, errors[position]);
  }
}

}  // namespace kithrec::rank
