#include "rbm/sampler.hpp"

#include <limits>

namespace kithrec::rbm {
namespace {

using namespace simd;

constexpr std::int32_t kNever = std::numeric_limits<std::int32_t>::max();
constexpr std::size_t kPrefetchDistance = 4;

// Above this ceiling, a rate of 8%, the proposals would cost more than the whole batch does. NaN counts as above.
bool is_tiled(float ceiling) { return !(ceiling < -2.5f); }

}  // namespace

void HiddenStates::draw(Index user, const float* probabilities, RandomStream& stream) {
  float* state = rows_.row(user).data();
  rbm::draw(probabilities, state, rows_.cols(), stream);
  Column* on = on_.data() + user * rows_.cols();
  Column count = 0;
  for (Column k = 0; k < rows_.cols(); ++k) {
    on[count] = k;
    count += static_cast<Column>(state[k]);
  }
  counts_[user] = count;
}

Sampler::Sampler(const LazyRows& rows, Index part, int log2_parts, Index most_users, RandomStream stream)
    : rows_(rows),
      part_(part),
      log2_parts_(log2_parts),
      slots_(most_users),
      stream_(stream),
      due_sweep_(ceil_div(rows.size(), kBlock << log2_parts) * kBlock, kNever),
      due_slot_(due_sweep_.size()),
      tile_rows_(RowMatrix::Zero(kTile, rows.width())),
      tile_columns_(rows.width(), kTile) {
  for (Index first = part * kBlock; first < rows.size(); first += kBlock << log2_parts) {
    for (Index unit = first; unit < std::min(first + kBlock, rows.size()); ++unit)
      units_.push_back(static_cast<Column>(unit));
  }
  reschedule(units_);
}

inline float Sampler::exponential() {
  if (exponentials_left_ == 0) {
    exponentials_left_ = exponentials_.size();
    stream_.fill_uniform(exponentials_.data(), exponentials_left_);
    // −log(1 − u), since the draws are finest near zero, where a small rate's next proposal is decided.
    exponentials_ = -(-exponentials_.min(1 - 0x1p-24f)).log1p();
  }
  return exponentials_[--exponentials_left_];
}

// At the rate q = 1 − exp(−hazard), ⌊exponential / hazard⌋ slots pass before a proposal. With hazard = exp(ceiling),
// q ≥ σ(ceiling).
void Sampler::find_hazards(std::span<const Column> units) {
  hazards_.resize(ceil_div(std::ssize(units), kLanes) * kLanes);
  for (std::size_t j = 0; j < units.size(); ++j) hazards_[j] = -rows_.ceiling(units[j]);
  for (std::size_t j = 0; j < hazards_.size(); j += kLanes) store(&hazards_[j], exp_minus(load(&hazards_[j])));
}

// `gap` counts slots from the start of the next sweep.
inline void Sampler::schedule(Column unit, float gap) {
  const Index slot = static_cast<Index>(gap < 0x1p62f ? gap : 0x1p62f);
  const Index sweeps = slot / slots_;
  due_sweep_[place_of(unit)] = static_cast<std::int32_t>(std::min<Index>(next_sweep_ + sweeps, kNever));
  due_slot_[place_of(unit)] = static_cast<std::int32_t>(slot - sweeps * slots_);
}

void Sampler::reschedule(std::span<const Column> units) {
  find_hazards(units);
  for (std::size_t j = 0; j < units.size(); ++j) {
    schedule(units[j], is_tiled(rows_.ceiling(units[j])) ? 0 : exponential() / hazards_[j]);
  }
}

void Sampler::sample(const HiddenStates& hidden, Index users, Index step, std::vector<Activation>& out,
                     RowMatrix& inputs) {
  const std::int32_t sweep = next_sweep_++;
  out.clear();
  thinned_.clear();
  tiled_.clear();
  for (Index first = 0; first < std::ssize(due_sweep_); first += kBlock) {
    std::int32_t due[kBlock + 1], count = 0;
    for (std::int32_t j = 0; j < kBlock; ++j) count += due_sweep_[first + j] <= sweep;
    if (count == 0) continue;
    count = 0;
    for (std::int32_t j = 0; j < kBlock; ++j) {
      due[count] = j;
      count += due_sweep_[first + j] <= sweep;
    }
    for (std::int32_t j = 0; j < count; ++j) {
      const auto unit = static_cast<Column>((first << log2_parts_) + part_ * kBlock + due[j]);
      (is_tiled(rows_.ceiling(unit)) ? tiled_ : thinned_).push_back(unit);
    }
  }

  const Sweep now{hidden, users, step, out, inputs};
  find_hazards(thinned_);
  for (std::size_t j = 0; j < thinned_.size(); ++j) {
    if (j + kPrefetchDistance < thinned_.size()) rows_.prefetch(thinned_[j + kPrefetchDistance]);
    thin(thinned_[j], hazards_[j], now);
  }
  for (Index j = 0; j < std::ssize(tiled_); j += kTile)
    sample_tile(&tiled_[j], std::min(kTile, std::ssize(tiled_) - j), now);
}

inline void Sampler::thin(Column unit, float hazard, const Sweep& sweep) {
  const Index width = rows_.width();
  float* weights = tile_rows_.data();
  const float bias = rows_.peek(unit, sweep.step, weights);
  const float rate =
      hazard *
      (1 - hazard * (0.5f - hazard * (1.0f / 6 - hazard * (1.0f / 24 - hazard * (1.0f / 120)))));  // 1 − exp(−hazard)
  for (Index slot = due_slot_[place_of(unit)];;) {
    const float gap = exponential() / hazard;
    const float level = stream_.uniform() * rate;
    if (slot < sweep.users) {
      const float input = bias + dot(weights, sweep.hidden.row(slot), width);
      if (level * (1 + Eigen::internal::pfirst(exp_minus(broadcast(input)))) < 1) {
        add_scaled(1, weights, sweep.inputs.row(slot).data(), width);
        sweep.out.push_back({unit, static_cast<Column>(slot)});
      }
    }
    const auto left = static_cast<float>(slots_ - 1 - slot);
    if (!(gap < left)) return schedule(unit, gap - left);
    slot += 1 + static_cast<Index>(gap);
  }
}

// With the tile's weights transposed, a user's inputs are the sum of one row for each hidden unit that is on.
void Sampler::sample_tile(const Column* units, Index count, const Sweep& sweep) {
  constexpr int kPackets = kTile / kLanes;
  float biases[kTile] = {};
  for (Index j = 0; j < count; ++j) {
    if (j + 2 < count) rows_.prefetch(units[j + 2]);
    biases[j] = rows_.peek(units[j], sweep.step, tile_rows_.row(j).data());
  }
  for (Index j = 0; j < kTile; j += kLanes) {
    for (Index k = 0; k < rows_.width(); k += kLanes)
      transpose_block(&tile_rows_(j, k), rows_.width(), &tile_columns_(k, j), kTile);
  }

  for (Column user = 0; user < sweep.users; ++user) {
    Packet inputs[kPackets];
    for (int p = 0; p < kPackets; ++p) inputs[p] = load(biases + p * kLanes);
    for (const Column *k = sweep.hidden.on_begin(user), *end = sweep.hidden.on_end(user); k != end; ++k) {
      for (int p = 0; p < kPackets; ++p)
        inputs[p] = add(inputs[p], load(tile_columns_.data() + *k * kTile + p * kLanes));
    }
    // u < σ(z) where u·(1 + exp(−z)) < 1.
    float tests[kTile];
    stream_.fill_uniform(tests, kTile);
    Packet lowest = broadcast(1);
    for (int p = 0; p < kPackets; ++p) {
      const Packet u = load(tests + p * kLanes);
      const Packet test = madd(u, exp_minus(inputs[p]), u);
      store(tests + p * kLanes, test);
      lowest = min(lowest, test);
    }
    if (!any_below(lowest, 1)) continue;
    for (Index j = 0; j < count; ++j) {
      if (!(tests[j] < 1)) continue;
      add_scaled(1, tile_rows_.row(j).data(), sweep.inputs.row(user).data(), rows_.width());
      sweep.out.push_back({units[j], user});
    }
  }
}

}  // namespace kithrec::rbm
