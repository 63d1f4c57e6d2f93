// Counts which token followed each context. A context is a path from a root, latest token first.
#pragma once

#include <algorithm>
#include <array>
#include <unordered_map>
#include <vector>

#include "drafter.h"

namespace absa {

class SuffixTrie {
 public:
  static constexpr int kRoots = 3;
  static constexpr int kMostNodes = 1 << 18;  // about 20 MB. A full trie starts again.

  int size() const { return static_cast<int>(nodes_.size()); }

  // The likeliest follower, by the longest known context and, less so, by the shorter ones.
  Drafter::Guess predict(int root, const std::vector<int>& context) const {
    const std::vector<int> path = known_path(root, context);
    Drafter::Guess best{Automaton::kNone, 0.0};
    for (const int node : path) {
      const int token = nodes_[node].followers[0].token;
      double chance = 0.0;
      for (const int other : path) {
        chance = (nodes_[other].count_of(token) + chance) / (nodes_[other].total + 1);
      }
      if (chance > best.chance) best = {token, chance};
    }
    return best;
  }

  // A context is counted one token further back than it was known, so chance ones stay short.
  void add(int root, const std::vector<int>& context, int token) {
    if (size() == kMostNodes) *this = {};
    std::vector<int> path = known_path(root, context);
    if (path.size() < context.size()) {
      children_[pack(path.empty() ? root : path.back(), context[path.size()])] = size();
      path.push_back(size());
      nodes_.emplace_back();
    }
    for (const int node : path) nodes_[node].count(token);
  }

 private:
  // A model changes as it trains, so each count fades as its context comes up again.
  static constexpr float kFading = 0.98f;

  struct Follower {
    int token = Automaton::kNone;
    float count = 0;
  };
  struct Node {
    float total = 0;
    std::array<Follower, 4> followers;  // the commonest, in order

    float count_of(int token) const {
      for (const Follower& one : followers) {
        if (one.token == token) return one.count;
      }
      return 0;
    }
    void count(int token) {
      total = total * kFading + 1;
      for (Follower& one : followers) one.count *= kFading;
      size_t rank = 0;
      while (rank + 1 < followers.size() && followers[rank].token != token) ++rank;
      followers[rank] = {token, count_of(token) + 1};
      for (; rank && followers[rank].count > followers[rank - 1].count; --rank) {
        std::swap(followers[rank], followers[rank - 1]);
      }
    }
  };

  std::vector<int> known_path(int node, const std::vector<int>& context) const {
    std::vector<int> path;
    for (const int token : context) {
      const auto child = children_.find(pack(node, token));
      if (child == children_.end()) break;
      path.push_back(node = child->second);
    }
    return path;
  }

  std::vector<Node> nodes_ = std::vector<Node>(kRoots);
  std::unordered_map<uint64_t, int> children_;  // by parent and token
};

}  // namespace absa
