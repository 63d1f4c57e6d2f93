#include "suffix_drafter.h"

#include <cmath>

namespace absa {
namespace {

constexpr int kNone = Automaton::kNone;
// Symbols of the trie besides tokens: a run of rare tokens, and whatever the prompt goes on with.
constexpr int kRareRun = -2, kCopy = -3;

// The trie's roots, and so its kinds of context.
constexpr int kExact = 0;       // the last tokens
constexpr int kFormat = 1;      // likewise with rare ones masked, so "[A] soup [" is "[A] wine ["
constexpr int kPromptNext = 2;  // the prompt's next token: a copy goes on to "ing", not to "was"

constexpr int kWordSource = SuffixTrie::kRoots + 2;

constexpr size_t kLongestContext = 8;
constexpr int kLongestMatch = 4;
constexpr float kRareShare = 0.01f;
constexpr float kCountedTokens = 1 << 14;  // at this many, all tokens' counts are halved
constexpr float kRecordFading = 0.995f;

}  // namespace

bool AnswerMemory::is_rare(int token) const {
  const bool is_known = static_cast<size_t>(token) < token_counts_.size();
  return token != kNone && (!is_known || token_counts_[token] <= 1 + kRareShare * tokens_);
}

void AnswerMemory::count(int token) {
  if (static_cast<size_t>(token) >= token_counts_.size()) token_counts_.resize(token + 1);
  ++token_counts_[token];
  if (++tokens_ < kCountedTokens) return;
  tokens_ /= 2;
  for (float& count : token_counts_) count /= 2;
}

Drafter::Guess SuffixDrafter::guess_choice(int state, History history) const {
  const View view = view_of(history);
  Guess best{kNone, 0.0};
  for (int source = 0; source < AnswerMemory::kSources; ++source) {
    const Guess guess = view.guesses[source];
    if (guess.token < 0 || automaton().advance(state, guess.token) == kNone) continue;
    // Until a source has a record, it is believed by half.
    const AnswerMemory::Record& record = record_of(source, guess);
    const double chance = (record.hits + guess.chance) / (record.tries + 2);
    if (chance > best.chance) best = {guess.token, chance};
  }
  return best;
}

void SuffixDrafter::learn(int, History history, Lesson lesson) {
  const int token = lesson.token;
  if (!lesson.follows_wrong_guess) {
    const View view = view_of(history);
    for (int source = 0; source < AnswerMemory::kSources; ++source) {
      if (view.guesses[source].token < 0) continue;
      AnswerMemory::Record& record = record_of(source, view.guesses[source]);
      record.hits = record.hits * kRecordFading + (view.guesses[source].token == token);
      record.tries = record.tries * kRecordFading + 1;
    }
    const bool is_copy = token == view.copy.token && memory_->is_rare(history.back());
    // The rest of a word says nothing about the format, and would hide what follows a term.
    const bool is_within_word = token == view.guesses[kWordSource].token;
    for (int root = 0; root < SuffixTrie::kRoots; ++root) {
      if (is_within_word && root != kExact) continue;
      memory_->trie_.add(root, view.contexts[root], is_copy && root != kExact ? kCopy : token);
    }
    memory_->count(token);
  }
  last_chosen_[pack(history.back(2), history.back())] = {token, std::exp(lesson.log_prob)};
}

SuffixDrafter::View SuffixDrafter::view_of(History history) const {
  View view{copy_from_prompt(history), {}, {}};
  std::vector<int>&exact = view.contexts[kExact], &format = view.contexts[kFormat];
  const int reach = std::min(history.length + 1, 4 * static_cast<int>(kLongestContext));
  for (int distance = 1; distance <= reach && format.size() < kLongestContext; ++distance) {
    const int token = history.back(distance);
    if (exact.size() < kLongestContext) exact.push_back(token);
    if (!memory_->is_rare(token)) {
      format.push_back(token);
    } else if (format.empty() || format.back() != kRareRun) {
      format.push_back(kRareRun);
    }
  }
  if (format[0] == kRareRun && view.copy.token != kNone) {
    view.contexts[kPromptNext] = {view.copy.token};
  }

  for (int root = 0; root < SuffixTrie::kRoots; ++root) {
    Guess& guess = view.guesses[root] = memory_->trie_.predict(root, view.contexts[root]);
    if (guess.token == kCopy) guess.token = view.copy.token;
  }
  const auto last = last_chosen_.find(pack(history.back(2), history.back()));
  view.guesses[SuffixTrie::kRoots] = last == last_chosen_.end() ? Guess{kNone, 0.0} : last->second;
  view.guesses[SuffixTrie::kRoots + 1] = view.copy;
  view.guesses[kWordSource] = rest_of_word(history);
  return view;
}

// Of equal matches the last wins, since a prompt's examples come before its text.
Drafter::Guess SuffixDrafter::copy_from_prompt(History history) const {
  int token = kNone, longest = 0;
  for (int next = static_cast<int>(prompt_.size()) - 1; next > 0; --next) {
    int length = 0;
    while (length < std::min(kLongestMatch, next) &&
           prompt_[next - 1 - length] == history.back(length + 1)) {
      ++length;
    }
    if (length > longest) token = prompt_[next], longest = length;
  }
  return {token, longest / (kLongestMatch + 1.0)};
}

// Of the words whose start the history ends with, the one that it has most of.
Drafter::Guess SuffixDrafter::rest_of_word(History history) const {
  int token = kNone, longest = 0;
  for (const std::vector<int>& word : words_) {
    for (int written = longest + 1; written < static_cast<int>(word.size()); ++written) {
      int same = 0;
      while (same < written && word[written - 1 - same] == history.back(same + 1)) ++same;
      if (same == written) token = word[written], longest = written;
    }
  }
  // A common token, such as a label's first, begins a word of the prompt only by chance.
  return {token, longest > 1 || memory_->is_rare(history.back()) ? 0.95 : 0.5};
}

AnswerMemory::Record& SuffixDrafter::record_of(int source, Guess guess) const {
  const int grade = static_cast<int>(guess.chance * AnswerMemory::kGrades);
  return memory_->records_[source][std::min(grade, AnswerMemory::kGrades - 1)];
}

}  // namespace absa
