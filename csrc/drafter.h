// Guesses at the next tokens, which the same forward checks. No guess changes an answer.
#pragma once

#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "automaton.h"

namespace absa {

// An answer's tokens up to the one that is guessed or learnt.
struct History {
  const std::vector<int>& tokens;
  int length;

  // The token `distance` back, where 1 is the last. Automaton::kNone before the first.
  int back(int distance = 1) const {
    return distance <= length ? tokens[length - distance] : Automaton::kNone;
  }
};

// One request's guesses. Its lanes share it.
class Drafter {
 public:
  struct Guess {
    int token;      // an allowed one, or Automaton::kNone
    double chance;  // that the model writes it
  };
  struct Lesson {
    int token;  // the model's likeliest
    double log_prob;
    bool follows_wrong_guess;  // so the model would not have written the history itself
  };

  explicit Drafter(std::shared_ptr<Automaton> automaton) : automaton_(std::move(automaton)) {}
  virtual ~Drafter() = default;

  Automaton& automaton() const { return *automaton_; }
  Guess guess(int state, History history) const {
    const int forced = automaton_->forced(state);
    return forced == Automaton::kNone ? guess_choice(state, history) : Guess{forced, 1.0};
  }
  virtual void learn(int state, History history, Lesson lesson) = 0;

 private:
  virtual Guess guess_choice(int state, History history) const = 0;

  std::shared_ptr<Automaton> automaton_;
};

// Two numbers as one key.
inline uint64_t pack(int high, int low) {
  return uint64_t{static_cast<uint32_t>(high)} << 32 | static_cast<uint32_t>(low);
}

}  // namespace absa
