// One step for the whole batch: every lane's draft and slots, as the arrays that a forward takes.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "lane.h"

namespace absa {

using Indices = std::vector<int64_t>;

// Runs of tokens, packed one after another. absa_engine/backends/batch.py documents the fields.
struct Runs {
  Indices tokens, positions, slots;
  Indices lengths, key_counts, source_counts, prompt_lengths;
  Indices key_slots, source_slots;

  // Adds the sequence `head` + `tail`, of which the model has seen the first `seen` tokens.
  void add(const std::vector<int>& head, const std::vector<int>& tail, size_t seen,
           const SlotTable& table, const SlotTable& source);
};

// Positions at which the model has a choice. They need the same of it, and either all are
// constrained or all are free.
struct ChoicePoints {
  int group;                                                       // of their lanes
  std::vector<std::pair<std::shared_ptr<Lane>, int>> points = {};  // with positions
  Indices rows = {};                 // of the packed tokens that predict them
  Indices offsets{0}, allowed = {};  // CSR: each point's allowed tokens. Empty where free.
  int most_allowed = 0;
};

class Step {
 public:
  // The lanes come in groups, by what their strategies need of a choice. In lockstep, a lane
  // feeds its prompt or one token, and none is guessed.
  Step(const std::vector<std::vector<std::shared_ptr<Lane>>>& groups, double tokens_saved_per_hit,
       bool in_lockstep);

  static const std::string& draw_key(const Lane& lane) { return lane.prompt_->draw_key; }
  static void record(Lane& lane, int at, Choice choice) { lane.record(at, std::move(choice)); }

  // Once every choice is recorded: lets the lanes that follow the likeliest tokens write them.
  void finish();

  Runs encoder, decoder;
  std::vector<ChoicePoints> choice_points;

 private:
  int add_runs(Lane& lane, bool in_lockstep);
};

}  // namespace absa
