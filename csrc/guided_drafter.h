// Drafts for a model that is free to leave its template, and seldom does.
#pragma once

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "drafter.h"

namespace absa {

// The guide walks its own, stricter automaton. The fallback guesses where the guide cannot, as in
// an answer that has left the template.
class GuidedDrafter : public Drafter {
 public:
  GuidedDrafter(std::shared_ptr<Automaton> automaton, std::shared_ptr<Drafter> guide,
                std::shared_ptr<Drafter> fallback)
      : Drafter(std::move(automaton)), guide_(std::move(guide)), fallback_(std::move(fallback)) {}

  void learn(int state, History history, Lesson lesson) override {
    fallback_->learn(state, history, lesson);
    const int guided = guide_state(history);
    Automaton& strict = guide_->automaton();
    if (guided != kNone && strict.forced(guided) == kNone &&
        strict.advance(guided, lesson.token) != kNone) {
      guide_->learn(guided, history, lesson);
    }
  }

 private:
  static constexpr int kNone = Automaton::kNone;

  Guess guess_choice(int state, History history) const override {
    if (const int guided = guide_state(history); guided != kNone) {
      const Guess guess = guide_->guess(guided, history);
      if (guess.token != kNone && automaton().advance(state, guess.token) != kNone) return guess;
    }
    return fallback_->guess(state, history);
  }

  // kNone if the guide does not allow the history.
  int guide_state(History history) const {
    const auto begin = history.tokens.begin(), end = begin + history.length;
    const size_t shared = std::mismatch(begin, end, walked_.begin(), walked_.end()).first - begin;
    walked_.resize(shared);
    states_.resize(shared + 1);
    for (auto token = begin + shared; token != end && states_.back() != kNone; ++token) {
      walked_.push_back(*token);
      states_.push_back(guide_->automaton().advance(states_.back(), *token));
    }
    return states_.back();
  }

  std::shared_ptr<Drafter> guide_, fallback_;
  // The last walk, of which the next usually repeats most.
  mutable std::vector<int> walked_, states_{Automaton::kStart};
};

}  // namespace absa
