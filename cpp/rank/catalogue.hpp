// Items prepared for search: rounded to bytes, of which a register holds four times as many as floats.
#pragma once

#include <array>
#include <cstdint>

#include "core/parallel.hpp"
#include "core/views.hpp"
#include "rank/item_vectors.hpp"

namespace kithrec::rank {

inline constexpr Index kPanelItems = 32;
inline constexpr Index kBlockPanels = 8;  // They stay in cache while all of a task's queries pass over them.
inline constexpr Index kBlockItems = kBlockPanels * kPanelItems;
inline constexpr Index kQuad = 4;

// Whether this processor sums products of bytes in 32 bits.
#if defined(__AVX512BW__) && defined(__GNUC__)
#define KITHREC_MAY_HAVE_VNNI
inline bool has_wide_sums() { return __builtin_cpu_supports("avx512vnni"); }
#else
inline bool has_wide_sums() { return false; }
#endif

// A vector is scale · (whole numbers + error). Where the whole numbers' norm is at most kNarrowNorm, the dot product
// of two such vectors fits 16 bits by Cauchy–Schwarz, and it does not matter if partial sums wrap. Wide sums allow
// finer steps, up to about the norm at which a usual vector's largest number fills its byte.
inline constexpr double kNarrowNorm = 181;
inline constexpr double kWideNorm = 400;
inline constexpr int kAnyPair = 256;

struct Rounding {
  float scale;
  double norm;   // Of the vector.
  double error;  // The norm of the error.
};

double norm(const float* vector, Index size);

// The norm of `out` is at most `most_norm`, and no two neighbours in it add up to more than `most_pair` in size.
Rounding round_to_bytes(const float* vector, Index factors, double most_norm, int most_pair, std::int8_t* out);

// A vector's parts each have kPartFactors, and the last has the rest. Blend's long vectors join parts that vary apart.
inline constexpr Index kParts = 4;
inline constexpr Index kPartFactors = 128;

// Each is rounded up, past the error of a sum of floats.
std::array<float, kParts> part_norms(const float* vector, Index factors);

// The first factors of the vectors may be folded into as many after them, and then take no bytes. That pays where a
// vector is (a, b, …) with a ≈ ratio · b, as in Blend: (p, q)·(a, b) = (q + ratio · p)·b + p·(a − ratio · b), and the
// last term is at most |p| times the norm of that residual. The items of a block share one ratio.
inline constexpr float kMostRatio = 16;

// Items by falling norm, or by that of their folded factors, in panels of kPanelItems. The last panel is padded.
template <class Byte, class Float, class Item>
struct BasicCatalogue {
  // A row of `terms` holds each item's scale, each item's bias, and then three maxima over the panel and all after it.
  // The next are over the panel alone: of the bias, of the norm of each part of the bytes' vectors, and of the
  // residual. The last two are the same in every row.
  enum Term {
    kScales = 0,
    kBiases = kPanelItems,
    kMostNorm = 2 * kPanelItems,
    kMostBias,
    kMostError,
    kOwnBias,
    kOwnNorms,
    kOwnResidual = kOwnNorms + kParts,
    kRatio,
    kFolded,     // The number of folded factors.
    kWholeNorm,  // No item's whole numbers have a larger norm.
    kTerms
  };

  ItemVectors vectors;
  const float* bias;
  Dense<Byte> panels;  // A row a panel: for each kQuad factors, each item's whole numbers, plus 128.
  Dense<Float> terms;
  Item* order;  // The item at each position.
  Index size;   // Of `order`, which may leave out items that no query is allowed.

  Index folded() const { return size ? static_cast<Index>(terms.row(0)[kFolded]) : 0; }
};
using Catalogue = BasicCatalogue<const std::uint8_t, const float, const Column>;
using CatalogueBuffers = BasicCatalogue<std::uint8_t, float, Column>;

constexpr Index panel_bytes(Index factors) { return ceil_div(factors, kQuad) * kQuad * kPanelItems; }

// Sorts `order`, and fills the panels and terms from the vectors and bias of its items.
void build_catalogue(const CatalogueBuffers& catalogue, Index folded, const Team& team);

}  // namespace kithrec::rank
