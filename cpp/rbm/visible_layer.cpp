#include "rbm/visible_layer.hpp"

#include <bit>

namespace kithrec::rbm {
namespace {

constexpr Index kPrefetchDistance = 4;

// Each part has a sum for every user of a batch, so a part must have enough units to be worth it.
int log2_parts_for(Index units) {
  constexpr Index kLeastUnits = 2048;
  constexpr Index kMostLog2 = 2;
  return static_cast<int>(
      std::min<Index>(std::bit_width(static_cast<std::uint64_t>(units / (2 * kLeastUnits))), kMostLog2));
}

}  // namespace

// Each thread goes back and forth over its own parts, so it starts with the one that is still in its cache.
template <class Body>
void VisibleLayer::each_part(Body&& body) {
  turn_ ^= parts_.size() - std::bit_ceil(static_cast<std::size_t>(team_.threads));
  parallel_for(team_, std::ssize(parts_), 1, [&](Index part, Index, int) { body(*parts_[part ^ turn_]); });
}

VisibleLayer::VisibleLayer(const Weights& weights, const Schedule& schedule, Index most_users, std::uint64_t seed,
                           Index step, const Team& team)
    : rows_(weights, schedule),
      log2_parts_(log2_parts_for(rows_.size())),
      team_{std::min(team.threads, 1 << log2_parts_), team.poll, true},
      heads_(rows_.size(), -1),
      parts_(std::size_t{1} << log2_parts_) {
  if (step == 0) {
    parallel_for(team_, rows_.size(), 1024, [&](Index begin, Index end, int) {
      for (Index unit = begin; unit < end; ++unit) rows_.renew_ceiling(unit);
    });
  }
  parallel_for(team_, std::ssize(parts_), 1, [&](Index part, Index, int) {
    const RandomStream stream{seed, static_cast<std::uint64_t>(step), static_cast<std::uint64_t>(part)};
    parts_[part].reset(new Part{Sampler(rows_, part, log2_parts_, stream),
                                GradientTerms(heads_.data()),
                                {},
                                RowMatrix(most_users, rows_.width()),
                                Eigen::VectorXf(rows_.width())});
  });
}

void VisibleLayer::clamp(const Csr& data, std::span<const Column> users, Index step, ConstMatrix terms) {
  Index pairs = 0;
  for (const Column user : users) pairs += std::ssize(data.row(user));
  each_part([&](Part& part) {
    part.active.resize(pairs);
    Index count = 0;
    for (Column user = 0; user < std::ssize(users); ++user) {
      for (const Column unit : data.row(users[user])) {
        part.active[count] = {unit, user};
        count += part.sampler.has(unit);
      }
    }
    part.active.resize(count);
    part.inputs.setZero();
    for (Index j = 0; j < count; ++j) {
      if (j + kPrefetchDistance < count) prefetch(part, part.active[j + kPrefetchDistance].unit);
      const auto [unit, user] = part.active[j];
      rows_.add_to(unit, step, part.inputs.row(user).data());
      part.terms.add(unit, terms.row(user), 1);
    }
  });
}

void VisibleLayer::sample(const HiddenStates& hidden, Index users, Index step, ConstMatrix terms) {
  each_part([&](Part& part) {
    part.inputs.setZero();
    part.sampler.sample(hidden, users, step, part.active, part.inputs);
    if (terms.rows == 0) return;
    for (const auto [unit, user] : part.active) part.terms.add(unit, terms.row(user), -1);
  });
}

void VisibleLayer::add_input(Index user, float scale, float* out) const {
  for (const auto& part : parts_) add_scaled(scale, part->inputs.row(user).data(), out, rows_.width());
}

void VisibleLayer::update(Index step, float scale) {
  each_part([&](Part& part) {
    const auto touched = part.terms.touched();
    for (Index j = 0, count = std::ssize(touched); j < count; ++j) {
      if (j + kPrefetchDistance < count) prefetch(part, touched[j + kPrefetchDistance]);
      part.terms.apply(touched[j], rows_, step, scale, part.scratch.data());
    }
    part.sampler.renew_hazards(touched);
    part.terms.clear();
    if (rows_.ceilings_last()) return;
    for (const Column unit : part.sampler.units()) {
      rows_.catch_up(unit, step + 1);
      rows_.renew_ceiling(unit);
    }
    part.sampler.renew_hazards(part.sampler.units());
  });
}

}  // namespace kithrec::rbm
