"""Table 4 of Bao et al. (2025): train on each data set, then score Greedy and Hybrid on it.

Each reading of the paper is tried on the dev set. The test set is for the published method, and
for the same under our constraint. The same command goes on where a killed one stopped.
"""

from argparse import ArgumentParser
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from statistics import fmean
from typing import Any

from hybrid_readings import READINGS

from absa_engine import Engine, Example, Prediction, read_dataset, train
from absa_engine.cli import options
from absa_engine.cli.train import RECIPE
from absa_engine.evaluation.intervals import half_interval, plus_minus
from absa_engine.evaluation.significance import f1_over_seeds, gain_interval
from absa_engine.metrics import compare
from absa_engine.models.checkpoint import silence_loading
from absa_engine.profiling import findings
from absa_engine.profiling.recorder import Recorder
from absa_engine.terminal_output import markdown
from absa_engine.training.run_folder import RunFolder

FOLDERS = {
    "restaurant": "acos/rest16",
    "laptop": "acos/laptop16",
    "phone": "en-Phone",
    "rest15": "asqp/rest15",
    "rest16": "asqp/rest16",
}
PARTS = {"dev": list(READINGS), "test": ["as published", "under our constraint"]}
COUNTS = ("wrong before", "fixable", "fixed", "broke")
HEADER = ["reading", "Greedy", "Hybrid", "gain", "rollbacks a sentence", *COUNTS]


def rows(
    engine: Engine, gold: Sequence[Example], readings: Sequence[str], seeds: int
) -> Iterator[list[str]]:
    """Nothing is filtered by confidence, as in the paper. Counts are means over the seeds."""

    def extract(**settings: Any) -> list[Prediction]:
        return engine.extract([e.text for e in gold], min_confidence=0, split=False, **settings)

    greedy_under = cache(extract)
    for name in readings:
        strategy, change, constraint = READINGS[name]
        greedy, scored, votes = greedy_under(constraint=constraint), [], Counter[str]()
        for seed in range(seeds):
            with change:
                trace = Recorder()
                answers = extract(strategy=strategy, constraint=constraint, seed=seed, trace=trace)
            scored.append(compare(answers, gold))
            sentences = list(map(findings.sentence, greedy, answers, gold, [trace] * len(gold)))
            votes.update(findings.count_votes(sentences)["all"])
        baseline, scores = [compare(greedy, gold)], [run.score.f1 for run in scored]
        gain = f1_over_seeds(scored) - f1_over_seeds(baseline)
        yield [
            name,
            f"{f1_over_seeds(baseline):.1f}",
            plus_minus(fmean(scores), half_interval(scores)),
            "{:+.1f} ({:+.1f} to {:+.1f})".format(gain, *gain_interval(baseline, scored)),
            f"{votes['rollbacks'] / seeds / len(gold):.2f}",
            *(f"{votes[count] / seeds:.1f}" for count in COUNTS),
        ]


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help=f"holds {', '.join(FOLDERS.values())}")
    parser.add_argument("--output", type=Path, required=True, help="for the trained models")
    parser.add_argument("--only", nargs="+", choices=FOLDERS, default=list(FOLDERS))
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--seeds", default=5, help="of Hybrid (default: 5)", **options.COUNT)
    options.add_group(parser, "recipe", RECIPE)
    arguments = parser.parse_args()
    recipe = options.with_files_read(options.given_of(arguments, RECIPE))
    silence_loading()
    for name in arguments.only:
        data, model = arguments.data / FOLDERS[name], arguments.output / name
        if not RunFolder(model).is_finished:
            examples, dev = read_dataset(data / "train.txt"), read_dataset(data / "dev.txt")
            train(examples, model, dev=dev, calibrate=False, progress=True, **recipe)
        engine = Engine.from_pretrained(model, device=arguments.device)
        for part in arguments.parts:
            found = rows(engine, read_dataset(data / f"{part}.txt"), PARTS[part], arguments.seeds)
            print(f"\n{name}, {part}\n{markdown(HEADER, list(found))}", flush=True)


if __name__ == "__main__":
    main()
