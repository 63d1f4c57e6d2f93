// The Python face of csrc/. absa_engine/_native.pyi documents it.
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "guided_drafter.h"
#include "span_automaton.h"
#include "step.h"
#include "suffix_drafter.h"
#include "template_drafter.h"

namespace py = pybind11;
using namespace py::literals;
using namespace absa;
using std::shared_ptr;
using std::vector;

namespace {

template <typename T>
using Array = py::array_t<T, py::array::c_style | py::array::forcecast>;

Array<int64_t> as_array(const Indices& values) {
  return Array<int64_t>(values.size(), values.data());
}

py::tuple as_arrays(const Runs& runs) {
  py::list arrays;
  for (const Indices* field :
       {&runs.tokens, &runs.positions, &runs.slots, &runs.lengths, &runs.key_counts,
        &runs.source_counts, &runs.prompt_lengths, &runs.key_slots, &runs.source_slots}) {
    arrays.append(as_array(*field));
  }
  return arrays;
}

void record(const ChoicePoints& self, const Array<float>& entropy, const Array<int64_t>& tokens,
            const Array<float>& log_probs, int samples, const vector<py::object>& logits) {
  const int columns = static_cast<int>(tokens.shape(1)), drawn_from = columns - samples;
  const py::ssize_t rows = self.points.size();
  if (entropy.size() != rows || tokens.size() != rows * columns ||
      log_probs.size() != tokens.size() ||
      (!logits.empty() && logits.size() != self.points.size())) {
    throw std::invalid_argument("there must be one row for each choice point");
  }
  const int64_t* token = tokens.data();
  const float* log_prob = log_probs.data();
  for (py::ssize_t row = 0; row < rows; ++row) {
    Choice choice{{}, {}, entropy.data()[row], {}};
    if (!logits.empty()) choice.logits = logits[row];
    for (int column = 0; column < columns; ++column, ++token, ++log_prob) {
      if (column >= drawn_from) {
        choice.drawn.emplace_back(*token, *log_prob);
      } else if (*token >= 0) {
        choice.tokens.push_back(*token);
        choice.log_probs.push_back(*log_prob);
      }
    }
    Step::record(*self.points[row].first, self.points[row].second, std::move(choice));
  }
}

void bind_automata(py::module_& module) {
  const py::call_guard<py::gil_scoped_release> no_gil;

  py::classh<Trie>(module, "Trie")
      .def(py::init<vector<std::string>, const vector<int>&>(), "tokens"_a, "reserved"_a, no_gil);

  py::class_<Lattice::Spellings>(module, "Spellings")
      .def(py::init<vector<std::string>>(), "ways"_a);

  py::classh<Lattice>(module, "Lattice")
      .def(py::init([](const py::list& spellings) {
             Lattice::Characters characters;
             for (const py::handle character : spellings) {
               characters.push_back(&character.cast<const Lattice::Spellings&>());
             }
             return new Lattice(characters);
           }),
           "characters"_a)
      .def("find", &Lattice::find, "term"_a);

  py::classh<Skeleton>(module, "Skeleton")
      .def(py::init<vector<int>>(), "end_tokens"_a)
      .def("add_node", &Skeleton::add_node)
      .def("add_byte_arc", &Skeleton::add_byte_arc, "source"_a, "byte"_a, "target"_a, "any_token"_a)
      .def("add_token_arc", &Skeleton::add_token_arc, "source"_a, "token"_a, "target"_a, "usual"_a)
      .def("mark_element", &Skeleton::mark_element, "entry"_a, "exit"_a, "is_term"_a)
      .def("allow_unspaced", &Skeleton::allow_unspaced, "before_space"_a, "entry"_a)
      .def("mark_final", &Skeleton::mark_final, "node"_a);

  py::classh<Automaton>(module, "Automaton")
      .def(
          "allowed",
          [](Automaton& self, int state) -> std::optional<Array<int>> {
            if (self.is_free(state)) return std::nullopt;
            const Automaton::Tokens tokens = self.allowed(state);
            return Array<int>(tokens.size(), tokens.begin());
          },
          "state"_a)
      .def("advance", &Automaton::advance, "state"_a, "token"_a)
      .def(
          "accepts",
          [](Automaton& self, const vector<int>& tokens) {
            int state = Automaton::kStart;
            return std::all_of(tokens.begin(), tokens.end(), [&](int token) {
              return (state = self.advance(state, token)) != Automaton::kNone;
            });
          },
          "tokens"_a);

  py::classh<SpanAutomaton, Automaton>(module, "SpanAutomaton")
      .def(py::init<shared_ptr<Trie>, shared_ptr<Skeleton>, shared_ptr<Lattice>>(),
           "trie"_a.none(false), "skeleton"_a.none(false), "lattice"_a.none(false))
      .def("boundaries", &SpanAutomaton::boundaries, "tokens"_a);
  py::classh<TableAutomaton, Automaton>(module, "TableAutomaton")
      .def(py::init<const vector<std::map<int, int>>&>(), "edges"_a);
  py::classh<Unconstrained, Automaton>(module, "Unconstrained")
      .def(py::init<vector<int>>(), "end_tokens"_a);
  py::classh<AfterReasoning, Automaton>(module, "AfterReasoning")
      .def(py::init<shared_ptr<Automaton>, std::string, shared_ptr<Trie>, vector<int>>(),
           "then"_a.none(false), "marker"_a, "trie"_a.none(false), "end_tokens"_a);

  module.attr("START") = Automaton::kStart;
  module.attr("FINISHED") = Automaton::kFinished;
  module.attr("NONE") = Automaton::kNone;
  module.attr("UNKNOWN") = py::bytes(&Lattice::kUnknown, 1);
}

void bind_drafts(py::module_& module) {
  py::classh<Drafter>(module, "Drafter")
      .def(
          "guess",
          [](const Drafter& self, int state, const vector<int>& answer) {
            const Drafter::Guess guess =
                self.guess(state, {answer, static_cast<int>(answer.size())});
            return std::make_pair(guess.token, guess.chance);
          },
          "state"_a, "answer"_a)
      .def(
          "learn",
          [](Drafter& self, int state, const vector<int>& answer, uint32_t token, double log_prob) {
            self.learn(state, {answer, static_cast<int>(answer.size())},
                       {static_cast<int>(token), log_prob, false});
          },
          "state"_a, "answer"_a, "token"_a, "log_prob"_a);

  py::classh<DraftStatistics>(module, "DraftStatistics").def(py::init<>());
  py::classh<TemplateDrafter, Drafter>(module, "TemplateDrafter")
      .def(py::init<shared_ptr<Automaton>, vector<int>, const Trie&, shared_ptr<DraftStatistics>>(),
           "automaton"_a.none(false), "text"_a, "trie"_a, "statistics"_a.none(false));

  py::classh<AnswerMemory>(module, "AnswerMemory")
      .def(py::init<>())
      .def_property_readonly("size", &AnswerMemory::size)
      .def_readonly("statistics", &AnswerMemory::statistics)
      .def("clear", [](AnswerMemory& self) { self = {}; });
  py::classh<SuffixDrafter, Drafter>(module, "SuffixDrafter")
      .def(py::init<shared_ptr<Automaton>, vector<int>, shared_ptr<AnswerMemory>,
                    vector<vector<int>>>(),
           "automaton"_a.none(false), "prompt"_a, "memory"_a.none(false),
           "words"_a = vector<vector<int>>());

  py::classh<GuidedDrafter, Drafter>(module, "GuidedDrafter")
      .def(py::init<shared_ptr<Automaton>, shared_ptr<Drafter>, shared_ptr<Drafter>>(),
           "automaton"_a.none(false), "guide"_a.none(false), "fallback"_a.none(false));
}

void bind_lanes(py::module_& module) {
  py::classh<SlotPool>(module, "SlotPool")
      .def(py::init<int>(), "reserved"_a)
      .def_property_readonly("extent", &SlotPool::extent)
      .def_property_readonly("used", &SlotPool::used)
      .def("forget_prefix", [](SlotPool& self) { self.trim_cached_prefix({}); });

  py::classh<Choice>(module, "Choice")
      .def(py::init<vector<int>, vector<double>, double, vector<std::pair<int, double>>>(),
           "tokens"_a, "log_probs"_a, "entropy"_a, "drawn"_a)
      .def_readonly("tokens", &Choice::tokens)
      .def_readonly("log_probs", &Choice::log_probs)
      .def_readonly("entropy", &Choice::entropy)
      .def_readonly("drawn", &Choice::drawn)
      .def_property(
          "logits",
          [](const Choice& self) {
            return self.logits.has_value() ? std::any_cast<py::object>(self.logits) : py::none();
          },
          [](Choice& self, py::object row) { self.logits = std::move(row); });

  py::classh<Lane>(module, "Lane")
      .def(py::init([](shared_ptr<SlotPool> pool, vector<int> source, vector<int> prefix,
                       shared_ptr<Drafter> drafter, int limit, std::string draw_key) {
             return new Lane({pool, std::move(source), std::move(prefix), drafter, draw_key},
                             limit);
           }),
           "pool"_a.none(false), "source"_a, "prefix"_a, "drafter"_a.none(false), "limit"_a,
           "draw_key"_a)
      .def_readwrite("limit", &Lane::limit)
      .def_readwrite("halted", &Lane::halted)
      .def_readwrite("is_resampling", &Lane::is_resampling)
      .def_property_readonly("position", &Lane::position)
      .def_property_readonly("tokens", &Lane::tokens)
      .def_property_readonly("log_probs", &Lane::log_probs)
      .def_property_readonly("finished", &Lane::finished)
      .def_property_readonly("stopped", &Lane::stopped)
      .def_property_readonly(
          "needs_step",
          [](const Lane& self) { return !self.stopped() && !self.choice_at(self.position()); })
      .def_property_readonly("choice",
                             [](const Lane& self) { return self.choice_at(self.position()); })
      .def("choice_at", &Lane::choice_at, "position"_a)
      .def("write", &Lane::write, "token"_a, "log_prob"_a)
      .def("follow", &Lane::follow, "until"_a, "most_entropy"_a)
      .def_property_readonly("is_following", &Lane::is_following)
      .def_property_readonly("uncertain_at", &Lane::uncertain_at)
      .def("rewrite", &Lane::rewrite, "position"_a, "tokens"_a)
      .def(
          "restore", [](Lane& self, int position) { self.rewrite(position, {}); }, "position"_a)
      .def("set_log_prob", &Lane::set_log_prob, "position"_a, "log_prob"_a)
      .def("expect", &Lane::expect, "answer"_a)
      .def("fork", [](const Lane& self) { return std::make_unique<Lane>(self); })
      .def_property_readonly("draft_counts", &Lane::draft_counts)
      .def("release", &Lane::release)
      .def("release_all", &Lane::release_all);

  py::classh<ChoicePoints>(module, "ChoicePoints")
      .def_readonly("group", &ChoicePoints::group)
      .def_readonly("most_allowed", &ChoicePoints::most_allowed)
      .def_property_readonly("rows", [](const ChoicePoints& self) { return as_array(self.rows); })
      .def_property_readonly("offsets",
                             [](const ChoicePoints& self) { return as_array(self.offsets); })
      .def_property_readonly("allowed",
                             [](const ChoicePoints& self) { return as_array(self.allowed); })
      .def_property_readonly(
          "draw_keys",
          [](const ChoicePoints& self) {
            py::list keys;
            for (const auto& [lane, position] : self.points) {
              keys.append(py::make_tuple(py::bytes(Step::draw_key(*lane)), position));
            }
            return keys;
          })
      .def("record", &record, "entropy"_a, "tokens"_a, "log_probs"_a, "samples"_a, "logits"_a);

  py::classh<Step>(module, "Step")
      .def(py::init<const vector<vector<shared_ptr<Lane>>>&, double, bool>(), "groups"_a,
           "tokens_saved_per_hit"_a, "in_lockstep"_a = false)
      .def_property_readonly("encoder", [](const Step& self) { return as_arrays(self.encoder); })
      .def_property_readonly("decoder", [](const Step& self) { return as_arrays(self.decoder); })
      .def("finish", &Step::finish)
      .def_readonly("choice_points", &Step::choice_points);
}

}  // namespace

PYBIND11_MODULE(_native, module) {
  bind_automata(module);
  bind_drafts(module);
  bind_lanes(module);
}
