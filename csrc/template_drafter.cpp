#include "template_drafter.h"

#include <cmath>

namespace absa {
namespace {

constexpr int kNone = Automaton::kNone;

// How often each kind of guess is right, roughly.
constexpr double kWordGoesOn = 0.97;
constexpr double kTermEnds = 0.7;
constexpr double kSameAsBefore = 0.8;  // times the token's probability then
// Too high on purpose: such a draft reaches the later elements, and learns their choices.
constexpr double kAnyToken = 0.4;

// The counts start again after this many choices. That bounds their memory, and lets them follow a
// model that is being trained.
constexpr int kMostChoices = 1 << 15;

bool continues_word(const std::string& piece) {
  const char first = piece[0], lower = first | 0x20;
  return (first >= '0' && first <= '9') || (lower >= 'a' && lower <= 'z');
}

}  // namespace

int DraftStatistics::Counts::of(int token) const {
  const auto found = by_token.find(token);
  return found == by_token.end() ? 0 : found->second;
}

void DraftStatistics::learn(DraftContext context, int token) {
  if (++choices_ > kMostChoices) *this = {};
  Counts& counts = counts_[context];
  ++counts.total;
  const int count = ++counts.by_token[token];
  if (count > counts.of(counts.commonest)) counts.commonest = token;
}

int DraftStatistics::commonest(DraftContext context) const {
  const auto found = counts_.find(context);
  return found == counts_.end() ? kNone : found->second.commonest;
}

double DraftStatistics::chance(DraftContext context, int token, double prior) const {
  const auto found = counts_.find(context);
  if (found == counts_.end()) return prior;
  return (found->second.of(token) + prior) / (found->second.total + 1);
}

TemplateDrafter::TemplateDrafter(std::shared_ptr<Automaton> automaton, std::vector<int> text,
                                 const Trie& trie, std::shared_ptr<DraftStatistics> statistics)
    : Drafter(std::move(automaton)), statistics_(std::move(statistics)), text_(std::move(text)) {
  for (size_t i = 1; i < text_.size(); ++i) {
    if (continues_word(trie.bytes(text_[i]))) within_words_.emplace_back(text_[i - 1], text_[i]);
  }
}

Drafter::Guess TemplateDrafter::guess_choice(int state, History history) const {
  const int previous = history.back();
  const auto [hint, kind] = automaton().hint(state);
  if (kind == Automaton::kCertain) return {hint, 1.0};
  if (automaton().is_free(state)) return {kNone, 0.0};  // each guess would cost a row of logits

  const Automaton::Tokens allowed = automaton().allowed(state);
  for (const auto& [before, token] : within_words_) {
    if (before == previous && allowed.index_of(token) != kNone) return {token, kWordGoesOn};
  }
  if (const auto last = last_chosen_.find(pack(state, previous)); last != last_chosen_.end()) {
    return last->second;
  }
  const DraftContext here = context(state, previous);
  const int token = hint == kNone ? *allowed.begin() : hint;
  const double prior = kind == Automaton::kLiteral ? kTermEnds : kAnyToken;
  const Guess hinted{token, statistics_->chance(here, token, prior)};
  const int commonest = statistics_->commonest(here);
  const Guess usual{commonest, statistics_->chance(here, commonest)};
  return usual.chance > hinted.chance && allowed.index_of(commonest) != kNone ? usual : hinted;
}

// A wrong draft teaches too: a label seldom depends on the term that was guessed before it.
void TemplateDrafter::learn(int state, History history, Lesson lesson) {
  const int previous = history.back(), token = lesson.token;
  const Guess again{token, kSameAsBefore * std::exp(lesson.log_prob)};
  const bool is_new = last_chosen_.insert_or_assign(pack(state, previous), again).second;
  if (is_new) statistics_->learn(context(state, previous), token);
}

// Whether a term ends depends on the text's next token. A label depends on its last token.
DraftContext TemplateDrafter::context(int state, int previous) const {
  const auto [hint, kind] = automaton().hint(state);
  if (kind != Automaton::kLiteral) return pack(hint, previous);
  for (size_t i = text_.size(); i > 1; --i) {
    if (text_[i - 2] == previous) return pack(hint, text_[i - 1]);
  }
  return pack(hint, kNone);
}

}  // namespace absa
