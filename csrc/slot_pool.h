// Hands out the slots of the KV cache, and counts the slot tables that refer to each.
#pragma once

#include <algorithm>
#include <vector>

namespace absa {

// One sequence's slots, by position.
using SlotTable = std::vector<int>;

class SlotPool {
 public:
  // Slots below `reserved` are never handed out.
  explicit SlotPool(int reserved) : reserved_(reserved), references_(reserved, 1) {}

  // One more than the highest slot so far. Freed slots go out first, so this stays low.
  int extent() const { return static_cast<int>(references_.size()); }
  int used() const { return extent() - reserved_ - static_cast<int>(free_.size()); }

  void extend(SlotTable& table, size_t length) {
    while (table.size() < length) {
      if (free_.empty()) {
        free_.push_back(extent());
        references_.push_back(0);
      }
      table.push_back(free_.back());
      references_[free_.back()] = 1;
      free_.pop_back();
    }
  }

  // Lets `table` go on with the slots of `other`, up to `length`. No key or value is copied.
  void share(SlotTable& table, const SlotTable& other, size_t length) {
    while (table.size() < length) {
      table.push_back(other[table.size()]);
      ++references_[table.back()];
    }
  }

  // A rollback: forgets every position from `length` on.
  void truncate(SlotTable& table, size_t length) {
    for (; table.size() > length; table.pop_back()) {
      if (--references_[table.back()] == 0) free_.push_back(table.back());
    }
  }

  // The prefix cache holds the last causal prompt, so that the next one can share its beginning.
  // This cuts it to what it has in common with `prompt`, short of the prompt's last token.
  void trim_cached_prefix(const std::vector<int>& prompt) {
    const auto last = prompt.end() - !prompt.empty();
    const auto differs = std::mismatch(prefix_.begin(), prefix_.end(), prompt.begin(), last);
    prefix_.erase(differs.first, prefix_.end());
    truncate(prefix_slots_, prefix_.size());
  }

  // Fills an empty table for all but the prompt's last token. Returns how many slots are shared.
  // The same forward may write a slot and read it for another run: a layer stores, then attends.
  size_t take_prefix(const std::vector<int>& prompt, SlotTable& table) {
    trim_cached_prefix(prompt);
    const size_t shared = prefix_.size();
    prefix_.assign(prompt.begin(), prompt.end() - 1);
    extend(prefix_slots_, prefix_.size());
    share(table, prefix_slots_, prefix_.size());
    return shared;
  }

 private:
  int reserved_;
  std::vector<int> references_, free_;
  std::vector<int> prefix_;
  SlotTable prefix_slots_;
};

}  // namespace absa
