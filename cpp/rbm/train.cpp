#include "rbm/train.hpp"

#include "core/eigen_views.hpp"
#include "rbm/visible_layer.hpp"

namespace kithrec::rbm {
namespace {

constexpr Index kUsersPerTask = 13;

Index largest_batch(const Epoch& epoch) { return std::min(epoch.batch_size, std::ssize(epoch.users)); }

// Calls step(users) for each batch. An interrupt may come between two, or inside one.
template <class Step>
void each_batch(const Epoch& epoch, const Team& team, Step&& step) {
  const Index users = std::ssize(epoch.users);
  const Index batches = ceil_div(users, epoch.batch_size);
  parallel_for(Team{1, team.poll}, batches, 1, [&](Index batch, Index, int) {
    const Index begin = batch * users / batches;
    step(epoch.users.subspan(begin, (batch + 1) * users / batches - begin));
    ++*epoch.step;
  });
}

// Calls body(user, stream) for each user of a batch. `phase` tells apart the calls of one step.
template <class Body>
void each_user(const Epoch& epoch, const Team& team, Index users, int phase, Body&& body) {
  parallel_for(team, users, kUsersPerTask, [&](Index begin, Index end, int) {
    const auto key = [](Index part) { return static_cast<std::uint64_t>(part); };
    RandomStream stream{epoch.seed, key(*epoch.step), key(phase), key(begin)};
    for (Index user = begin; user < end; ++user) body(user, stream);
  });
}

// A sum over a batch's users. Each task of `each_user` adds up its own, so that few rows pass between cores.
class BatchSum {
 public:
  BatchSum(Index most_users, Index width) : by_task_(RowMatrix::Zero(ceil_div(most_users, kUsersPerTask), width)) {}

  void add(Index user, float scale, const float* row) {
    add_scaled(scale, row, by_task_.row(user / kUsersPerTask).data(), by_task_.cols());
  }

  // Returns the mean, and starts again.
  Eigen::RowVectorXf take_mean(Index users) {
    Eigen::RowVectorXf total = Eigen::RowVectorXf::Zero(by_task_.cols());
    for (const auto row : by_task_.rowwise()) total += row;
    by_task_.setZero();
    return total / static_cast<float>(users);
  }

 private:
  RowMatrix by_task_;
};

void update_bias(const Middle& middle, const Schedule& schedule, const Eigen::RowVectorXf& gradient) {
  auto bias = as_eigen(middle.bias);
  bias.row(1) = schedule.momentum * bias.row(1) + schedule.rate * gradient;
  bias.row(0) += bias.row(1);
}

ConstMatrix view(const RowMatrix& matrix) { return {matrix.data(), matrix.rows(), matrix.cols(), matrix.cols()}; }

// The gradient of the weights is Σ_u (x_u · positive_uᵀ + x'_u · negative_uᵀ) / users, where x' ends the chain.
class ContrastiveDivergence {
 public:
  ContrastiveDivergence(const Weights& visible, float input_scale, const Middle& middle, const std::optional<Top>& top,
                        const Epoch& epoch, const Team& team)
      : input_scale_(input_scale),
        middle_(middle),
        top_(top),
        epoch_(epoch),
        width_(visible.width()),
        visible_(visible, epoch.schedule, largest_batch(epoch), epoch.seed, *epoch.step, team),
        user_team_(top ? team : visible_.team()),
        states_(largest_batch(epoch), width_),
        means_(largest_batch(epoch), width_),
        positive_(means_.rows(), width_),
        negative_(means_.rows(), width_),
        sum_(means_.rows(), width_) {
    if (top) {
      top_layer_.emplace(top->weights, epoch.schedule, top->units);
      fields_.resize(means_.rows());
    }
  }

  void step(const Csr& data, std::span<const Column> batch) {
    const Index users = std::ssize(batch);
    const Index now = *epoch_.step;
    if (top_) top_layer_->begin(batch, now);
    visible_.clamp(data, batch, now, view(positive_));
    each_user(epoch_, user_team_, users, 0, [&](Index user, RandomStream& stream) { infer(user, stream); });

    slopes_ = sum_.take_mean(users);
    for (float& slope : slopes_) slope = middle_.sparsity.slope(slope, users, users);
    if (top_) top_layer_->find_slopes(top_->sparsity);

    for (int sweep = 1; sweep <= epoch_.gibbs_steps; ++sweep) {
      const bool last = sweep == epoch_.gibbs_steps;
      visible_.sample(states_, users, now, last ? view(negative_) : ConstMatrix{});
      each_user(epoch_, user_team_, users, sweep, [&](Index user, RandomStream& stream) {
        if (last) count_data(user);
        go_up(user, last, stream);
      });
    }

    visible_.update(now, 1 / static_cast<float>(users));
    if (top_) top_layer_->update(now, 1 / static_cast<float>(users), user_team_);
    update_bias(middle_, epoch_.schedule, sum_.take_mean(users));
  }

 private:
  void input_from_below(Index user, float* out) const {
    std::copy_n(middle_.bias.row(0), width_, out);
    visible_.add_input(user, input_scale_, out);
  }

  // The hidden units' means given the data, from which the chain starts.
  void infer(Index user, RandomStream& stream) {
    float* means = means_.row(user).data();
    input_from_below(user, means);
    if (top_) {
      const auto top = top_layer_->of(user);
      MeanField& field = fields_[user];
      std::ranges::generate(field.start(top.size()), [&] { return stream.uniform(); });
      field.run(top, means, middle_.factors, top_->mean_field_rounds);
      std::copy_n(field.middle(), width_, means);
      std::copy_n(field.top(), top.size(), top.means);
    } else {
      sigmoid(means, means, middle_.factors, width_);
    }
    sum_.add(user, 1, means);
    states_.draw(user, means, stream);
  }

  // The data's statistics, and the sparsity penalties (Eq. 11 and 14), which reach the weights through the same inputs.
  void count_data(Index user) {
    const auto means = means_.row(user).array();
    if (!top_) {
      positive_.row(user) = means + slopes_.array() * means * (1 - means);
      return;
    }
    const auto top = top_layer_->of(user);
    positive_.row(user) = means;
    top.clear_gradient();
    for (Index j = 0; j < top.size(); ++j) top.count(j, top.means[j], means_.row(user).data());
    if (middle_.sparsity.penalty == 0 && top_->sparsity.penalty == 0) return;
    negative_.row(user) = slopes_;  // As scratch.
    fields_[user].back_propagate(top, negative_.row(user).data(), top.slopes, positive_.row(user).data(),
                                 top.by_weights, top.by_biases);
  }

  // The visible units have been sampled. Samples the top units too, and finds the middle's probabilities from both.
  void go_up(Index user, bool last, RandomStream& stream) {
    float* middle = negative_.row(user).data();
    input_from_below(user, middle);
    if (top_) {
      const auto top = top_layer_->of(user);
      top.draw(states_.row(user), stream);
      top.add_input(1, middle);
    }
    sigmoid(middle, middle, middle_.factors, width_);
    if (!last) return states_.draw(user, middle, stream);
    if (top_) {
      const auto top = top_layer_->of(user);
      for (Index j = 0; j < top.size(); ++j) {
        if (top.states[j] != 0) top.count(j, -1, middle);
      }
    }
    negative_.row(user) *= -1;
    sum_.add(user, 1, positive_.row(user).data());
    sum_.add(user, 1, middle);
  }

  const float input_scale_;
  const Middle& middle_;
  const std::optional<Top>& top_;
  const Epoch& epoch_;
  const Index width_;
  VisibleLayer visible_;
  const Team user_team_;
  std::optional<TopLayer> top_layer_;
  std::vector<MeanField> fields_;
  HiddenStates states_;
  RowMatrix means_;
  RowMatrix positive_;
  RowMatrix negative_;
  BatchSum sum_;  // Of the means, and then of the bias's gradient.
  Eigen::RowVectorXf slopes_;
};

}  // namespace

void train(const Csr& data, const Weights& visible, float input_scale, const Middle& middle,
           const std::optional<Top>& top, const Epoch& epoch, const Team& team) {
  ContrastiveDivergence trainer(visible, input_scale, middle, top, epoch, team);
  each_batch(epoch, team, [&](std::span<const Column> batch) { trainer.step(data, batch); });
}

void pretrain_top(ConstMatrix activations, const Middle& middle, const Top& top, const Epoch& epoch, const Team& team) {
  const Index width = activations.cols;
  TopLayer layer(top.weights, epoch.schedule, top.units);
  RowMatrix inputs(largest_batch(epoch), width);
  RowMatrix states(largest_batch(epoch), width);
  BatchSum by_bias(largest_batch(epoch), width);
  each_batch(epoch, team, [&](std::span<const Column> batch) {
    const Index users = std::ssize(batch);
    layer.begin(batch, *epoch.step);
    each_user(epoch, team, users, 0, [&](Index user, RandomStream&) {
      const auto own = layer.of(user);
      for (Index j = 0; j < own.size(); ++j) own.means[j] = own.probability(j, activations.row(batch[user]));
    });
    layer.find_slopes(top.sparsity);
    each_user(epoch, team, users, 1, [&](Index user, RandomStream& stream) {
      const auto own = layer.of(user);
      const float* observed = activations.row(batch[user]);
      const float* below = observed;
      float* input = inputs.row(user).data();
      float* state = states.row(user).data();
      for (int sweep = 0; sweep < epoch.gibbs_steps; ++sweep, below = state) {
        own.draw(below, stream);
        std::copy_n(middle.bias.row(0), width, input);
        own.add_input(2, input);
        sigmoid(input, input, middle.factors, width);
        draw(input, state, width, stream);
      }
      own.clear_gradient();
      for (Index j = 0; j < own.size(); ++j) {
        own.count(j, own.means[j] * (1 + own.slopes[j] * (1 - own.means[j])), observed);
        own.count(j, -own.probability(j, state), state);
      }
      by_bias.add(user, 1, observed);
      by_bias.add(user, -1, state);
    });
    layer.update(*epoch.step, 1 / static_cast<float>(users), team);
    update_bias(middle, epoch.schedule, by_bias.take_mean(users));
  });
}

void read_out(const Weights& weights, const Schedule& schedule, Index step, Matrix out, float* biases,
              const Team& team) {
  const LazyRows rows(weights, schedule);
  parallel_for(team, rows.size(), 1024, [&](Index begin, Index end, int) {
    for (Index unit = begin; unit < end; ++unit) biases[unit] = rows.peek(unit, step, out.row(unit));
  });
}

}  // namespace kithrec::rbm
