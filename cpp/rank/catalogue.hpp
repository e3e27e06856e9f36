// Items prepared for search: rounded to bytes, of which a register holds four times as many as floats.
#pragma once

#include <array>
#include <cstdint>

#include "core/parallel.hpp"
#include "core/views.hpp"

namespace kithrec::rank {

inline constexpr Index kPanelItems = 32;
inline constexpr Index kQuad = 4;

// A vector is scale · (whole numbers + error). The whole numbers' norm is at most kNorm, so by Cauchy–Schwarz the dot
// product of two such vectors fits 16 bits, and it does not matter if partial sums wrap.
inline constexpr double kNorm = 181;

struct Rounding {
  float scale;
  double norm;   // Of the vector.
  double error;  // The norm of the error.
};

// No two neighbours of `out` add up to more than `most` in size.
Rounding round_to_bytes(const float* vector, Index factors, int most, std::int8_t* out);

// A vector's parts each have kPartFactors, and the last has the rest. Blend's long vectors join parts that vary apart.
inline constexpr Index kParts = 4;
inline constexpr Index kPartFactors = 128;

// Each is rounded up, past the error of a sum of floats.
std::array<float, kParts> part_norms(const float* vector, Index factors);

// Items by falling norm, in panels of kPanelItems. The last panel is padded.
template <class Byte, class Float, class Item>
struct BasicCatalogue {
  // A row of `terms` holds each item's scale, each item's bias, and then three maxima over the panel and all after it.
  // The rest are over the panel alone: of the bias, and of the norm of each part of the vectors.
  enum Term {
    kScales = 0,
    kBiases = kPanelItems,
    kMostNorm = 2 * kPanelItems,
    kMostBias,
    kMostError,
    kOwnBias,
    kOwnNorms,
    kTerms = kOwnNorms + kParts
  };

  ConstMatrix vectors;
  const float* bias;
  Dense<Byte> panels;  // A row a panel: for each kQuad factors, each item's whole numbers, plus 128.
  Dense<Float> terms;
  Item* order;  // The item at each position.
  Index size;   // Of `order`, which may leave out items that no query is allowed.
};
using Catalogue = BasicCatalogue<const std::uint8_t, const float, const Column>;
using CatalogueBuffers = BasicCatalogue<std::uint8_t, float, Column>;

constexpr Index panel_bytes(Index factors) { return ceil_div(factors, kQuad) * kQuad * kPanelItems; }

// Sorts `order`, and fills the panels and terms from the vectors and bias of its items.
void build_catalogue(const CatalogueBuffers& catalogue, const Team& team);

}  // namespace kithrec::rank
