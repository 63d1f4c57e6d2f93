#include "automaton.h"

#include <algorithm>
#include <stdexcept>
#include <tuple>

namespace absa {
namespace {

enum class Arc { kCopied, kAnyToken, kOwnTokens };

}  // namespace

Automaton::Automaton(std::shared_ptr<Trie> trie, std::shared_ptr<Skeleton> skeleton,
                     std::shared_ptr<Lattice> lattice)
    : trie_(std::move(trie)), skeleton_(std::move(skeleton)), lattice_(std::move(lattice)) {
  intern({Skeleton::kStart});
  intern({});
}

template <typename Visit>
void Automaton::for_each_arc(int item, Visit visit) const {
  int term, node = Lattice::kEntry;
  if (in_skeleton(item)) {
    for (const auto& arc : skeleton_->nodes[item].byte_arcs) {
      visit(arc.byte, arc.target, arc.any_token ? Arc::kAnyToken : Arc::kOwnTokens);
    }
    term = skeleton_->nodes[item].term;
    if (term < 0) return;
  } else {
    term = (item - skeleton_->size()) / lattice_->size();
    node = (item - skeleton_->size()) % lattice_->size();
  }
  const int first_item = skeleton_->size() + term * lattice_->size();
  lattice_->for_each_arc(node, [&](uint8_t byte, int target) {
    visit(byte, first_item + target, Arc::kCopied);
    if (lattice_->ends_term(target)) visit(byte, skeleton_->term_exits[term], Arc::kCopied);
  });
}

// Follows the trie and the graph together, collecting each token with the item that it reaches.
void Automaton::walk(int trie_node, int item, TokenItems& reached) const {
  for_each_arc(item, [&](uint8_t byte, int target, Arc kind) {
    if (kind == Arc::kOwnTokens) return;
    const int child = trie_->child(trie_node, byte);
    if (child == Trie::kNone) return;
    trie_->for_each_token(child, [&](int token) { reached.emplace_back(token, target); });
    walk(child, target, reached);
  });
}

int Automaton::intern(const Items& items) {
  const auto [entry, is_new] = state_of_.try_emplace(items, static_cast<int>(states_.size()));
  if (is_new) states_.push_back({&entry->first});
  return entry->second;
}

Automaton::State Automaton::built(int state) {
  if (states_.at(state).first_edge != kNone) return states_[state];
  TokenItems reached;
  for (const int item : *states_[state].items) {
    walk(Trie::kRoot, item, reached);
    if (!in_skeleton(item)) continue;
    const Skeleton::Node& node = skeleton_->nodes[item];
    for (const auto& arc : node.token_arcs) reached.emplace_back(arc.token, arc.target);
    if (node.is_final) {
      for (const int token : skeleton_->end_tokens) reached.emplace_back(token, kNone);
    }
  }
  std::sort(reached.begin(), reached.end());
  reached.erase(std::unique(reached.begin(), reached.end()), reached.end());

  states_[state].first_edge = static_cast<int>(edge_tokens_.size());
  Items items;
  for (auto next = reached.begin(); next != reached.end();) {
    const int token = next->first;
    items.clear();
    for (; next != reached.end() && next->first == token; ++next) items.push_back(next->second);
    edge_tokens_.push_back(token);
    edge_targets_.push_back(items.front() == kNone ? kFinished : intern(items));
  }
  states_[state].edges_end = static_cast<int>(edge_tokens_.size());
  return states_[state];
}

std::pair<const int*, const int*> Automaton::allowed(int state) {
  const State edges = built(state);
  return {edge_tokens_.data() + edges.first_edge, edge_tokens_.data() + edges.edges_end};
}

int Automaton::advance(int state, int token) {
  const auto [first, end] = allowed(state);
  const int* found = std::lower_bound(first, end, token);
  return found != end && *found == token ? edge_targets_[found - edge_tokens_.data()] : kNone;
}

int Automaton::forced(int state) {
  const auto [first, end] = allowed(state);
  return end - first == 1 ? *first : kNone;
}

std::pair<int, bool> Automaton::guess(int state) const {
  const Items& items = *states_.at(state).items;
  for (const int item : items) {
    if (!in_skeleton(item)) break;
    const Skeleton::Node& node = skeleton_->nodes[item];
    if (node.usual_token >= 0) return {node.usual_token, items.size() == 1 && !node.is_boundary};
  }
  return {kNone, false};
}

// A path has several readings when the text contains a literal or an implicit word. The one
// that copies the fewest bytes from the text wins.
std::vector<int> Automaton::boundaries(const std::vector<int>& tokens) {
  struct Reading {
    int item, copied, last_boundary;
    bool operator<(const Reading& other) const {
      return std::tie(item, copied) < std::tie(other.item, other.copied);
    }
  };
  std::vector<std::pair<int, int>> marks;  // (offset, previous mark)
  int offset = 0;
  const auto arrive = [&](int item, int copied, int last_boundary) -> Reading {
    if (!in_skeleton(item) || !skeleton_->nodes[item].is_boundary) {
      return {item, copied, last_boundary};
    }
    marks.emplace_back(offset, last_boundary);
    return {item, copied, static_cast<int>(marks.size()) - 1};
  };
  std::vector<Reading> live{arrive(Skeleton::kStart, 0, kNone)}, next;
  const auto keep = [&](auto wanted) {
    const auto unwanted = [&](const Reading& reading) { return !wanted(reading.item); };
    live.erase(std::remove_if(live.begin(), live.end(), unwanted), live.end());
  };

  int state = kStart;
  for (const int token : tokens) {
    state = advance(state, token);
    if (state == kNone) throw std::invalid_argument("the automaton does not accept these tokens");
    if (state == kFinished) {
      keep([&](int item) { return in_skeleton(item) && skeleton_->nodes[item].is_final; });
      continue;
    }
    for (const char wanted : trie_->bytes(token)) {
      ++offset;
      next.clear();
      for (const Reading& from : live) {
        for_each_arc(from.item, [&](uint8_t byte, int target, Arc kind) {
          if (byte != static_cast<uint8_t>(wanted)) return;
          next.push_back(arrive(target, from.copied + (kind == Arc::kCopied), from.last_boundary));
        });
      }
      std::stable_sort(next.begin(), next.end());
      const auto same_item = [](const Reading& a, const Reading& b) { return a.item == b.item; };
      next.erase(std::unique(next.begin(), next.end(), same_item), next.end());
      live.swap(next);
    }
    const Items& items = *states_[state].items;
    keep([&](int item) { return std::binary_search(items.begin(), items.end(), item); });
  }

  if (live.empty()) throw std::logic_error("a token arc disagrees with the bytes under it");
  const auto best = std::min_element(live.begin(), live.end(), [](const auto& a, const auto& b) {
    return a.copied < b.copied;
  });
  std::vector<int> offsets;
  for (int mark = best->last_boundary; mark != kNone; mark = marks[mark].second) {
    offsets.push_back(marks[mark].first);
  }
  std::reverse(offsets.begin(), offsets.end());
  return offsets;
}

}  // namespace absa
