// A lane: one answer being written, with its automaton states and its slot table.
#pragma once

#include <any>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "drafter.h"
#include "slot_pool.h"

namespace absa {

// The model's view of one position.
struct Choice {
  std::vector<int> tokens;  // the likeliest allowed ones, best first
  std::vector<double> log_probs;
  double entropy;
  std::vector<std::pair<int, double>> drawn;  // for each sample, a token and its log-prob
  std::any logits = {};         // the whole row, if it was asked for. Only Python looks inside.
  bool has_open_guess = false;  // a draft has a token here, which no lane has written yet
};

class Lane;

// What the lanes of one request share.
struct Prompt {
  std::shared_ptr<SlotPool> pool;
  std::vector<int> source;  // for the encoder; empty for a causal model
  std::vector<int> prefix;  // what the decoder reads before its answer
  std::shared_ptr<Drafter> drafter;
  std::string draw_key;
  SlotTable source_slots = {};
  std::vector<Lane*> lanes = {};
  int guessed = 0, accepted = 0;  // of the drafts' tokens, without the forced ones
};

// Tokens beyond `position` are provisional: a draft, or text that was rolled back. Their slots and
// choices are kept for as long as the lane goes on to write the same tokens. So a good draft saves
// a step, a bad one changes nothing, and a rollback only moves a position.
class Lane {
 public:
  Lane(Prompt prompt, int limit);
  Lane(const Lane& other);  // a fork, which shares the other's slots
  Lane& operator=(const Lane&) = delete;
  ~Lane();

  int limit;                   // of the answer's length
  bool halted = false;         // stopped early, though not by the limit
  bool is_resampling = false;  // it writes a rollback's candidate

  int position() const { return static_cast<int>(log_probs_.size()); }
  std::vector<int> tokens() const { return {tokens_.begin(), tokens_.begin() + position()}; }
  const std::vector<double>& log_probs() const { return log_probs_; }
  bool finished() const { return states_[position()] == Automaton::kFinished; }
  bool stopped() const { return finished() || halted || position() >= limit; }
  // Null until a step has computed it. Throws if the logits there were broken.
  std::shared_ptr<Choice> choice_at(int at) const;

  void write(int token, double log_prob);
  void follow(int until, double most_entropy);
  bool is_following() const { return follow_until_ > 0; }
  int uncertain_at() const { return uncertain_at_; }
  void rewrite(int from, const std::vector<int>& tokens);
  void set_log_prob(int at, double log_prob) { log_probs_.at(at) = log_prob; }
  void expect(std::vector<int> answer) { expected_ = std::move(answer); }
  void release() { pool().truncate(slots_, 0); }
  void release_all();
  std::pair<int, int> draft_counts() const { return {prompt_->guessed, prompt_->accepted}; }

 private:
  friend class Step;

  SlotPool& pool() const { return *prompt_->pool; }
  Automaton& automaton() const { return prompt_->drafter->automaton(); }
  int length() const { return static_cast<int>(tokens_.size()); }

  void write_likeliest();
  void draft(double tokens_saved_per_hit);
  void record(int at, Choice choice);
  void write_forced();
  void commit(int token, double log_prob);
  void push(int token);
  void forget(int from);

  std::shared_ptr<Prompt> prompt_;
  int follow_until_ = 0, uncertain_at_ = Automaton::kNone;
  double most_entropy_ = 0;
  SlotTable slots_;  // of the prefix, and then of the answer
  std::vector<int> tokens_, expected_;
  std::vector<double> log_probs_;  // of the tokens before `position`
  // These two have an entry before each token, and one after the last.
  std::vector<int> states_{Automaton::kStart};
  std::vector<std::shared_ptr<Choice>> choices_{nullptr};
};

}  // namespace absa
