#include "graph/rewire.hpp"

#include <bit>
#include <utility>
#include <vector>

#include "core/random.hpp"

namespace kithrec::graph {
namespace {

// Open addressing with linear probing, at most half full.
class EdgeSet {
 public:
  EdgeSet(Index size, bool directed)
      : cells_(std::bit_ceil(static_cast<std::uint64_t>(2 * size)), kEmpty), directed_(directed) {}

  bool contains(Column from, Column to) const { return cells_[find(key(from, to))] != kEmpty; }
  void insert(Column from, Column to) { cells_[find(key(from, to))] = key(from, to); }

  void erase(Column from, Column to) {
    std::size_t cell = find(key(from, to));
    cells_[cell] = kEmpty;
    // The keys after the hole may have probed through it, so they are placed again.
    for (cell = next(cell); cells_[cell] != kEmpty; cell = next(cell)) {
      const std::uint64_t moved = std::exchange(cells_[cell], kEmpty);
      cells_[find(moved)] = moved;
    }
  }

 private:
  static constexpr std::uint64_t kEmpty = ~std::uint64_t{0};

  std::uint64_t key(Column from, Column to) const {
    if (!directed_ && from > to) std::swap(from, to);
    return static_cast<std::uint64_t>(from) << 32 | static_cast<std::uint64_t>(to);
  }
  std::size_t next(std::size_t cell) const { return (cell + 1) & (cells_.size() - 1); }
  std::size_t find(std::uint64_t wanted) const {
    std::size_t cell = next(RandomStream{wanted}.bits());
    while (cells_[cell] != kEmpty && cells_[cell] != wanted) cell = next(cell);
    return cell;
  }

  std::vector<std::uint64_t> cells_;
  bool directed_;
};

}  // namespace

void rewire(const Edges& edges, Index attempts, std::uint64_t seed, const Team& team) {
  if (edges.size < 2) return;
  EdgeSet present(edges.size, edges.directed);
  for (Index j = 0; j < edges.size; ++j) present.insert(edges.sources[j], edges.targets[j]);
  RandomStream stream{seed};
  parallel_for(Team{1, team.poll}, attempts, 1 << 16, [&](Index begin, Index end, int) {
    for (Index attempt = begin; attempt < end; ++attempt) {
      const std::uint64_t first = stream.bits() % edges.size;
      const std::uint64_t second = stream.bits() % edges.size;
      Column &a = edges.sources[first], &b = edges.targets[first], &c = edges.sources[second],
             &d = edges.targets[second];
      if (!edges.directed && stream.bits() & 1) std::swap(c, d);
      if (a == d || c == b || present.contains(a, d) || present.contains(c, b)) continue;
      present.erase(a, b);
      present.erase(c, d);
      std::swap(b, d);
      present.insert(a, b);
      present.insert(c, d);
    }
  });
}

}  // namespace kithrec::graph
