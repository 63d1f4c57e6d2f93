"""What a figure was measured on, which every report names."""

import platform
from dataclasses import dataclass
from importlib.metadata import version

from absa_engine.backends.devices import describe
from absa_engine.engine import Engine


@dataclass(frozen=True)
class Provenance:
    model: str
    data: str
    hardware: str
    versions: dict[str, str]

    @classmethod
    def of(cls, engine: Engine, data: str, texts: int, is_labelled: bool) -> "Provenance":
        runtime, base = engine.model_runtime, engine.model_runtime.model_config.name_or_path
        given = engine.loading["model"] or "the default model" if engine.loading else "a live model"
        model = f"{given} ({base})" if base and base != str(given) else str(given)
        size = f"{texts} {'labelled' if is_labelled else 'unlabelled'} text{'s' * (texts != 1)}"
        versions = {name: version(name) for name in ("absa-engine", "torch", "transformers")}
        versions["Python"] = platform.python_version()
        return cls(model, f"{data}, {size}" if data else size, describe(runtime.device), versions)

    def lines(self) -> list[str]:
        versions = ", ".join(f"{name} {number}" for name, number in self.versions.items())
        facts = vars(self) | {"versions": versions}
        return [f"{name.capitalize()}: {fact}" for name, fact in facts.items()]
