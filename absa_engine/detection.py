"""Which template a model writes, judged by its unconstrained answers to a few sentences."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

from absa_engine.generate.look_ahead import LookAhead, Prompts
from absa_engine.grammar.built_in import TEMPLATES, get_template
from absa_engine.grammar.config import CONFIG_NAME, Config
from absa_engine.grammar.parser import Parser
from absa_engine.grammar.prompts import Conventions, Prompter
from absa_engine.grammar.templates import Template
from absa_engine.grammar.vocabulary import Vocabulary
from absa_engine.grammar.words import as_text
from absa_engine.model_runtime import ModelRuntime
from absa_engine.models.families import conventions_of
from absa_engine.runtime import Runtime
from absa_engine.schema import TASKS, TERMS, SentimentTuple, term_key

# With their aspects and opinions. Two opinions show a template's separator.
PROBES = {
    "the pasta was delicious but the waiter was rude .": ("pasta waiter", "delicious rude"),
    "the screen is beautiful , and the keyboard is awful .": ("screen keyboard", "beautiful awful"),
    "excellent sushi and a friendly owner .": ("sushi owner", "excellent friendly"),
    "the pizza was terrible .": ("pizza", "terrible"),
}
_MOST_TOKENS = 96
_LEAST_EXACT = 3  # of the answers
_ANY_CATEGORY = "general"


class _Candidate(NamedTuple):
    name: str
    task: str
    template: Template

    def __str__(self) -> str:
        return f"{self.name} for {self.task}, in the order {', '.join(self.template.order)}"


class _Asker:
    """Asks once for each prompt."""

    def __init__(
        self,
        runtime: ModelRuntime,
        vocabulary: Vocabulary,
        conventions: Conventions,
        categories: Sequence[str],
    ) -> None:
        self._runtime, self._vocabulary, self._categories = runtime, vocabulary, categories
        self._conventions = conventions
        self._answers: dict[str, list[str]] = {}

    def ask(self, templates: Iterable[Template]) -> None:
        """All in one batch."""
        new = {one.prompt: one for one in templates if one.prompt not in self._answers}
        prompts = [prompt for template in new.values() for prompt in self._prompts(template)]
        loop, tokenizer = self._runtime.loop, self._vocabulary.tokenizer
        with loop.alone() as runner:
            decoder = LookAhead(runner, self._runtime)
            answers = iter(decoder.likeliest(prompts, self._vocabulary.end_tokens, _MOST_TOKENS))
        for prompt in new:
            of_prompt = list(islice(answers, len(PROBES)))
            self._answers[prompt] = tokenizer.batch_decode(of_prompt, skip_special_tokens=True)

    def answers(self, template: Template) -> list[str]:
        if template.prompt not in self._answers:
            self.ask([template])
        return self._answers[template.prompt]

    def _prompts(self, template: Template) -> Prompts:
        prompter = Prompter(Config.resolve(template, None, self._categories), self._vocabulary)
        start = tuple(prompter.answer_start(self._conventions, "en", constrained=False))
        rows = map(tuple, prompter.prompts(list(PROBES), self._conventions, "en"))
        return [(ids, start) if start else ((), ids) for ids in rows]


def detect_template(
    model: Any, tokenizer: Any, task: str | None, categories: Sequence[str] | None
) -> Template:
    """The built-in template whose very wording the model writes when given its prompt."""
    runtime, conventions = ModelRuntime(model, tokenizer, graphs=False), conventions_of(model)
    vocabulary = Vocabulary(tokenizer, conventions.end_tokens)
    asker = _Asker(runtime, vocabulary, conventions, categories or [_ANY_CATEGORY])
    names = [name for name in TEMPLATES if name != "llm" or tokenizer.chat_template]
    tasks = [task] if task else [name for name in TASKS if name != "asqp"]  # which reads as acos
    usual = [_Candidate(name, one, get_template(name, one)) for name in names for one in tasks]
    asker.ask(candidate.template for candidate in usual)
    ranked = [pair for candidate in usual for pair in _fitting_orders(candidate, asker)]
    best = [candidate for rank, candidate in ranked if rank == max(rank for rank, _ in ranked)]
    if len(best) != 1:
        problem = f"could be {' or '.join(map(str, best))}" if best else "is no built-in one"
        shown = (asker.answers(get_template(name, task or "acos"))[0] for name in names)
        written = " or ".join(dict.fromkeys(repr(answer[:200]) for answer in shown))
        raise ValueError(
            f"This model has no {CONFIG_NAME} that names its template, and that {problem}. "
            f"For {next(iter(PROBES))!r} it wrote {written}. "
            "Give the template and the task that it was trained with."
        )
    if "category" in best[0].template.elements and not categories:
        raise ValueError(f"This model writes {best[0]}. Give the categories that it was taught.")
    warnings.warn(f"No template was given. The model writes {best[0]}.", stacklevel=3)
    return best[0].template


def warn_if_foreign(runtime: Runtime) -> None:
    """A model that says nothing, as it may about another domain, gives no evidence."""
    template, categories = runtime.config.template, runtime.config.categories
    if template.reasoning_end:  # which would not end within a short answer
        return
    asker = _Asker(runtime, runtime.grammar.vocabulary, runtime.conventions, categories)
    said = {
        text: answer
        for text, answer in zip(PROBES, asker.answers(template), strict=True)
        if term_key(answer) != term_key(template.empty_answer)
    }
    parser = runtime.grammar.parser
    if said and not any(_tuples(template, parser, *pair) for pair in said.items()):
        text, answer = next(iter(said.items()))
        warnings.warn(
            f"The model does not seem to write this template. For {text!r} it wrote "
            f"{answer[:200]!r}, where the template has {template.prefix + template.layout!r}. "
            "The constraint will force that wording on it.",
            stacklevel=3,
        )


def _fitting_orders(
    usual: _Candidate, asker: _Asker
) -> Iterator[tuple[tuple[int, ...], _Candidate]]:
    """Each with a rank. A model can often write part of its task too, so the most elements win."""
    for order in usual.template.usual_orders():
        template = usual.template.reordered(order)
        # Another order's prompt is worth asking only if the model writes that order by itself.
        if _fit(template, asker.answers(usual.template))[0]:
            exact, right = _fit(template, asker.answers(template))
            if exact >= _LEAST_EXACT:
                rank = len(order), exact, right, template.order == usual.template.order
                yield rank, usual._replace(template=template)


def _fit(template: Template, answers: Sequence[str]) -> tuple[int, int]:
    """How many answers are just as the template writes them, and how many terms are right."""
    words = [word.encode() for word in template.polarity_words.values()]
    parser = Parser(template, {"polarity": words, "category": [b""]})
    exact = right = 0
    for (text, gold), answer in zip(PROBES.items(), answers, strict=True):
        found = _tuples(template, parser, text, answer)
        with suppress(ValueError):
            if found and template.target_for(found).replace(" ", "") == answer.replace(" ", ""):
                exact += 1
                for term, known in zip(TERMS, gold, strict=True):
                    right += sum(getattr(one, term) in known.split() for one in found)
    return exact, right


def _tuples(template: Template, parser: Parser, text: str, answer: str) -> list[SentimentTuple]:
    """The whole tuples in an answer whose terms are from the text, and whose category is not."""
    written, values = answer.encode(), dict[int, dict[str, str]]()
    for index, name, start, end in parser.parse(written, finished=True)[0]:
        values.setdefault(index, {})[name] = as_text(written[start:end]).strip()
    polarities = {term_key(word): label for label, word in template.polarity_words.items()}
    found = []
    for one in values.values():
        terms = {name: one[name] for name in TERMS if name in one}
        stated = {
            name: term
            for name, term in terms.items()
            if term_key(term) != term_key(template.implicit_words.get(name, ""))
        }
        category, polarity = one.get("category"), polarities.get(term_key(one.get("polarity", "")))
        if (
            len(one) == len(template.order)
            and all(term_key(term) in term_key(text) for term in stated.values())
            and (category is None or not (category.lower() in text or set(category) & set("[](),")))
            and (polarity or "polarity" not in one)
        ):
            found.append(
                SentimentTuple(stated.get("aspect"), category, stated.get("opinion"), polarity)
            )
    return found
