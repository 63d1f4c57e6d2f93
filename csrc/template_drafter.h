// Drafts under `spans`, from what the template's automaton knows.
#pragma once

#include <cstdint>
#include <memory>
#include <unordered_map>
#include <utility>
#include <vector>

#include "drafter.h"
#include "trie.h"

namespace absa {

// The automaton's hint in a state, packed with the token that says most about the choice there.
using DraftContext = uint64_t;

// Counts what the model has chosen in each context. Requests share them.
class DraftStatistics {
 public:
  void learn(DraftContext context, int token);
  // Automaton::kNone in a new context.
  int commonest(DraftContext context) const;
  // The token's share of the choices, with `prior` counted as one more choice.
  double chance(DraftContext context, int token, double prior = 0.0) const;

 private:
  struct Counts {
    int total = 0, commonest = Automaton::kNone;
    std::unordered_map<int, int> by_token;
    int of(int token) const;
  };
  std::unordered_map<DraftContext, Counts> counts_;
  int choices_ = 0;
};

// A request's lanes share what the model has chosen in each state.
class TemplateDrafter : public Drafter {
 public:
  // `text` holds the text's words, in the tokens that an answer would copy them with.
  TemplateDrafter(std::shared_ptr<Automaton> automaton, std::vector<int> text, const Trie& trie,
                  std::shared_ptr<DraftStatistics> statistics);

  void learn(int state, History history, Lesson lesson) override;

 private:
  Guess guess_choice(int state, History history) const override;
  DraftContext context(int state, int previous) const;

  std::shared_ptr<DraftStatistics> statistics_;
  std::vector<int> text_;
  std::vector<std::pair<int, int>> within_words_;    // pairs of tokens that one word holds
  std::unordered_map<uint64_t, Guess> last_chosen_;  // by state and previous token
};

}  // namespace absa
