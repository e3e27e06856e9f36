#include "inputs.hpp"
#include "rank/top_n.hpp"

namespace kithrec::bench {
namespace {

// Random items have like norms, so the early stop never fires and every score is computed: the worst case.
void TopN(benchmark::State& state, Index queries) {
  constexpr Index kLength = 20, kPanels = ceil_div(kItems, rank::kPanelItems);
  const Index k = state.range(0);
  const RandomMatrix users(queries, k), items(kItems, k), bias(1, kItems, 0), scores(queries, kLength);
  const RandomMatrix panels(kPanels, (k + 1) * rank::kPanelItems), bounds(kPanels, 2);
  const RandomRows seen(queries, kItems, 27 * queries, 1);
  std::vector<Column> order(kItems), best(queries * kLength), counts(queries);
  rank::build_catalogue(items.view, bias.view.data, {panels.view, bounds.view, order.data(), kItems}, Team{});
  const rank::Ranking out{{best.data(), queries, kLength, kLength}, scores.view, counts.data()};
  for (auto _ : state) {
    rank::top_n(users.view, {panels.view, bounds.view, order.data(), kItems}, {seen.view, nullptr}, out,
                team_of(state));
  }
  report_flops(state, 2 * queries * kItems * k);
}
BENCHMARK_CAPTURE(TopN, batch, 1536)->Apply(factors_and_threads);
BENCHMARK_CAPTURE(TopN, single, 1)->Apply(factors_and_threads);

}  // namespace
}  // namespace kithrec::bench
