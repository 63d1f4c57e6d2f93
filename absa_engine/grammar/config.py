"""What the engine must know about a checkpoint, beyond its weights."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from absa_engine.grammar.normalisation import STEPS
from absa_engine.grammar.templates import Template, get_template
from absa_engine.schema import category_key, task_elements

CONFIG_NAME = "absa_engine.json"
FORMAT_VERSION = 1
MAX_CATEGORIES = 10_000


@dataclass(frozen=True)
class Config:
    template: Template
    categories: tuple[str, ...]
    normalisation: tuple[str, ...]
    allow_empty: bool

    @classmethod
    def resolve(
        cls,
        template: str | Template | None = None,
        task: str | None = None,
        categories: Sequence[str] | None = None,
        normalisation: Sequence[str] = (),
        allow_empty: bool = False,
    ) -> "Config":
        """Check the settings as users give them."""
        template = _resolve_template(template, task)
        return cls(
            template,
            _resolve_categories(categories) if "category" in template.elements else (),
            _resolve_normalisation(normalisation),
            allow_empty,
        )

    @classmethod
    def load(cls, path: Path | None, **given: Any) -> "Config":
        """A checkpoint's own settings, replaced by those that are given and not None."""
        settings = _read_settings(path) if path else {}
        if isinstance(given.get("template"), Template):
            settings.pop("task", None)
        settings.update((name, value) for name, value in given.items() if value is not None)
        return cls.resolve(**settings)


def _read_settings(path: Path) -> dict[str, Any]:
    """The arguments for `Config.resolve` that a checkpoint's config file holds."""
    try:
        settings = json.loads(path.read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} is not valid JSON: {error}.") from None
    if not isinstance(settings, dict) or settings.pop("version", None) != FORMAT_VERSION:
        raise ValueError(
            f'{path} must hold "version": {FORMAT_VERSION}. A later format needs a later release.'
        )
    if unknown := set(settings) - {"task", *(field.name for field in fields(Config))}:
        raise ValueError(f"{path} has unknown settings: {', '.join(sorted(unknown))}.")
    return settings


def _resolve_template(template: str | Template | None, task: str | None) -> Template:
    if isinstance(template, Template):
        if task is not None and task_elements(task) != template.elements:
            raise ValueError(f"The template writes {template.elements}, which is not {task}.")
        return template
    if template is None or task is None:
        raise ValueError(
            f"This model has no {CONFIG_NAME} that names its template and task. "
            "Give the ones that it was trained with, such as template mvp and task acos."
        )
    return get_template(template, task)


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
