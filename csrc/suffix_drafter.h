// Drafts for any format: a fine-tuned model repeats its own wording, and copies from its prompt.
#pragma once

#include <array>
#include <memory>
#include <unordered_map>
#include <vector>

#include "drafter.h"
#include "suffix_trie.h"
#include "template_drafter.h"

namespace absa {

// What a model's earlier answers have shown. It outlasts calls, in bounded memory.
class AnswerMemory {
 public:
  int size() const { return trie_.size(); }

  std::shared_ptr<DraftStatistics> statistics = std::make_shared<DraftStatistics>();

 private:
  friend class SuffixDrafter;
  static constexpr int kSources = 6, kGrades = 10;

  struct Record {
    float hits = 0, tries = 0;
  };

  bool is_rare(int token) const;
  void count(int token);

  SuffixTrie trie_;
  std::vector<float> token_counts_;  // by token
  float tokens_ = 0;
  // How often guesses were right, by their source and by how sure it was. Drafts go by this, and
  // so they stop on text that cannot be guessed.
  std::array<std::array<Record, kGrades>, kSources> records_ = {};
};

class SuffixDrafter : public Drafter {
 public:
  // `words` holds the tokens of the prompt's words, in the ways that an answer may copy them.
  SuffixDrafter(std::shared_ptr<Automaton> automaton, std::vector<int> prompt,
                std::shared_ptr<AnswerMemory> memory, std::vector<std::vector<int>> words)
      : Drafter(std::move(automaton)),
        prompt_(std::move(prompt)),
        words_(std::move(words)),
        memory_(std::move(memory)) {}

  void learn(int state, History history, Lesson lesson) override;

 private:
  struct View {
    Guess copy;  // how the prompt goes on where it matches the history best
    std::array<std::vector<int>, SuffixTrie::kRoots> contexts;
    std::array<Guess, AnswerMemory::kSources> guesses;
  };

  Guess guess_choice(int state, History history) const override;
  View view_of(History history) const;
  Guess copy_from_prompt(History history) const;
  Guess rest_of_word(History history) const;
  AnswerMemory::Record& record_of(int source, Guess guess) const;

  std::vector<int> prompt_;
  std::vector<std::vector<int>> words_;
  std::shared_ptr<AnswerMemory> memory_;
  std::unordered_map<uint64_t, Guess> last_chosen_;  // in this request, by the two tokens before
};

}  // namespace absa
