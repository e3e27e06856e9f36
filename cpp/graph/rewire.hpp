// Random graphs with given degrees, by swaps (Gionis, Mannila, Mielikäinen and Tsaparas 2007).
#pragma once

#include <cstdint>

#include "core/parallel.hpp"
#include "core/views.hpp"

namespace kithrec::graph {

// Edge j runs from sources[j] to targets[j]. None is a loop or a repeat; an undirected edge is listed once.
struct Edges {
  Column* sources;
  Column* targets;
  Index size;
  bool directed;
};

// Tries `attempts` times to turn two random edges a→b and c→d into a→d and c→b, unless that makes a loop or a repeat.
// Counting attempts, and not successes, is what makes the chain uniform over the graphs that it can reach.
void rewire(const Edges& edges, Index attempts, std::uint64_t seed, const Team& team);

}  // namespace kithrec::graph
