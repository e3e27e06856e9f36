#include "blend/signals.hpp"

#include <pybind11/stl.h>

#include <numeric>

#include "bindings/sparse_rows.hpp"
#include "blend/halves.hpp"
#include "blend/reasons.hpp"

namespace kithrec::bindings {
namespace {

using blend::Scratch;
using blend::Signal;
using blend::User;

// The fields of the structs in cpp/blend, in order.
using ScaledTuple = std::tuple<py::array, py::array>;
using WeightingFields = std::tuple<int, float, int, int>;
using SignalFields = std::tuple<int, WeightingFields, Index, Index, std::optional<py::tuple>, bool, float, Column>;
using CountingFields = std::tuple<std::tuple<double, double, float>, py::array, bool>;
using EventsTuple = std::tuple<py::array, py::array, OptionalArray, OptionalArray, OptionalArray, OptionalArray>;
using BatchTuple =
    std::tuple<py::tuple, std::optional<EventsTuple>, std::optional<py::tuple>, OptionalArray, py::array, py::array>;
using MixtureTuple = std::tuple<py::array, py::array, py::array>;

const Index* row_starts(const py::array& indptr, const char* name, Index rows, Index size) {
  const Index* starts = vector<const Index>(indptr, name, rows + 1);
  require(starts[0] == 0 && starts[rows] == size && std::is_sorted(starts, starts + rows + 1), name,
          "have row pointers that rise from zero to the number of entries");
  return starts;
}

blend::Weighting weighting(const WeightingFields& given) {
  const auto& [by, half_life, kind, span] = given;
  require(by >= 0 && by <= blend::Weighting::kOverlap && kind >= blend::kAnyKind, "a weighting", "be of a known sort");
  require(half_life >= 1e-9f && half_life <= 1e6f && span >= 1, "a weighting", "have a half-life and places");
  return {static_cast<blend::Weighting::By>(by), half_life, kind, span};
}

template <class T>
const T* optional_vector(const OptionalArray& array, const char* name, Index size) {
  return array ? vector<const T>(*array, name, size) : nullptr;
}

// The checked signals of one model. It keeps their arrays alive, and pickles as them.
class Signals {
 public:
  Signals(const std::vector<SignalFields>& signals, const std::vector<ScaledTuple>& blocks,
          const std::vector<std::vector<ScaledTuple>>& steps, const py::array& item_values, float item_scale,
          Index factors, Index most_new, const CountingFields& counting)
      : arguments(py::make_tuple(signals, blocks, steps, item_values, item_scale, factors, most_new, counting)) {
    const auto& [clock, audiences, has_kinds] = counting;
    const auto values = matrix<const float>(item_values, "item_values");
    require(factors >= 0 && factors <= 1 << 14 && most_new >= 0, "factors and most_new", "be counts");
    require(values.rows <= kMostColumns && std::get<2>(clock) >= 0, "item_values and clock", "be within the limits");
    const auto scaled = [&](const std::vector<ScaledTuple>& given) {
      std::vector<blend::ScaledRows> rows;
      for (const auto& [vectors, scales] : given) {
        rows.push_back({matrix<const float>(vectors, "vectors", values.rows, factors),
                        vector<const float>(scales, "scales", values.rows)});
      }
      return rows;
    };
    set = {values.rows,
           factors,
           {{std::get<0>(clock), std::get<1>(clock), std::get<2>(clock)},
            vector<const float>(audiences, "audiences", values.rows),
            has_kinds},
           most_new,
           scaled(blocks),
           values,
           item_scale,
           {}};
    for (const auto& sum : steps) set.steps.push_back(scaled(sum));
    for (const auto& [shape, by, step, block, related, is_squared, scale, reason] : signals) {
      require(shape >= 0 && shape <= Signal::kSteps && reason >= 0, "a signal", "have a known shape and a reason");
      const bool has_block = step >= 0 && step < std::ssize(steps) && block >= 0 && block < std::ssize(blocks);
      require(shape <= Signal::kProduct || has_block, "a signal of vectors", "name its steps and its block");
      set.add({static_cast<Signal::Shape>(shape), 0, step, block,
               related ? csr(*related, "related", set.items, set.items) : Csr{}, is_squared, scale, reason},
              weighting(by));
    }
    require(set.n_item_signals == values.cols, "item_values", "have a column for each of the items' own signals");
  }

  blend::Batch batch(const BatchTuple& given) const {
    const auto& [history, events, cart, in_session, vectors, profiles] = given;
    const Csr pairs = csr(history, "history", kAnySize, set.items);
    blend::Batch view{};
    view.history = pairs;
    if (cart) view.cart = csr(*cart, "cart", pairs.rows, set.items);
    view.in_session = optional_vector<bool>(in_session, "in_session", pairs.rows);
    view.vectors = matrix<const float>(vectors, "vectors", pairs.rows, set.factors);
    view.profiles = matrix<const float>(profiles, "profiles", pairs.rows);
    require(view.profiles.cols == 0 || view.profiles.cols == set.factors, "profiles", "be as wide as the vectors");
    if (events) {
      const auto& [indptr, items, values, times, kinds, baskets] = *events;
      const Index size = items.size();
      view.events = {row_starts(indptr, "events", pairs.rows, size), indices(items, "events", set.items),
                     optional_vector<float>(values, "events", size), pairs.rows, set.items};
      view.times = optional_vector<double>(times, "times", size);
      view.kinds = optional_vector<std::uint8_t>(kinds, "kinds", size);
      view.baskets = optional_vector<std::int64_t>(baskets, "baskets", size);
    }
    return view;
  }

  blend::Mixture mixture(const MixtureTuple& given) const {
    const auto& [weights, low, high] = given;
    return {vector<const float>(weights, "weights", blend::Mixture::kPurposes * n_weights() * blend::kContexts),
            vector<const float>(low, "low", blend::kContexts), vector<const float>(high, "high", blend::kContexts)};
  }

  py::array_t<float> contexts(const BatchTuple& users, int threads) const {
    const blend::Batch view = batch(users);
    py::array_t<float> found({view.history.rows, Index{blend::kContexts}});
    float* out = found.mutable_data();
    const blend::Counting counting{set.counting.clock, set.counting.audiences, set.counting.has_kinds};
    run(threads, [&](const Team& team) {
      blend::for_each_user(set, view.history.rows, grain(view), team, [&](Index r, Scratch& scratch) {
        std::ranges::copy(blend::History(counting, view, r, scratch.slots).context, out + r * blend::kContexts);
      });
    });
    return found;
  }

  py::tuple queries(const BatchTuple& users, const MixtureTuple& weights, const py::array& in_bias, int threads) const {
    const blend::Batch view = batch(users);
    const blend::Mixture mixed = mixture(weights);
    const float* biased = vector<const float>(in_bias, "in_bias", set.size());
    py::array_t<bool> has_nothing(view.history.rows);
    bool* marks = has_nothing.mutable_data();
    const auto [vectors, sparse] =
        each_query(view.history.rows, grain(view), threads, [&](Index r, float* out, Scratch& scratch) {
          std::vector<float> by_class(n_weights());
          User user(set, view, r, scratch);
          user.multiply(scratch);
          user.weigh(mixed, by_class.data());
          user.query(by_class.data(), biased, out, scratch);
          marks[r] = user.has_nothing;
        });
    return py::make_tuple(vectors, has_nothing, sparse);
  }

  // For one user and one item: each signal's weight, its value, and its term for each like.
  py::tuple explain(const BatchTuple& users, const MixtureTuple& weights, Index row, Column item) const {
    const blend::Batch view = batch(users);
    const blend::Mixture mixed = mixture(weights);
    require(row >= 0 && row < view.history.rows && item >= 0 && item < set.items, "row and item", "lie within bounds");
    py::tuple found;
    Scratch::with(set.items, [&](Scratch& scratch) {
      User user(set, view, row, scratch);
      std::vector<float> by_class(n_weights());
      std::vector<Column> signals(set.size());
      std::iota(signals.begin(), signals.end(), 0);
      std::vector<float> floats(2 * set.size());
      py::array_t<float> terms({set.size(), std::ssize(user.likes)});
      user.multiply(scratch);
      user.weigh(mixed, by_class.data());
      user.values({&item, 1}, signals, {floats.data(), 2, set.size(), set.size()}, scratch);
      const py::array_t<float> values(set.size(), floats.data() + set.size());
      blend::Terms of_item(set, user, {&item, 1}, scratch);
      for (Index s = 0; s < set.size(); ++s)
        of_item.of_signal(set.signals[s], terms.mutable_data() + s * std::ssize(user.likes));
      const Index like = std::ranges::find(user.likes, item) - user.likes.begin();
      const Index items = like < std::ssize(user.likes) ? user.class_of(like) : blend::Mixture::kNew;
      found = py::make_tuple(py::array_t<float>(set.size(), by_class.data() + items * set.size()), values, terms);
    });
    return found;
  }

  py::tuple reasons(const BatchTuple& users, const MixtureTuple& weights, const py::array& indptr,
                    const py::array& items, const OptionalArray& friend_shares, const py::array& usual_item,
                    const py::array& standings, Column of_strangers,
                    const std::vector<std::tuple<Index, py::array>>& nearness, int threads) const {
    const blend::Batch view = batch(users);
    const blend::Mixture mixed = mixture(weights);
    const Column* listed = indices(items, "items", set.items);
    const Index* starts = row_starts(indptr, "indptr", view.history.rows, items.size());
    const float* of_friends = optional_vector<float>(friend_shares, "friend_shares", items.size());
    blend::ReasonRules rules{blend::kFixedReasons,
                             vector<const float>(usual_item, "usual_item", set.width()),
                             vector<const Column>(standings, "standings", set.items),
                             of_strangers,
                             {}};
    for (const Signal& signal : set.signals) rules.count = std::max(rules.count, Index{signal.reason} + 1);
    require(rules.count <= 1024, "the reasons", "be few");
    for (const auto& [steps, least] : nearness) {
      require(steps >= 0 && steps < std::ssize(set.steps), "nearness", "name its steps");
      rules.nearness.push_back({steps, vector<const float>(least, "nearness", set.items)});
    }
    py::array_t<Column> codes(items.size()), causes(items.size());
    Column* const out[] = {codes.mutable_data(), causes.mutable_data()};
    run(threads, [&](const Team& team) {
      blend::for_each_user(set, view.history.rows, grain(view), team, [&](Index r, Scratch& scratch) {
        const Index first = starts[r];
        if (first == starts[r + 1]) return;
        blend::find_reasons(set, mixed, rules, User(set, view, r, scratch), {listed + first, listed + starts[r + 1]},
                            of_friends ? of_friends + first : nullptr, out[0] + first, out[1] + first, scratch);
      });
    });
    return py::make_tuple(codes, causes);
  }

  // Calls fill(row, vector, scratch), which leaves the query's sparse row in scratch.entries.
  template <class Fill>
  std::pair<py::array, py::tuple> each_query(Index rows, Index grain, int threads, Fill&& fill) const {
    py::array_t<float> vectors({rows, set.width()});
    float* out = vectors.mutable_data();
    return {vectors, run_for_rows(threads, [&](const Team& team) {
              neighbours::RowBlocks sparse(rows, grain);
              blend::for_each_user(set, rows, grain, team, [&](Index r, Scratch& scratch) {
                fill(r, out + r * set.width(), scratch);
                sparse.append(r, scratch.entries);
              });
              return sparse;
            })};
  }

  Index n_weights() const { return blend::Mixture::kItemClasses * set.size(); }

  static Index grain(const blend::Batch& batch) { return ceil_div(rows_per_task(batch.history), 4); }

  py::tuple arguments;
  blend::SignalSet set;
};

// The signals of some users, worked out once, so that learning can try many weights and items.
class SignalValues {
 public:
  SignalValues(const Signals& signals, const BatchTuple& given, int threads) : signals_(signals), set_(signals.set) {
    const blend::Batch view = signals.batch(given);
    users_.resize(view.history.rows);
    grain_ = Signals::grain(view);
    run(threads, [&](const Team& team) {
      blend::for_each_user(set_, rows(), grain_, team, [&](Index r, Scratch& scratch) {
        users_[r] = User(set_, view, r, scratch);
        users_[r].multiply(scratch);
      });
    });
  }

  // Writes the values of the signals `columns` for each pair, and then zeros.
  void at(const py::tuple& pairs, const py::array& columns, const py::array& values, int threads) const {
    const Csr wanted = csr(pairs, "pairs", rows(), set_.items);
    const std::span<const Column> signals(indices(columns, "columns", set_.size()), columns.size());
    const auto out = matrix<blend::Half>(values, "out", wanted.size());
    require(out.cols >= std::ssize(signals), "out", "have a column for each signal");
    run(threads, [&](const Team& team) {
      blend::for_each_user(set_, rows(), rows_per_task(wanted), team, [&](Index r, Scratch& scratch) {
        const auto items = wanted.row(r);
        if (items.empty()) return;
        const Index count = std::ssize(items);
        scratch.entries.resize((count + 1) * out.cols);
        const Matrix floats{scratch.entries.values.data(), count + 1, out.cols, out.cols};
        users_[r].values(items, signals, floats, scratch);
        blend::to_halves(floats.row(1), count * out.cols, out.row(wanted.indptr[r]));
      });
    });
  }

  py::tuple queries(const py::array& weights, const py::array& in_bias, int threads) const {
    const auto by_user = matrix<const float>(weights, "weights", rows(), set_.size());
    const float* biased = vector<const float>(in_bias, "in_bias", set_.size());
    const auto [vectors, sparse] =
        signals_.each_query(by_user.rows, grain_, threads, [&](Index r, float* out, Scratch& scratch) {
          std::vector<float> by_class(signals_.n_weights());
          for (Index j = 0; j < std::ssize(by_class); ++j) by_class[j] = by_user.row(r)[j % set_.size()];
          users_[r].query(by_class.data(), biased, out, scratch);
        });
    return py::make_tuple(vectors, sparse);
  }

 private:
  Index rows() const { return std::ssize(users_); }

  const Signals& signals_;
  const blend::SignalSet& set_;
  std::vector<User> users_;
  Index grain_;
};

}  // namespace

void register_signals(py::module_& module) {
  py::class_<Signals>(module, "Signals", py::module_local())
      .def(py::init<const std::vector<SignalFields>&, const std::vector<ScaledTuple>&,
                    const std::vector<std::vector<ScaledTuple>>&, const py::array&, float, Index, Index,
                    const CountingFields&>(),
           "signals"_a, "blocks"_a, "steps"_a, "item_values"_a, "item_scale"_a, "factors"_a, "most_new"_a, "counting"_a)
      .def("__reduce__",
           [](const py::object& self) { return py::make_tuple(py::type::of(self), self.cast<Signals&>().arguments); })
      .def("contexts", &Signals::contexts, "users"_a, "threads"_a)
      .def("queries", &Signals::queries, "users"_a, "mixture"_a, "in_bias"_a, "threads"_a)
      .def("explain", &Signals::explain, "users"_a, "mixture"_a, "row"_a, "item"_a)
      .def("reasons", &Signals::reasons, "users"_a, "mixture"_a, "indptr"_a, "items"_a, "friend_shares"_a,
           "usual_item"_a, "standings"_a, "of_strangers"_a, "nearness"_a, "threads"_a);
  py::class_<SignalValues>(module, "SignalValues", py::module_local())
      .def(py::init<const Signals&, const BatchTuple&, int>(), "signals"_a, "users"_a, "threads"_a,
           py::keep_alive<1, 2>())
      .def("at", &SignalValues::at, "pairs"_a, "columns"_a, "out"_a, "threads"_a)
      .def("queries", &SignalValues::queries, "weights"_a, "in_bias"_a, "threads"_a);
}

}  // namespace kithrec::bindings
