"""The templates of the papers, for every task."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from absa_engine.grammar import placeholders
from absa_engine.grammar.templates import Order, Template
from absa_engine.schema import (
    ELEMENTS,
    POLARITIES,
    TASKS,
    TERMS,
    Example,
    Fields,
    SentimentTuple,
    task_elements,
)

Elements = Sequence[str]

_PLAIN_POLARITIES = {"positive": "great", "negative": "bad", "neutral": "ok"}
_PLAIN_IMPLICIT = {"aspect": "it", "opinion": "null"}
_PARAPHRASE_IMPLICIT = {"aspect": "it", "opinion": "NULL"}
_NULL = dict.fromkeys(TERMS, "NULL")
_MARKED_ORDER = ("aspect", "opinion", "category", "polarity")
_PARAPHRASES = {
    TASKS["asqp"]: "{category} is {polarity} because {aspect} is {opinion}",
    TASKS["tasd"]: "{category} is {polarity} because {aspect} is {polarity}",
    TASKS["aste"]: "It is {polarity} because {aspect} is {opinion}",
    # The authors' code does not have these tasks.
    TASKS["e2e"]: "it is {polarity} because of {aspect}",
    TASKS["acte"]: "{category} is about {aspect}",
    TASKS["aope"]: "{aspect} is {opinion}",
    TASKS["acsa"]: "{category} is {polarity}",
    TASKS["aoc"]: "{category} because {aspect} is {opinion}",
}
_MEANINGS = {
    "aspect": "the words of the review that name what is judged",
    "category": "one of {categories}",
    "opinion": "the words of the review that give the judgement",
}
# How each template writes a field, and the end of its layout, before which the fields go.
_FIELD_FORMS = {
    **dict.fromkeys(("mvp", "markers", "dlo"), (" [NAME] {NAME}", "")),
    **dict.fromkeys(("tree", "gas"), (", {NAME}", ")")),
    "otg": (" , ( NAME {NAME} )", " )"),
    "paraphrase": (" and NAME is {NAME}", ""),
    "llm": (', "{NAME}"', ")"),
}


def _placeholders(order: Iterable[str], elements: Elements) -> list[str]:
    return [f"{{{element}}}" for element in order if element in elements]


def _marked(all_markers: str, separator: str, elements: Elements) -> Template:
    by_element = dict(zip(_MARKED_ORDER, all_markers.split(), strict=True))
    markers = {element: by_element[element] for element in by_element if element in elements}
    return Template(
        prompt=" ".join(["{text}", *markers.values()]),
        layout=" ".join(f"{marker} {{{element}}}" for element, marker in markers.items()),
        separator=separator,
        implicit_words=_PLAIN_IMPLICIT,
        polarity_words=_PLAIN_POLARITIES,
        markers=markers,
    )


def _dlo(elements: Elements) -> Template:
    marked = _marked("[AT] [OT] [AC] [SP]", " [SSEP] ", elements)
    return replace(marked, prompt="{text}", implicit_words=_PARAPHRASE_IMPLICIT)


def _tree(elements: Elements) -> Template:
    nodes = ", ".join(_placeholders(ELEMENTS, elements))
    return Template(
        prompt="Review: {text}\nOpinions:",
        layout=f"({nodes})".replace("{opinion}, {polarity}", "[{opinion}, {polarity}]"),
        separator=", ",
        prefix=" ",
        implicit_words=_NULL,
        polarity_words={polarity: polarity.title() for polarity in POLARITIES},
        category_case="title",
    )


def _otg(elements: Elements) -> Template:
    branches = {"aspect": ("category", "aspect"), "opinion": ("polarity", "opinion")}
    nodes = [
        f"( {name} ( {' , '.join(fields)} ) )"
        for name, leaves in branches.items()
        if (fields := _placeholders(leaves, elements))
    ]
    layout = f"( quad {' , '.join(nodes)} )"
    return Template("{text}", layout, " , ", "( root ", " )", "( root )", _NULL)


def _paraphrase(elements: Elements) -> Template:
    return Template(
        prompt="{text}",
        layout=_PARAPHRASES[tuple(elements)],
        separator=" [SSEP] ",
        implicit_words=_PARAPHRASE_IMPLICIT,
        polarity_words=_PLAIN_POLARITIES,
    )


def _gas(elements: Elements) -> Template:
    layout = f"({', '.join(_placeholders(ELEMENTS, elements))})"
    empty = "None" if elements == TASKS["e2e"] else ""
    return Template("{text}", layout, "; ", empty=empty, implicit_words=_NULL)


def _llm(elements: Elements) -> Template:
    fields = ", ".join(f'"{field}"' for field in _placeholders(ELEMENTS, elements))
    return Template(
        prompt='\n\n{examples}Review: """{text}"""\nAnswer:',
        layout=f"({fields})",
        separator=", ",
        prefix="Sentiment elements: [",
        suffix="]",
        empty="Sentiment elements: []",
        implicit_words=dict.fromkeys(TERMS, "null"),
        chat=True,
    )


def _instruction(template: Template) -> str:
    unstated = (
        ', or write "null" if the review only implies them' if template.implicit_words else ""
    )
    has_terms = any(term in template.elements for term in TERMS)
    # Shown a list of placeholders instead, small models write a tuple for every category.
    labels = list(template.polarity_words)
    polarity = "positive" if "positive" in labels else labels[-1]
    extra = {name: kind.values[len(kind.values) // 2] for name, kind in template.fields.items()}
    shown = SentimentTuple("screen", "its category", "bright", polarity, extra=extra)
    lines = [
        "Extract the opinions from a review. Give each opinion as a tuple of strings.",
        *(f"- {element}: {_meaning(template, element)}" for element in template.order),
        *([f"Copy words exactly as they stand{unstated}."] if has_terms else []),
        'Reply with one line and nothing else. For "The screen is bright." the form is:',
        template.target_for([shown]),
    ]
    return "\n".join(lines)


def _meaning(template: Template, name: str) -> str:
    if name in _MEANINGS:
        return _MEANINGS[name]
    if name in template.fields:
        return placeholders.escape(template.fields[name].meaning, ())
    *others, last = (f'"{word}"' for word in template.polarity_words.values())
    return placeholders.escape(f"{', '.join(others)} or {last}" if others else last, ())


_BUILDERS: dict[str, Callable[[Elements], Template]] = {
    "mvp": partial(_marked, "[A] [O] [C] [S]", " [SSEP] "),
    "markers": partial(_marked, "[A] [O] [C] [P]", " [;] "),
    "dlo": _dlo,
    "tree": _tree,
    "otg": _otg,
    "paraphrase": _paraphrase,
    "gas": _gas,
    "llm": _llm,
}
TEMPLATES = tuple(_BUILDERS)


def _with_prompt(template: Template, prompt: str, marked: Elements) -> Template:
    """`marked` are the elements whose markers the prompt holds."""
    if marked and set(marked) != set(template.elements):
        raise ValueError(
            f"The prompt {prompt!r} has markers for {', '.join(marked)}, but the task has "
            f"{', '.join(template.elements)}. Give a marker for each of those, or none."
        )
    return replace(template.reordered(marked or template.order), prompt=prompt)


def _with_fields(template: Template, name: str, fields: Fields) -> Template:
    form, end = _FIELD_FORMS[name]
    written = "".join(form.replace("NAME", str(field)) for field in fields)
    return replace(
        template, layout=template.layout.removesuffix(end) + written + end, fields=fields
    )


def _with_polarities(template: Template, polarities: Sequence[str] | Mapping[str, str]) -> Template:
    """A listed label is written as it is, unless the template has a word for it."""
    if isinstance(polarities, str):
        raise ValueError("polarities must be a list of labels, not one string.")
    if not isinstance(polarities, Mapping):
        polarities = {label: template.polarity_words.get(label, label) for label in polarities}
    return replace(template, polarity_words=dict(polarities))


def get_template(
    name: str,
    task: str,
    order: Order | None = None,
    *,
    prompt: str | None = None,
    instruction: str | None = None,
    examples: Iterable[Example] = (),
    fields: Fields | None = None,
    polarities: Sequence[str] | Mapping[str, str] | None = None,
    system: str = "",
) -> Template:
    """A built-in template for a task. `instruction` and few-shot `examples` are for `llm`.

    `prompt` replaces the template's own, and the order of its markers becomes the answer's.
    `fields` follow the elements. `polarities` lists your own labels, or maps them to the model's
    words. A `system` prompt makes any template a chat.
    """
    if name not in _BUILDERS:
        raise ValueError(f"Unknown template {name!r}. Choose one of: {', '.join(TEMPLATES)}.")
    template = _BUILDERS[name](task_elements(task))
    if task == "aste":  # it has no implicit terms, which leaves "it" free to be an aspect
        template = replace(template, implicit_words={})
    if fields:
        template = _with_fields(template, name, fields)
    if polarities is not None:
        template = _with_polarities(template, polarities)
    if system:
        template = replace(template, system=system, chat=True)
    if prompt is not None:
        template = _with_prompt(template, prompt, _BUILDERS[name](ELEMENTS).marked_in(prompt))
    if order:
        template = template.reordered(order)
    examples = list(examples)
    if name != "llm" or prompt is not None:
        if instruction is not None or examples:
            raise ValueError(
                "Only the llm template, with its own prompt, takes an instruction or examples."
            )
        return template
    if any(not set(template.elements) <= set(example.elements) for example in examples):
        raise ValueError(f"The examples are not labelled with all of {template.elements}.")
    answers = (template.target_for(filter(template.can_write, shot.tuples)) for shot in examples)
    shown = (
        f"{template.prompt_for(example.text).lstrip()} {answer}\n\n"
        for example, answer in zip(examples, answers, strict=True)
    )
    lead = _instruction(template) if instruction is None else instruction.strip()
    return replace(template, prompt=lead + template.prompt, examples="".join(shown))
