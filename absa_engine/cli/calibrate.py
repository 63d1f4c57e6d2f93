"""Pick the confidence and entropy thresholds on a dev file, and store them with the checkpoint."""

import os
from argparse import ArgumentParser, Namespace
from pathlib import Path

from absa_engine.cli import options
from absa_engine.grammar.config import CONFIG_NAME


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", help="labelled dev data; never the test set")
    options.add_group(parser, "input", options.INPUT)
    options.add_engine_arguments(parser)


def run(arguments: Namespace) -> None:
    folder = Path(arguments.model or "").expanduser()
    if not arguments.model or not folder.is_dir() or not os.access(folder, os.W_OK):
        raise ValueError("calibrate writes to the checkpoint. Give --model a writable folder.")
    if arguments.min_confidence is not None or arguments.seed is not None:
        raise ValueError("calibrate chooses --min-confidence and --seed itself.")
    template = options.checkpoint_config(arguments).template
    examples = options.labelled_data(arguments, arguments.file, template)
    decoding = options.decoding_arguments(arguments)
    engine = options.load_engine(arguments)
    from absa_engine.calibration import calibrate

    result = calibrate(engine, examples, progress=True, **decoding)
    confidence, threshold = result.min_confidence, result.entropy_threshold
    result.applied_to(engine.config).save(folder / CONFIG_NAME)
    before, after = result.by_confidence[0.0], result.by_confidence[confidence]
    hybrid_f1 = result.by_entropy[threshold]
    print(f"min_confidence     {confidence:.2f}  F1 {after:.2f}, from {before:.2f} without it")
    print(f"calibrated_for     {result.strategy}")
    print(f"entropy_threshold  {threshold:.2f}  F1 {hybrid_f1:.2f} with Hybrid")
    print(f"Stored in {folder / CONFIG_NAME}")
