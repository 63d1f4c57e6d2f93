"""Prepares labelled examples for training: the dev split, and the Config that they imply."""

import random
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from absa_engine.data.text_files import located
from absa_engine.grammar.built_in import get_template
from absa_engine.grammar.config import Config
from absa_engine.grammar.templates import Order, Template
from absa_engine.metrics import with_fields
from absa_engine.schema import (
    Example,
    category_key,
    fields_of,
    is_unnamed_field,
    task_with,
    term_key,
    tuple_key,
)
from absa_engine.sentences.non_answers import is_non_answer
from absa_engine.sentences.splitting import are_whole_reviews

_DEV_SHARE = 0.1


def split_off_dev(examples: Sequence[Example]) -> tuple[list[Example], list[Example]]:
    """9:1, the same for every seed. Copies of a sentence stay on one side."""
    texts = list(dict.fromkeys(term_key(example.text) for example in examples))
    if len(texts) < 2:
        raise ValueError("Training needs at least two different sentences, or dev data.")
    held_out = set(random.Random(0).sample(texts, max(round(_DEV_SHARE * len(texts)), 1)))
    return (
        [example for example in examples if term_key(example.text) not in held_out],
        [example for example in examples if term_key(example.text) in held_out],
    )


def config_for(
    training: Sequence[Example],
    dev: Sequence[Example],
    template: Any,
    task: str | None,
    categories: Sequence[str] | None,
    normalisation: Sequence[str],
    views: int | Sequence[Order],
    language: str | None,
    polarities: Sequence[str] | None = None,
    system: str = "",
) -> Config:
    """The task, the categories and a built-in template's fields default to those of the labels."""
    examples = [*training, *dev]
    labelled = set.intersection(*(set(example.elements) for example in examples))
    if isinstance(template, str):
        if (task := task or task_with(labelled)) is None:
            raise ValueError(f"No task has just {sorted(labelled)}, which the labels give.")
        fields = fields_of(examples)
        template = get_template(template, task, fields=fields, polarities=polarities, system=system)
    elif polarities is not None or system:
        raise ValueError(
            "polarities and system are for a built-in template. "
            "In your own, set polarity_words and system."
        )
    names = (t.category for example in examples for t in example.tuples if t.category)
    by_key = {category_key(name): name for name in sorted(set(names), reverse=True)}
    with_opinions = [bool(example.tuples) for example in training if is_non_answer(example.text)]
    config = Config.resolve(
        template,
        task,
        sorted(by_key.values()) if categories is None else categories,
        normalisation,
        allow_empty=any(not example.tuples for example in training),
        split=not are_whole_reviews((example.text for example in training), language),
        skip_non_answers=2 * sum(with_opinions) <= len(with_opinions),
    )
    if missing := set(config.template.elements) - labelled:
        raise ValueError(f"The task needs {min(missing)} labels, which the data does not have.")
    if config.categories and (extra := by_key.keys() - set(map(category_key, config.categories))):
        raise ValueError(f"The data has the category {by_key[min(extra)]!r}. Add it to the list.")
    _check_fields(examples, config.template)
    orders = _orders(config.template, views)
    return replace(config, template=config.template.reordered(orders[0]), views=orders)


def teachable(examples: Sequence[Example], template: Template) -> list[Example]:
    """Keep only each example's distinct tuples that the template can write.

    A sentence that loses all its tuples is left out: it must not teach the empty answer.
    """
    usable, compared = [], [name for name in template.order if name not in template.numbers]
    for example in examples:
        writable = (
            with_fields(t, template.fields) for t in example.tuples if template.can_write(t)
        )
        distinct = {tuple_key(label, compared): label for label in writable}
        if example.text.strip() and (distinct or not example.tuples):
            usable.append(replace(example, tuples=list(distinct.values())))
    return usable


def _check_fields(examples: Sequence[Example], template: Template) -> None:
    """Refuse a value that a field does not allow now: scoring would, but only after an epoch."""
    for example in examples:
        for label in example.tuples:
            with located(f"a label of {example.text!r:.80}"):
                with_fields(label, template.fields)
    keys = {key for example in examples for label in example.tuples for key in label.extra}
    if not template.fields and (unused := [*fields_of(examples), *filter(is_unnamed_field, keys)]):
        warnings.warn(
            f"The labels have the field {unused[0]!r}, which the template does not write. "
            "To learn it, name it with fields= or --field.",
            stacklevel=4,
        )


def _orders(template: Template, views: int | Sequence[Order]) -> tuple[tuple[str, ...], ...]:
    if isinstance(views, int):
        most = len(template.usual_orders())
        if not 1 <= views <= most:
            raise ValueError(f"This task has from 1 to {most} views, not {views}.")
        orders = template.usual_orders()[:views]
    else:
        orders = list(dict.fromkeys(template.reordered(view).order for view in views))
    if len(orders) > 1 and not template.markers:
        raise ValueError("Several views need markers that show the order, as mvp and dlo have.")
    return tuple(orders or [template.order])
