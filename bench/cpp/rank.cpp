#include <numeric>

#include "inputs.hpp"
#include "rank/top_n.hpp"

namespace kithrec::bench {
namespace {

// Random items have like norms, so the early stop never fires and every score is bounded: the worst case.
// The rate counts a multiply-add of bytes as one of floats.
void TopN(benchmark::State& state, Index queries) {
  constexpr Index kLength = 20;
  constexpr Index kPanels = ceil_div(kItems, rank::kPanelItems);
  const Index k = state.range(0);
  const RandomMatrix users(queries, k);
  const RandomMatrix items(kItems, k);
  const RandomMatrix bias(1, kItems, 0);
  const RandomMatrix scores(queries, kLength);
  const RandomMatrix terms(kPanels, rank::Catalogue::kTerms);
  std::vector<std::uint8_t> bytes(kPanels * rank::panel_bytes(k));
  const Dense<std::uint8_t> panels{bytes.data(), kPanels, rank::panel_bytes(k), rank::panel_bytes(k)};
  const RandomRows seen(queries, kItems, 27 * queries, 1);
  std::vector<Column> order(kItems);
  std::iota(order.begin(), order.end(), 0);
  std::vector<Column> best(queries * kLength);
  std::vector<Column> counts(queries);
  rank::build_catalogue({items.view, bias.view.data, panels, terms.view, order.data(), kItems}, 0, Team{});
  const rank::Ranking out{{best.data(), queries, kLength, kLength}, scores.view, counts.data()};
  for (auto _ : state) {
    rank::top_n({users.view}, {items.view, bias.view.data, panels, terms.view, order.data(), kItems},
                {seen.view, nullptr}, out, team_of(state));
  }
  report_flops(state, 2 * queries * kItems * k);
}
BENCHMARK_CAPTURE(TopN, batch, 1536)->Apply(factors_and_threads);
BENCHMARK_CAPTURE(TopN, single, 1)->Apply(factors_and_threads);

}  // namespace
}  // namespace kithrec::bench
