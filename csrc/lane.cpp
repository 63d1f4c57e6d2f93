#include "lane.h"

#include <cmath>
#include <stdexcept>

namespace absa {
namespace {
constexpr int kNone = Automaton::kNone;
// An unconstrained token needs a whole row of logits, which nearly doubles a small model's work.
constexpr double kFreeTokenCost = 2;
}  // namespace

Lane::Lane(Prompt prompt, int limit)
    : limit(limit), prompt_(std::make_shared<Prompt>(std::move(prompt))) {
  if (prompt_->prefix.empty()) throw std::invalid_argument("A prompt needs at least one token.");
  // From here on, this request's reservation covers the cached prefix.
  pool().trim_cached_prefix(prompt_->prefix);
  write_forced();
  prompt_->lanes.push_back(this);
}

Lane::Lane(const Lane& other)
    : limit(other.limit),
      halted(other.halted),
      is_resampling(other.is_resampling),
      prompt_(other.prompt_),
      tokens_(other.tokens_),
      expected_(other.expected_),
      log_probs_(other.log_probs_),
      states_(other.states_),
      choices_(other.choices_) {
  pool().share(slots_, other.slots_, other.slots_.size());
  prompt_->lanes.push_back(this);
}

Lane::~Lane() {
  release();
  std::vector<Lane*>& lanes = prompt_->lanes;
  lanes.erase(std::find(lanes.begin(), lanes.end(), this));
  if (lanes.empty()) release_all();
}

void Lane::release_all() {
  for (Lane* lane : prompt_->lanes) lane->release();
  pool().truncate(prompt_->source_slots, 0);
}

std::shared_ptr<Choice> Lane::choice_at(int at) const {
  if (at < 0 || at > length()) return nullptr;
  if (choices_[at] && std::isnan(choices_[at]->entropy)) {
    throw std::domain_error(
        "The model's logits are NaN or infinite for the allowed tokens. Check its weights, "
        "and if it runs in float16, where T5 overflows, use float32 or bfloat16.");
  }
  return choices_[at];
}

void Lane::write(int token, double log_prob) {
  commit(token, log_prob);
  write_forced();
}

void Lane::follow(int until, double most_entropy) {
  choice_at(position());  // reports the broken logits at which the lane last stopped following
  follow_until_ = until;
  most_entropy_ = most_entropy;
  uncertain_at_ = kNone;
  write_likeliest();
}

void Lane::write_likeliest() {
  while (!stopped() && position() < follow_until_ && uncertain_at_ == kNone) {
    const std::shared_ptr<Choice> choice = choices_[position()];
    if (!choice) return;  // it goes on after the next step
    if (std::isnan(choice->entropy)) break;
    if (choice->entropy > most_entropy_) uncertain_at_ = position();
    write(choice->tokens.at(0), choice->log_probs.at(0));
  }
  follow_until_ = 0;
}

void Lane::rewrite(int from, const std::vector<int>& tokens) {
  if (from < 0 || from > position()) throw std::out_of_range("a lane can only go back");
  halted = false;
  log_probs_.resize(from);
  for (const int token : tokens) commit(token, 0.0);
  write_forced();
}

// Guesses on for as long as the expected saving exceeds the expected waste. Forced tokens after a
// guess are wasted if it is wrong, so they count towards its cost.
void Lane::draft(double tokens_saved_per_hit) {
  forget(position());
  for (size_t at = position(); at < expected_.size(); ++at) push(expected_[at]);
  double chance = 1.0;
  int last_guess = length();
  while (tokens_saved_per_hit > 0 && length() + 1 < limit) {
    const Drafter::Guess guess = prompt_->drafter->guess(states_.back(), {tokens_, length()});
    if (guess.chance < 1) {
      chance *= guess.chance;
      last_guess = length();
    }
    const double cost =
        (length() + 1 - last_guess) * (automaton().is_free(states_.back()) ? kFreeTokenCost : 1);
    if ((1 - chance) * cost > chance * tokens_saved_per_hit) return forget(last_guess);
    if (automaton().advance(states_.back(), guess.token) == Automaton::kFinished) return;
    push(guess.token);
  }
}

void Lane::record(int at, Choice choice) {
  choice.has_open_guess = at < length();
  prompt_->guessed += choice.has_open_guess;
  if (!std::isnan(choice.entropy)) {
    Drafter::Lesson lesson{choice.tokens.at(0), choice.log_probs.at(0), false};
    for (int before = position(); before < at; ++before) {
      const std::shared_ptr<Choice>& earlier = choices_[before];
      lesson.follows_wrong_guess |=
          earlier && (earlier->tokens.empty() || earlier->tokens[0] != tokens_[before]);
    }
    prompt_->drafter->learn(states_.at(at), {tokens_, at}, lesson);
  } else if (at != position()) {
    return;  // broken logits along a draft may never be needed
  }
  choices_[at] = std::make_shared<Choice>(std::move(choice));
}

void Lane::write_forced() {
  while (!stopped()) {
    const int token = automaton().forced(states_[position()]);
    if (token == kNone) return;
    commit(token, 0.0);
  }
}

void Lane::commit(int token, double log_prob) {
  if (position() == length() || tokens_[position()] != token) {
    forget(position());
    push(token);
  } else if (const std::shared_ptr<Choice>& choice = choices_[position()]) {
    prompt_->accepted += std::exchange(choice->has_open_guess, false);
  }
  log_probs_.push_back(log_prob);
}

void Lane::push(int token) {
  const int state = automaton().advance(states_.back(), token);
  if (state == kNone) throw std::logic_error("a strategy wrote a token that is not allowed");
  tokens_.push_back(token);
  states_.push_back(state);
  choices_.emplace_back();
}

// Drops the tokens from this position on, and all that depends on them.
void Lane::forget(int from) {
  tokens_.resize(from);
  states_.resize(from + 1);
  choices_.resize(from + 1);
  pool().truncate(slots_, prompt_->prefix.size() + from);
}

}  // namespace absa
