"""What the engine must know about a checkpoint, beyond its weights."""

import json
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from absa_engine.data.destination import atomic_write
from absa_engine.grammar.built_in import get_template
from absa_engine.grammar.config_file import (
    FORMAT_VERSION,
    has_version_1_wording,
    read_settings,
    version_1_template,
)
from absa_engine.grammar.normalisation import STEPS
from absa_engine.grammar.templates import Order, Template, as_settings
from absa_engine.schema import POLARITIES, category_key, task_elements, task_with

CONFIG_NAME = "absa_engine.json"
MAX_CATEGORIES = 10_000
STRATEGIES = ("greedy", "sample", "beam", "self-consistency", "multi-view", "hybrid", "consensus")
_Lookup = Callable[[str, str], Template]  # by name and task


@dataclass(frozen=True)
class Config:
    template: Template
    categories: tuple[str, ...]
    normalisation: tuple[str, ...]
    allow_empty: bool
    views: tuple[tuple[str, ...], ...]  # the orders that the model was trained on, best first
    min_confidence: float
    entropy_threshold: float | None
    calibrated_for: str | None  # the strategy min_confidence was tuned for; None if user-set
    min_empty_confidence: float  # the confidence calibrated Greedy needs for an empty answer
    split: bool  # the model was trained on sentences, and not on whole reviews
    skip_non_answers: bool  # its training data finds no opinion in texts such as "No comment"

    @classmethod
    def resolve(
        cls,
        template: str | Template | Mapping[str, Any] | None = None,
        task: str | None = None,
        categories: Sequence[str] | None = None,
        normalisation: Sequence[str] = (),
        allow_empty: bool | None = None,
        views: Sequence[Order] = (),
        min_confidence: float = 0.0,
        entropy_threshold: float | None = None,
        calibrated_for: str | None = None,
        min_empty_confidence: float = 0.0,
        split: bool = True,
        skip_non_answers: bool = True,
    ) -> "Config":
        """Validate settings as users write them, and fill in the defaults."""
        template = resolve_template(template, task)
        if not isinstance(entropy_threshold, int | float | None):
            raise ValueError(f"entropy_threshold must be a number, not {entropy_threshold!r}.")
        if calibrated_for not in (None, *STRATEGIES):
            raise ValueError(
                f"calibrated_for must be one of {', '.join(STRATEGIES)}, not {calibrated_for!r}."
            )
        if allow_empty is None:
            # A model learns its template's word for no opinion. A chat model may be untrained.
            allow_empty = bool(template.empty.strip()) and not template.chat
        return cls(
            template,
            _resolve_categories(categories) if "category" in template.elements else (),
            _resolve_normalisation(normalisation),
            _checked_switch("allow_empty", allow_empty),
            tuple(template.reordered(view).order for view in views),
            checked_confidence(min_confidence),
            entropy_threshold,
            calibrated_for,
            checked_confidence(min_empty_confidence, "min_empty_confidence"),
            _checked_switch("split", split),
            _checked_switch("skip_non_answers", skip_non_answers),
        )

    @classmethod
    def load(cls, path: Path | None, **overrides: Any) -> "Config":
        """A checkpoint's stored settings, with the `overrides` that are not None."""
        version, stored = _read_settings(path) if path else (FORMAT_VERSION, {})
        overrides = {name: value for name, value in overrides.items() if value is not None}
        if "min_confidence" in overrides:
            stored.pop("calibrated_for", None)
        elif "min_confidence" in stored:
            stored.setdefault("calibrated_for", "greedy")
        by_name = version_1_template if version == 1 else get_template
        return cls.resolve(**stored | overrides | _template_settings(stored, overrides, by_name))

    def save(self, path: Path) -> None:
        settings = json.dumps({"version": FORMAT_VERSION} | as_settings(self), indent=2)
        with atomic_write(path) as file:
            file.write(f"{settings}\n".encode())


def checked_confidence(value: float, name: str = "min_confidence") -> float:
    if not isinstance(value, int | float) or not 0 <= value <= 1:
        raise ValueError(f"{name} must be from 0 to 1, not {value!r}.")
    return value


def _checked_switch(name: str, value: bool) -> bool:
    if value not in (True, False):
        raise ValueError(f"{name} must be true or false, not {value!r}.")
    return bool(value)


def _read_settings(path: Path) -> tuple[int, dict[str, Any]]:
    """A config file's version, and the arguments for `Config.resolve` that it holds."""
    version, settings = read_settings(path)
    if unknown := set(settings) - {"task", *(field.name for field in fields(Config))}:
        raise ValueError(f"{path} has unknown settings: {', '.join(sorted(unknown))}.")
    return version, settings


def _template_settings(
    stored: Mapping[str, Any], overrides: Mapping[str, Any], by_name: _Lookup
) -> dict[str, Any]:
    """Resolve template, task and views, given that the caller may override the first two."""
    settings = {**stored, **overrides}
    template, task = settings.get("template"), settings.get("task")
    if "template" not in stored or not overrides.keys() & {"template", "task"}:
        return {"template": resolve_template(template, task, by_name)}
    saved = resolve_template(stored["template"], stored.get("task"), by_name)
    task = overrides.get("task")
    if isinstance(template, str):
        task = task or task_with(saved.elements)
        if task and has_version_1_wording(saved, template, task):
            template = saved
        elif task and (saved.fields or saved.system or saved.polarity_words.keys() - POLARITIES):
            template = get_template(
                template,
                task,
                fields=saved.fields,
                polarities=list(saved.polarity_words),
                system=saved.system,
            )
    template = resolve_template(template, task, by_name)
    saved_views = (saved.reordered(view).order for view in stored.get("views", ()))
    views = [view for view in saved_views if view in template.usual_orders()]
    return {"template": template, "task": task, "views": overrides.get("views", views)}


def resolve_template(
    template: str | Template | Mapping[str, Any] | None,
    task: str | None,
    by_name: _Lookup = get_template,
) -> Template:
    if isinstance(template, Mapping):
        try:
            template = Template(**template)
        except (TypeError, AttributeError) as error:
            raise ValueError(f"The template's fields are wrong: {error}.") from None
    if isinstance(template, Template):
        if task is not None and task_elements(task) != template.elements:
            raise ValueError(f"The template writes {template.elements}, which is not {task}.")
        return template
    if not isinstance(template, str) or not isinstance(task, str):
        raise ValueError(
            f"This model has no {CONFIG_NAME} that names its template and task. "
            "Give the ones that it was trained with, such as template mvp and task acos."
        )
    return by_name(template, task)


def _resolve_categories(categories: Sequence[str] | None) -> tuple[str, ...]:
    if isinstance(categories, str):
        raise ValueError("categories must be a list of names, not one string.")
    distinct = tuple(dict.fromkeys(() if categories is None else categories))
    if not distinct:
        raise ValueError("The category list is empty or missing. This task needs categories.")
    if len(distinct) > MAX_CATEGORIES:
        raise ValueError(f"Got {len(distinct)} categories. The limit is {MAX_CATEGORIES}.")
    for category in distinct:
        if not isinstance(category, str) or not category_key(category):
            raise ValueError(f"The category {category!r} is not a name. Remove it.")
    [(key, count)] = Counter(map(category_key, distinct)).most_common(1)
    if count > 1:
        raise ValueError(f"The category {key!r} is listed in {count} spellings. Keep one.")
    return distinct


def _resolve_normalisation(steps: Sequence[str]) -> tuple[str, ...]:
    if isinstance(steps, str) or not set(steps) <= set(STEPS):
        raise ValueError(f"normalisation must be a list out of {list(STEPS)}, not {steps!r}.")
    return tuple(steps)
