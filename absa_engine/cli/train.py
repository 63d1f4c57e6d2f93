"""Fine-tune a model on labelled sentences. The same command resumes an interrupted run."""

from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from functools import partial

from absa_engine.cli import options
from absa_engine.cli.options import COUNT, Options
from absa_engine.grammar.config import resolve_template
from absa_engine.schema import fields_of
from absa_engine.training import recipes


def _views(text: str) -> int | list[str]:
    return int(text) if text.isdecimal() else options.names(text)


RECIPE: Options = {
    "recipe": {"choices": recipes.RECIPES, "help": "the settings that those below replace"},
    "model": {"help": f"the base model: a folder or a Hub id (default: {recipes.Recipe.model})"},
    "template": options.MODEL["template"],
    "method": {"choices": recipes.METHODS},
    "optimizer": {"choices": recipes.OPTIMIZERS},
    "learning_rate": {"type": float, "metavar": "RATE"},
    "schedule": {"choices": recipes.SCHEDULES},
    "warmup": {"type": float, "metavar": "SHARE", "help": "of all steps"},
    "epochs": COUNT,
    "batch_size": COUNT,
    "accumulation": {"help": "batches in an optimiser step", **COUNT},
    "select_by": {"choices": recipes.SELECTIONS, "help": "the epoch to keep, on the dev data"},
    "lora_rank": COUNT,
    "lora_alpha": {"type": float, "metavar": "ALPHA"},
    "dropout": {"type": float, "metavar": "P", "help": "default: the model's own"},
    "precision": {"choices": recipes.PRECISIONS},
    "gradient_checkpointing": {"action": BooleanOptionalAction},
    "device": options.MODEL["device"],
}
_DATA: Options = {
    "task": {"help": f"{options.MODEL['task']['help']} (default: that of the labels)"},
    "categories": {"metavar": "FILE", "help": "one a line (default: those of the labels)"},
    "polarities": options.OWN_LABELS["polarities"],
    **options.SYSTEM,
    "normalisation": options.MODEL["normalisation"],
    "views": {"type": _views, "help": "train on several orders: a count, or as in AOCS,OACS"},
    "language": {"help": "mBART: of the texts, as in fr or fr_XX"},
    "seed": {"type": int, "help": "default: 0"},
    "calibrate": {"action": BooleanOptionalAction, "help": "pick thresholds on dev (default)"},
}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="file", help="labelled training data")
    parser.add_argument("--dev", metavar="FILE", help="default: a tenth of the training data")
    parser.add_argument("--output", required=True, metavar="FOLDER", help="for the trained model")
    options.add_group(parser, "data", _DATA | options.OWN_LABELS | options.INPUT)
    options.add_group(parser, "recipe", RECIPE)


def run(arguments: Namespace) -> None:
    settings = options.with_files_read(options.given_of(arguments, _DATA | RECIPE))
    own_template = None
    if not isinstance(settings.get("template", ""), str):
        if arguments.field:
            raise ValueError("--field is for a built-in template. Put the field in your own.")
        own_template = resolve_template(settings["template"], arguments.task)
    read = partial(options.labelled_data, arguments, template=own_template)
    examples = [example for file in arguments.files for example in read(file)]
    dev = read(arguments.dev) if arguments.dev else None
    if unread := dict(arguments.field or ()).keys() - fields_of(examples).keys():
        raise ValueError(
            f"The labels have no field {min(unread)!r}. It needs a key or a column of that name, "
            "or the end of each tuple, with values that --field allows."
        )
    from absa_engine.models.checkpoint import silence_loading
    from absa_engine.training.fine_tuning import train

    silence_loading()
    result = train(examples, arguments.output, dev=dev, progress=True, **settings)
    best = result.best
    print(f"Kept epoch {best.number}: dev F1 {best.dev_f1:.2f}, dev loss {best.dev_loss:.4f}.")
    print(f"An epoch took {result.seconds_per_epoch:.1f} s. Use it with --model {result.folder}")
