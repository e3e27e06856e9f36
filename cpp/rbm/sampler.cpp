#include "rbm/sampler.hpp"

#include <bit>

// GCC warns whenever a register type is a template's argument.
#ifdef __GNUC__
#pragma GCC diagnostic ignored "-Wignored-attributes"
#endif

namespace kithrec::rbm {
namespace {

using namespace simd;
using namespace Eigen::internal;
using Integers = unpacket_traits<Packet>::integer_packet;

constexpr Index kRowsAhead = 4;
constexpr Index kThinnedAtOnce = 32;  // Their rows stay in the first cache until they are decided.

// Above this hazard, thinning's proposals would cost more than a place in a tile does.
constexpr float kTiledHazard = 0.1f;

}  // namespace

void HiddenStates::draw(Index user, const float* probabilities, RandomStream& stream) {
  const Index width = rows_.cols();
  float* state = rows_.row(user).data();
  rbm::draw(probabilities, state, width, stream);
  for (Index k = 0; k < width; k += kLanes)
    bits_[(user * width + k) / kLanes] = static_cast<std::uint16_t>(lanes_at_least(load(state + k), 1));
  Column* on = on_.data() + user * (width + kRun);
  Column count = 0;
  for (Column k = 0; k < width; ++k) {
    on[count] = k;
    count += static_cast<Column>(state[k]);
  }
  while (count % kRun) on[count++] = static_cast<Column>(width);
  counts_[user] = count;
}

EIGEN_ALWAYS_INLINE float HiddenStates::dot(Index user, const float* weights) const {
#ifdef EIGEN_VECTORIZE_AVX512  // A batch's bits fit the first cache, and its rows do not.
  const std::uint16_t* bits = bits_.data() + user * (rows_.cols() / kLanes);
  Packet total = zero();
  along(rows_.cols(), [&](Index k) { total = _mm512_mask_add_ps(total, bits[k / kLanes], total, load(weights + k)); });
  return sum(total);
#else
  return rbm::dot(weights, row(user), rows_.cols());
#endif
}

Sampler::Sampler(const LazyRows& rows, Index part, int log2_parts, RandomStream stream)
    : rows_(rows),
      part_(part),
      log2_parts_(log2_parts),
      stream_(stream),
      hazards_(ceil_div(rows.size(), kBlock << log2_parts) * kBlock, 0),
      clocks_(hazards_.size(), -1),
      tile_rows_(RowMatrix::Zero(kTile, rows.width())),
      rounded_rows_(RowMatrix::Zero(kWords, rows.width())),
      rounded_columns_(RowMatrix::Zero(rows.width() + 1, kWords)) {
  for (Index first = part * kBlock; first < rows.size(); first += kBlock << log2_parts) {
    for (Index unit = first; unit < std::min(first + kBlock, rows.size()); ++unit)
      units_.push_back(static_cast<Column>(unit));
  }
  for (const Column unit : units_) clocks_[place_of(unit)] = -next_draw().exponential;
  renew_hazards(units_);
}

void Sampler::draw_ahead() {
  draws_left_ = uniforms_.size();
  stream_.fill_uniform(uniforms_.data(), draws_left_);
  // −log(1 − u), since the draws are finest near zero, where a small rate's next proposal is decided.
  exponentials_ = -(-uniforms_.min(1 - 0x1p-24f)).log1p();
  stream_.fill_uniform(uniforms_.data(), draws_left_);
}

inline Sampler::Draw Sampler::next_draw() {
  if (draws_left_ == 0) draw_ahead();
  --draws_left_;
  return {uniforms_[draws_left_], exponentials_[draws_left_]};
}

// A clock proposes each user at the rate q = 1 − exp(−hazard). With hazard = exp(ceiling), q ≥ σ(ceiling). What is left
// of an exponential wait is exponential too, so a clock runs on when its hazard changes.
void Sampler::renew_hazards(std::span<const Column> units) {
  float values[kBlock] = {};
  for (Index first = 0; first < std::ssize(units); first += kBlock) {
    const Index count = std::min(kBlock, std::ssize(units) - first);
    for (Index j = 0; j < count; ++j) values[j] = -rows_.ceiling(units[first + j]);
    for (Index j = 0; j < count; j += kLanes) store(values + j, exp_minus(load(values + j)));
    for (Index j = 0; j < count; ++j) hazards_[place_of(units[first + j])] = values[j];
  }
}

// Runs every clock to the end of the sweep, and lists the units whose clocks reach zero.
void Sampler::find_due(Index users) {
  thinned_.clear();
  tiled_.clear();
  const Packet length = broadcast(static_cast<float>(users));
  for (Index first = 0; first < std::ssize(clocks_); first += kBlock) {
    float* clocks = clocks_.data() + first;
    const float* hazards = hazards_.data() + first;
    std::uint64_t due = 0;
    std::uint64_t tiled = 0;
    for (Index j = 0; j < kBlock; j += kLanes) {
      const Packet hazard = load(hazards + j);
      // A tiled unit's clock stands still.
      const Packet clock = madd(length, pand(hazard, pcmp_lt(hazard, broadcast(kTiledHazard))), load(clocks + j));
      store(clocks + j, clock);
      due |= std::uint64_t{lanes_at_least(clock, 0)} << j;
      tiled |= std::uint64_t{lanes_at_least(hazard, kTiledHazard)} << j;
    }
    const auto unit = static_cast<Column>((first << log2_parts_) + part_ * kBlock);
    for (due &= ~tiled; due; due &= due - 1) thinned_.push_back(unit + std::countr_zero(due));
    for (; tiled; tiled &= tiled - 1) tiled_.push_back(unit + std::countr_zero(tiled));
  }
}

void Sampler::sample(const HiddenStates& hidden, Index users, Index step, std::vector<Activation>& out,
                     RowMatrix& inputs) {
  const Sweep sweep{hidden, users, step, out, inputs};
  out.clear();
  find_due(users);
  for (Index first = 0; first < std::ssize(thinned_); first += kThinnedAtOnce) {
    for (Index row = 0, count = std::min(kThinnedAtOnce, std::ssize(thinned_) - first); row < count; ++row) {
      read(thinned_, first + row, row, step);
      thin(row, sweep);
    }
    decide(sweep);
  }
  for (Index first = 0; first < std::ssize(tiled_); first += kTile) {
    const Index count = std::min(kTile, std::ssize(tiled_) - first);
    for (Index row = 0; row < count; ++row) read(tiled_, first + row, row, step);
    screen_tile(count, sweep);
    decide(sweep);
  }
}

// Brings unit j of the list into a row of the tile.
EIGEN_ALWAYS_INLINE void Sampler::read(const std::vector<Column>& units, Index j, Index row, Index step) {
  if (j + kRowsAhead < std::ssize(units)) rows_.prefetch(units[j + kRowsAhead]);
  tile_units_[row] = units[j];
  tile_biases_[row] = rows_.peek(units[j], step, tile_rows_.row(row).data());
}

EIGEN_ALWAYS_INLINE void Sampler::propose(Index row, Index user, float level, const Sweep& sweep) {
  const Index j = queue_.size++;
  queue_.levels[j] = level;
  queue_.inputs[j] = tile_biases_[row] + sweep.hidden.dot(user, tile_rows_.row(row).data());
  queue_.rows[j] = static_cast<Column>(row);
  queue_.users[j] = static_cast<Column>(user);
  if (queue_.size == kQueued) decide(sweep);
}

// level < σ(z) where level·(1 + exp(−z)) < 1.
void Sampler::decide(const Sweep& sweep) {
  for (Index first = 0; first < queue_.size; first += 64) {
    const Index count = std::min<Index>(64, queue_.size - first);
    std::uint64_t on = 0;
    for (Index j = 0; j < count; j += kLanes) {
      const Packet level = load(queue_.levels + first + j);
      const Packet test = madd(level, exp_minus(load(queue_.inputs + first + j)), level);
      on |= std::uint64_t{lanes_at_least(pnegate(test), -1)} << j;
    }
    for (on &= ~std::uint64_t{0} >> (64 - count); on; on &= on - 1) {
      const Column row = queue_.rows[first + std::countr_zero(on)];
      const Column user = queue_.users[first + std::countr_zero(on)];
      add_scaled(1, tile_rows_.row(row).data(), sweep.inputs.row(user).data(), rows_.width());
      sweep.out.push_back({tile_units_[row], user});
    }
  }
  queue_.size = 0;
}

// At the end of the sweep, a clock over its hazard is the number of users since it reached zero.
inline void Sampler::thin(Index row, const Sweep& sweep) {
  const Index place = place_of(tile_units_[row]);
  const float hazard = hazards_[place];
  const float per_hazard = 1 / hazard;
  float rate = 1.0f / 120;  // 1 − exp(−hazard)
  for (const float term : {1.0f / 24, 1.0f / 6, 0.5f, 1.0f}) rate = term - hazard * rate;
  rate *= hazard;
  const auto last = static_cast<float>(sweep.users - 1);
  Index left = std::min(static_cast<Index>(std::min(last, clocks_[place] * per_hazard)), sweep.users - 1);
  for (;;) {  // `left` users come after the one that is proposed.
    const auto [uniform, exponential] = next_draw();
    propose(row, sweep.users - 1 - left, uniform * rate, sweep);
    const float gap = exponential * per_hazard;
    if (!(gap < static_cast<float>(left))) {
      clocks_[place] = static_cast<float>(left) * hazard - exponential;
      return;
    }
    left -= 1 + static_cast<Index>(gap);
  }
}

// Rounds each row towards zero, in steps of its scale, so that any sum of its weights fits 16 bits. One addition of
// words then serves two units.
void Sampler::round_tile(Index count, float* scales) {
  const Index width = rows_.width();
  for (Index row = 0; row < kTile; ++row) {
    Packet size = broadcast(1e-6f);
    along(width, [&](Index k) { size = add(size, pabs(load(&tile_rows_(row, k)))); });
    scales[row] = sum(size) / 32000;
  }
  for (Index row = 0; row < std::min(count, kWords); ++row) {
    const Packet low = broadcast(1 / scales[row]);
    const Packet high = broadcast(1 / scales[kWords + row]);
    for (Index k = 0; k < width; k += kLanes) {
      const Integers lows = pcast<Packet, Integers>(mul(low, load(&tile_rows_(row, k))));
      const Integers highs = pcast<Packet, Integers>(mul(high, load(&tile_rows_(kWords + row, k))));
      store(&rounded_rows_(row, k), preinterpret<Packet>(padd(lows, plogical_shift_left<16>(highs))));
    }
  }
  for (Index row = 0; row < std::min(count, kWords); row += kLanes) {
    for (Index k = 0; k < width; k += kLanes)
      transpose_block(&rounded_rows_(row, k), width, &rounded_columns_(k, row), kWords);
  }
}

// With the weights transposed, a user's inputs are the sum of one row for each hidden unit that is on. Read as an
// integer, a float u is at most 2²³·(127 + log₂ u). So a level below σ(z) < exp(z) reads as less than 2²³·(127 + z·log₂
// e).
void Sampler::screen_tile(Index count, const Sweep& sweep) {
  constexpr int kPackets = kWords / kLanes;
  constexpr float kBitsPerNat = 0x1p23f * 1.44269504f;
  constexpr float kBitsOfOne = 0x1p23f * 127.001f;  // With slack for rounding.
  float slopes[kTile];
  float offsets[kTile];
  round_tile(count, slopes);
  for (Index row = 0; row < kTile; ++row) {
    slopes[row] *= kBitsPerNat;
    offsets[row] = kBitsOfOne + kBitsPerNat * tile_biases_[row];
  }

  const float* columns = rounded_columns_.data();
  for (Index user = 0; user < sweep.users; ++user) {
    const auto on = sweep.hidden.on(user);
    Integers sums[kPackets];
    for (auto& words : sums) words = pset1<Integers>(0);
    for (std::size_t j = 0; j < on.size(); j += HiddenStates::kRun) {
      for (int p = 0; p < kPackets; ++p) {
        const auto words = [&](int i) {
          return preinterpret<Integers>(load(columns + on[j + i] * kWords + p * kLanes));
        };
        sums[p] = padd(sums[p], padd(padd(words(0), words(1)), padd(words(2), words(3))));
      }
    }
    float levels[kTile];
    stream_.fill_uniform(levels, kTile);
    // Each weight lost under one step, and a word's low half moves its high half by under one more.
    const Packet lost = broadcast(static_cast<float>(on.size() + 1));
    std::uint64_t proposed = 0;
    const auto screen = [&](Index row, Integers in_high_half) {
      const Packet steps = madd(pcast<Integers, Packet>(in_high_half), broadcast(0x1p-16f), lost);
      const Packet bound = madd(steps, load(slopes + row), load(offsets + row));
      const Packet level = pcast<Integers, Packet>(preinterpret<Integers>(load(levels + row)));
      proposed |= std::uint64_t{lanes_at_least(psub(bound, level), 0)} << row;
    };
    for (int p = 0; p < kPackets; ++p) {
      screen(p * kLanes, plogical_shift_left<16>(sums[p]));
      screen(kWords + p * kLanes, sums[p]);
    }
    for (proposed &= ~std::uint64_t{0} >> (kTile - count); proposed; proposed &= proposed - 1)
      propose(std::countr_zero(proposed), user, levels[std::countr_zero(proposed)], sweep);
  }
}

}  // namespace kithrec::rbm
