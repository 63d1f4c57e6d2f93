"""Training hyperparameters, and named presets from the papers."""

from dataclasses import dataclass, replace
from typing import Any

from absa_engine.setting_checks import check_settings, number, one_of, whole_number

METHODS = ("full", "lora", "qlora")
OPTIMIZERS = {"adamw": "adamw_torch_fused", "adafactor": "adafactor"}
SCHEDULES = ("linear", "constant", "cosine")
SELECTIONS = ("f1", "loss", "last")
PRECISIONS = ("float32", "bfloat16")


@dataclass(frozen=True)
class Recipe:
    """The defaults suit t5-small."""

    model: str = "google-t5/t5-small"
    template: Any = "mvp"  # a name, a Template or its fields
    method: str = "full"
    optimizer: str = "adamw"
    learning_rate: float = 5e-4
    schedule: str = "linear"
    warmup: float = 0.0  # the share of all steps
    epochs: int = 12
    batch_size: int = 16
    accumulation: int = 1  # batches in an optimiser step
    select_by: str = "f1"
    lora_rank: int = 16
    lora_alpha: float = 32
    dropout: float | None = None  # None keeps the model's own
    precision: str = "float32"  # bfloat16 is autocast
    gradient_checkpointing: bool = False

    def __post_init__(self) -> None:
        counts = ("epochs", "batch_size", "accumulation", "lora_rank")
        shares = {"warmup": self.warmup, "dropout": self.dropout or 0}
        sizes = {"learning_rate": self.learning_rate, "lora_alpha": self.lora_alpha}
        check_settings(
            self,
            {
                "method": one_of(self.method, METHODS),
                "optimizer": one_of(self.optimizer, OPTIMIZERS),
                "schedule": one_of(self.schedule, SCHEDULES),
                "select_by": one_of(self.select_by, SELECTIONS),
                "precision": one_of(self.precision, PRECISIONS),
                **{name: whole_number(getattr(self, name), 100_000) for name in counts},
                **{
                    n: (number(v)[0] and 0 <= v < 1, "from 0 to under 1") for n, v in shares.items()
                },
                **{n: (number(v)[0] and v > 0, "above 0") for n, v in sizes.items()},
            },
        )


RECIPES = {
    "default": Recipe(),
    # The embedded model. At rank 16 its adapter takes 13 MB in float16.
    "t5-base-lora": Recipe(
        "google-t5/t5-base",
        method="lora",
        learning_rate=1e-3,
        warmup=0.03,
        epochs=2,
        select_by="last",
        dropout=0.0,
        precision="bfloat16",
    ),
    # Šmíd et al. (2025), section 4.4.
    "mt5": Recipe("google/mt5-large", "markers", "full", "adafactor", 1e-4, "constant", epochs=20),
    "mbart": Recipe(
        "facebook/mbart-large-50", "markers", "full", "adamw", 1e-5, "constant", epochs=20
    ),
    "llama-qlora": Recipe(
        "meta-llama/Llama-3.1-8B-Instruct",
        "llm",
        "qlora",
        learning_rate=2e-4,
        schedule="constant",
        epochs=5,
        select_by="loss",
        lora_rank=64,
        lora_alpha=16,
        gradient_checkpointing=True,
    ),
    # Bao et al. (2025), section 5.1, which gives the model, LoRA and the epochs. The rest is ours.
    "bao-lora": Recipe(
        "meta-llama/Llama-2-7b-chat-hf",
        "tree",
        "lora",
        learning_rate=2e-4,
        epochs=20,
        gradient_checkpointing=True,
    ),
    # Their T5 rows. They give no learning rate, so it is that of Zhang et al. (2021) for T5-base.
    "bao-t5": Recipe("google-t5/t5-base", "tree", learning_rate=3e-4, epochs=20),
}


def get_recipe(recipe: str | Recipe = "default", **changes: Any) -> Recipe:
    if isinstance(recipe, str):
        if recipe not in RECIPES:
            raise ValueError(f"Unknown recipe {recipe!r}. Choose one of: {', '.join(RECIPES)}.")
        recipe = RECIPES[recipe]
    if unknown := changes.keys() - vars(recipe).keys():
        raise ValueError(f"A recipe has no setting {min(unknown)!r}.")
    return replace(recipe, **changes)
