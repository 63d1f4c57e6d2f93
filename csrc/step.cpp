#include "step.h"

namespace absa {

void Runs::add(const std::vector<int>& head, const std::vector<int>& tail, size_t seen,
               const SlotTable& table, const SlotTable& source) {
  for (size_t at = seen; at < table.size(); ++at) {
    tokens.push_back(at < head.size() ? head[at] : tail[at - head.size()]);
    positions.push_back(at);
    slots.push_back(table[at]);
  }
  lengths.push_back(table.size() - seen);
  key_counts.push_back(table.size());
  source_counts.push_back(source.size());
  prompt_lengths.push_back(head.size());
  key_slots.insert(key_slots.end(), table.begin(), table.end());
  source_slots.insert(source_slots.end(), source.begin(), source.end());
}

Step::Step(const std::vector<std::vector<std::shared_ptr<Lane>>>& groups,
           double tokens_saved_per_hit, bool in_lockstep) {
  for (int group = 0; group < static_cast<int>(groups.size()); ++group) {
    ChoicePoints constrained{group}, free{group};
    for (const std::shared_ptr<Lane>& lane : groups[group]) {
      lane->draft(in_lockstep ? 0 : tokens_saved_per_hit);
      const int fed = add_runs(*lane, in_lockstep);
      for (int at = lane->position(); at <= fed; ++at) {
        const Automaton::Tokens allowed = lane->automaton().allowed(lane->states_[at]);
        if (allowed.size() == 1) continue;
        ChoicePoints& kind = lane->automaton().is_free(lane->states_[at]) ? free : constrained;
        kind.points.emplace_back(lane, at);
        kind.rows.push_back(decoder.tokens.size() - 1 - (fed - at));
        kind.allowed.insert(kind.allowed.end(), allowed.begin(), allowed.end());
        kind.offsets.push_back(kind.allowed.size());
        kind.most_allowed = std::max(kind.most_allowed, allowed.size());
      }
    }
    for (ChoicePoints* kind : {&constrained, &free}) {
      if (!kind->points.empty()) choice_points.push_back(std::move(*kind));
    }
  }
}

void Step::finish() {
  for (const ChoicePoints& kind : choice_points) {
    for (const auto& point : kind.points) point.first->write_likeliest();
  }
}

// Takes slots for all that the model has not seen yet: the source, the prompt and the answer.
// Returns how many of the answer's tokens it will then have seen.
int Step::add_runs(Lane& lane, bool in_lockstep) {
  Prompt& prompt = *lane.prompt_;
  SlotPool& pool = lane.pool();
  if (prompt.source_slots.size() < prompt.source.size()) {
    pool.extend(prompt.source_slots, prompt.source.size());
    encoder.add(prompt.source, {}, 0, prompt.source_slots, {});
  }
  // The token before `position` is always fed, since its output is the next choice.
  pool.truncate(lane.slots_, prompt.prefix.size() + lane.position() - 1);
  size_t seen = lane.slots_.size();
  if (seen == 0 && prompt.source.empty()) seen = pool.take_prefix(prompt.prefix, lane.slots_);
  const size_t whole = prompt.prefix.size() + lane.length();
  pool.extend(lane.slots_, in_lockstep ? std::max(seen + 1, prompt.prefix.size()) : whole);
  decoder.add(prompt.prefix, lane.tokens_, seen, lane.slots_, prompt.source_slots);
  return static_cast<int>(lane.slots_.size() - prompt.prefix.size());
}

}  // namespace absa
