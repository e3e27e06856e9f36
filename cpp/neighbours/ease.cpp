#include "neighbours/ease.hpp"

#include <Eigen/Cholesky>
#include <utility>

namespace kithrec::neighbours {
namespace {

// The lower triangle of XᵀX over `members`. `latest` has -1 for each user, before and after.
Eigen::MatrixXf gram_of(const Csr& users_of_items, std::span<const Column> members, std::vector<Index>& latest) {
  // A user's entries are chained, each to the one before, so that only the pairs within the block are visited.
  struct Link {
    Index previous;
    Index member;
  };
  const Index size = std::ssize(members);
  Eigen::MatrixXi counts = Eigen::MatrixXi::Zero(size, size);
  std::vector<Link> links;
  for (Index member = size - 1; member >= 0; --member) {
    int* column = counts.col(member).data();
    for (const Column user : users_of_items.row(members[member])) {
      links.push_back({std::exchange(latest[user], std::ssize(links)), member});
      for (Index link = latest[user]; link >= 0; link = links[link].previous) ++column[links[link].member];
    }
  }
  for (const Column item : members)
    for (const Column user : users_of_items.row(item)) latest[user] = -1;
  return counts.cast<float>();
}

}  // namespace

RowBlocks ease_columns(const Csr& users_of_items, const Blocks& blocks, float ridge, Index most, float* diagonal,
                       const Team& team) {
  RowBlocks result(blocks.targets.size(), 1);
  std::vector<std::vector<Index>> latest(team.threads);
  parallel_for(team, blocks.targets.rows, 1, [&](Index block, Index, int thread) {
    const auto members = blocks.members.row(block);
    const auto targets = blocks.targets.row(block);
    const Index size = std::ssize(members);
    latest[thread].resize(users_of_items.cols, -1);
    Eigen::MatrixXf system = gram_of(users_of_items, members, latest[thread]);
    // Below this share of an item's count, rounding would swallow the ridge, and identical items have no inverse.
    constexpr float kLeastRidgeShare = 1e-4f;
    system.diagonal().array() += (kLeastRidgeShare * system.diagonal().array()).max(ridge);
    const Eigen::LLT<Eigen::Ref<Eigen::MatrixXf>> factor(system);

    const auto place_of = [&](Column item) { return std::ranges::lower_bound(members, item) - members.begin(); };
    Eigen::MatrixXf inverse = Eigen::MatrixXf::Zero(size, std::ssize(targets));
    for (Index t = 0; t < inverse.cols(); ++t) inverse(place_of(targets[t]), t) = 1;
    factor.solveInPlace(inverse);

    Entries entries;
    for (Index t = 0; t < inverse.cols(); ++t) {
      const Index target = place_of(targets[t]);
      if (diagonal) diagonal[blocks.targets.indptr[block] + t] = inverse(target, t);
      entries.resize(size);
      Index kept = 0;
      for (Index member = 0; member < size; ++member) {
        entries.columns[kept] = members[member];
        entries.values[kept] = -inverse(member, t) / inverse(target, t);
        kept += member != target && entries.values[kept] != 0;
      }
      entries.size = kept;
      entries.keep_largest(most);
      result.append(blocks.targets.indptr[block] + t, entries);
    }
  });
  return result;
}

void group_items(const Csr& neighbours, const Column* order, Index most, Column* groups) {
  std::fill_n(groups, neighbours.rows, -1);
  Entries free;
  Column count = 0;
  for (Index place = 0; place < neighbours.rows; ++place) {
    const Column item = order[place];
    if (groups[item] >= 0) continue;
    groups[item] = count;
    free.resize(neighbours.indptr[item + 1] - neighbours.indptr[item]);
    free.size = 0;
    for (Index j = neighbours.indptr[item]; j < neighbours.indptr[item + 1]; ++j) {
      free.columns[free.size] = neighbours.indices[j];
      free.values[free.size] = neighbours.values[j];
      free.size += groups[neighbours.indices[j]] < 0;
    }
    free.keep_highest(most - 1);
    for (Index j = 0; j < free.size; ++j) groups[free.columns[j]] = count;
    ++count;
  }
}

}  // namespace kithrec::neighbours
