import json
import math
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from absa_engine import Beam, Consensus, Engine, Example, Hybrid, MultiView, Sample, benchmark
from absa_engine.backends import devices
from absa_engine.benchmarking import peak_memory
from absa_engine.benchmarking.engine_contender import EngineContender
from absa_engine.benchmarking.variants import as_variant
from absa_engine.cli.main import main
from tests.builders import TEXTS, quad
from tests.scripted import fix_draws, scripted_engine

SOUP, BREAD = quad("soup"), quad("bread")
SENTENCES = [f"soup and bread were good on day {day}" for day in range(12)]
GOLD = [Example(text, [BREAD]) for text in SENTENCES]


@pytest.fixture
def engine():
    return scripted_engine({(SOUP,): 0.55, (BREAD,): 0.45})


@pytest.mark.parametrize(
    ("spec", "decoding", "loading"),
    [
        ("hybrid:threshold=0.3", {"strategy": Hybrid(threshold=0.3)}, {}),
        ("Hybrid:span=element:top-k=none", {"strategy": Hybrid("element", top_k=None)}, {}),
        ("beam:width=8,margin=inf", {"strategy": Beam(8, margin=math.inf)}, {}),
        ("multi-view:views=AOCS,OACS,votes=1", {"strategy": MultiView(["AOCS", "OACS"], 1)}, {}),
        (
            "sample:constraint=none,dtype=bf16,quantize=none,graphs=true",
            {"strategy": Sample(), "constraint": "none"},
            {"dtype": "bf16", "quantize": None, "graphs": True},
        ),
    ],
)
def test_a_spec_names_a_strategy_a_constraint_and_a_precision(spec, decoding, loading):
    variant = as_variant(spec)
    assert (variant.name, variant.decoding, variant.loading) == (spec, decoding, loading)


@pytest.mark.parametrize(
    ("compare", "message"),
    [
        (["fast"], "Unknown strategy 'fast'"),
        (["greedy:width=8"], "Cannot read 'width=8'"),
        (["beam:8"], "setting=value"),
        (["beam:width=8,width=2"], "twice"),
        (["beam:width=wide"], "width must be"),
        (["greedy:constraint=some"], "Unknown constraint"),
        (["greedy:batch_size=big"], "batch_size must be"),
        (["sample:seed=none"], "seed cannot be"),
        (["greedy:min_confidence=high"], "min_confidence"),
        (["greedy:dtype=bfloat16"], "from_pretrained"),
        ("greedy", "List the strategies"),
        ([], "nothing to compare"),
    ],
)
def test_a_bad_spec_is_refused(engine, compare, message):
    with pytest.raises(ValueError, match=message):
        benchmark(engine, SENTENCES, compare)


def test_f1_gains_and_counts(engine, monkeypatch, lane_counts):
    fix_draws(monkeypatch, [0.1, 0.9, 0.9, 0.9, 0.9])
    gold = [*GOLD[:9], *(replace(example, tuples=[SOUP]) for example in GOLD[9:])]
    report = benchmark(engine, gold, ["greedy", Hybrid(threshold=0.5)], runs=2)
    greedy, hybrid = report.rows
    assert hybrid.strategy == "hybrid:threshold=0.5"
    assert (greedy.f1, hybrid.f1, hybrid.f1_gain) == (25, 75, 50)
    assert hybrid.f1_gain_interval[0] < 50 < hybrid.f1_gain_interval[1] <= 100
    assert (len(hybrid.runs), greedy.seeds, hybrid.seeds, hybrid.rollbacks_per_text) == (2, 1, 2, 1)
    assert hybrid.ratio == pytest.approx(hybrid.seconds_per_100 / greedy.seconds_per_100)
    assert hybrid.ratio_interval[0] <= hybrid.ratio <= hybrid.ratio_interval[1]
    assert 0 < greedy.latency_ms["p50"] <= greedy.latency_ms["p99"]
    lane_counts.clear()
    answers = engine.extract(SENTENCES)
    assert greedy.steps == len(lane_counts)
    assert greedy.tokens_kept == sum(len(answer.token_ids) for answer in answers)
    prompts = engine.runtime.grammar.prompter.prompts(SENTENCES, engine.runtime.conventions)
    assert len(prompts[0]) < greedy.prompt_tokens < sum(map(len, prompts))  # they share a prefix
    assert greedy.tokens_fed >= greedy.tokens_kept - len(SENTENCES)  # an end token is not fed


def test_drafts_are_counted_and_no_sentence_is_quicker_for_having_been_seen(engine):
    variant = as_variant("greedy:constraint=none").under({"split": False})
    one, other = EngineContender(engine, variant), EngineContender(engine, variant)

    def counts(contender, texts):
        trace = contender(texts, 0).result.trace
        return trace.steps, trace.guessed, trace.accepted

    cold = counts(one, SENTENCES[:1])
    assert counts(other, SENTENCES[:1]) == counts(one, SENTENCES[:1]) == cold
    steps, guessed, accepted = counts(one, SENTENCES[1:2])  # but the format has been learnt
    [answer] = engine.extract(SENTENCES[1:2], constraint="none")
    assert steps < cold[0]
    assert guessed >= accepted == len(answer.token_ids) - steps
    assert 0 < cold[1] > cold[2]


def test_each_run_of_a_sampling_strategy_has_its_own_seed(engine):
    compare = ["greedy", "sample:seed=3"]
    _, row = benchmark(engine, GOLD, compare, runs=4, seeds=3, call_size=5).rows
    answers = [engine.extract(SENTENCES, strategy=Sample(), seed=seed) for seed in (3, 4, 5)]
    right = [answer.tuples[0].aspect == "bread" for run in answers for answer in run]
    assert (row.seeds, len(row.runs)) == (3, 4)
    assert row.f1 == pytest.approx(100 * sum(right) / len(right))


def test_nothing_is_filtered_by_the_checkpoint_but_consensus_keeps_its_support():
    answers = {(SOUP,): 0.7, (BREAD,): 0.3}
    engine = scripted_engine(answers, min_confidence=0.9, calibrated_for="consensus")
    gold = [Example(SENTENCES[0], [SOUP])]
    rows = benchmark(engine, gold, [Consensus(), "greedy:min_confidence=0.8"], runs=1).rows
    assert [row.f1 for row in rows] == [100, 0]


def test_one_round_gives_no_interval_and_says_so(engine):
    report = benchmark(engine, SENTENCES[:2], ["greedy", "beam:width=2"], runs=1)
    assert [(row.ratio_interval, row.f1) for row in report.rows] == [((1, 1), None), (None, None)]
    assert "Not tight: the time of beam:width=2 is not known within 5%" in report.as_text()
    assert not report.plot().axes[0].yaxis.get_visible()


def test_a_files_name_stays_text_in_every_form(engine, tmp_path):
    report = benchmark(engine, GOLD[:2], runs=2, data="a_b|<i>$\\x{ 5%\x1b")
    assert "\x1b" not in report.as_text()
    assert r"a\_b\|\<i\>\$\\x{ 5%" in report.as_markdown()
    assert r"a\_b\textbar{}\textless{}i\textgreater{}\$\textbackslash{}x\{ 5\%" in report.as_latex()
    report.plot().savefig(tmp_path / "plot.svg")  # as maths, `$\x{` would raise


def test_timings_wait_for_the_gpu(engine, monkeypatch):
    waits = []
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "synchronize", lambda: waits.append(1))
    EngineContender(engine, as_variant("greedy").under({"split": False}))(SENTENCES[:1], 0)
    assert len(waits) == 2


def test_the_command_on_unlabelled_text(tiny_checkpoint, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("texts.txt").write_text("\n".join(TEXTS[:2]))
    command = f"bench texts.txt --model {tiny_checkpoint} --max-new-tokens 4 --runs 3 --no-memory"
    command += (
        " --json --output a.md --output a.tex --plot a.png --compare greedy greedy:dtype=bf16"
    )
    assert main(command.split()) == 0
    figures = json.loads(capsys.readouterr().out)
    rows = [(row["precision"], len(row["runs"]), row["tokens_kept"]) for row in figures["rows"]]
    assert [row[:2] for row in rows] == [("float32", 3), ("bfloat16", 3)]
    assert rows[0][2] <= 8
    assert (figures["model"], figures["data"]) == (
        str(tiny_checkpoint),
        "texts.txt, 2 unlabelled texts",
    )
    assert figures["versions"]["torch"] == torch.__version__
    assert all("bfloat16" in Path(name).read_text() for name in ("a.md", "a.tex"))
    assert Path("a.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.full
def test_peak_memory_is_not_that_of_the_process_that_asks(tiny_checkpoint):
    engine, ballast = Engine.from_pretrained(tiny_checkpoint), torch.ones(400_000_000)
    [row] = benchmark(engine, TEXTS[:1], runs=1, max_new_tokens=4).rows
    assert 100 < row.peak_memory_mb < ballast.nbytes / 1e6 < devices.peak_memory_mb()
    with pytest.warns(UserWarning, match="Cannot find the model"):
        assert peak_memory.in_fresh_process({"model": "./missing"}, {}, TEXTS) is None
