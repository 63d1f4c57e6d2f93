import json
import shutil
import subprocess
from xml.etree import ElementTree

import pytest

from absa_engine import Consensus, Example, Greedy, Hybrid, profile
from absa_engine.profiling.recorder import PHASES
from tests.builders import quad
from tests.scripted import fix_draws, scripted_engine

TEXT = "soup and bread were good <script>document.title='run'</script><img src=x> & {{ 1 }}"
SOUP, BREAD = quad("soup"), quad("bread")


@pytest.fixture
def engine(monkeypatch):
    """Greedy writes soup, and four samples in five write bread."""
    fix_draws(monkeypatch, [0.1, 0.9, 0.9, 0.9, 0.9])
    return scripted_engine({(SOUP,): 0.55, (BREAD,): 0.45})


@pytest.mark.parametrize(
    ("gold", "outcome"),
    [
        ([BREAD], {"fixed": 1, "broke": 0, "wrong before": 1, "fixable": 1}),
        ([SOUP], {"fixed": 0, "broke": 1, "wrong before": 0, "fixable": 0}),
        ([quad("were")], {"fixed": 0, "broke": 0, "wrong before": 1, "fixable": 0}),
        (None, {}),
    ],
)
def test_a_rollback_that_changes_the_answer(engine, gold, outcome):
    report = profile(engine, [Example(TEXT, gold) if gold else TEXT], runs=1)
    assert report.outcomes["aspect"] == {"rollbacks": 1, "changed": 1} | outcome
    assert report.outcomes["all"] == report.outcomes["aspect"]
    expected = next((name for name in ("fixed", "broke") if outcome.get(name)), "changed")
    assert report.sentences[0].outcome == expected
    [rollback] = report.sentences[0].rollbacks
    assert [(one.values[0], one.votes, one.won[0]) for one in rollback.pool] == [
        ("bread", 4, True),
        ("soup", 1, False),
    ]
    entropies = {token.text: token.entropy for token in report.sentences[0].tokens}
    assert entropies["bread"] == pytest.approx(0.688, abs=1e-3)


def test_an_outvoted_sample_is_shown_as_far_as_it_was_written(engine, monkeypatch):
    fix_draws(monkeypatch, [0.1, 0.1, 0.1, 0.9, 0.9])
    report = profile(engine, [TEXT], runs=1)
    winner, loser = report.sentences[0].rollbacks[0].pool
    assert (len(winner.values), winner.votes, winner.finished) == (4, 3, True)
    assert (loser.values, loser.votes, loser.finished) == (["bread"], 2, False)
    assert report.as_html().count('<tr class="unfinished">') == 1


def test_a_rollback_that_keeps_the_answer(engine, monkeypatch):
    fix_draws(monkeypatch, [0.1] * 5)
    report = profile(engine, [Example(TEXT, [SOUP]), Example(" ")], runs=1)
    assert report.outcomes["all"] == dict.fromkeys(report.outcomes["all"], 0) | {"rollbacks": 1}
    assert report.rollback.rollbacks_per_text == 0.5


def test_a_right_value_that_is_outvoted_counts_towards_the_ceiling(engine, monkeypatch):
    fix_draws(monkeypatch, [0.1, 0.1, 0.1, 0.9, 0.9])
    report = profile(engine, [Example(TEXT, [BREAD])], runs=1, constraint="none")
    assert (report.outcomes["all"]["fixed"], report.outcomes["all"]["fixable"]) == (0, 1)


def test_consensus():
    engine = scripted_engine({(SOUP,): 0.55, (BREAD,): 0.45})
    report = profile(
        engine, [Example(TEXT, [SOUP, BREAD])], strategy=Consensus(support=0.4), runs=1
    )
    [sentence] = report.sentences
    lines = [(t.values[0], t.in_greedy, t.in_answer, round(t.support, 2)) for t in sentence.tuples]
    assert lines == [("soup", True, True, 0.55), ("bread", False, True, 0.45)]
    assert sentence.outcome == "fixed"
    assert report.phases["Consensus"].tokens["resample"] > 0
    assert "<td>0.45</td>" in report.as_html()


@pytest.mark.parametrize(
    ("gold", "answer"),
    [
        ([BREAD] * 3, "Yes. F1 went from 0.0 to 100.0"),
        ([SOUP] * 3, "No, it did harm."),
        ([SOUP, BREAD, BREAD], "Not measurably."),
    ],
)
def test_the_headline_says_whether_it_helped(engine, gold, answer):
    examples = [Example(f"{TEXT} {number}", [label]) for number, label in enumerate(gold)]
    assert profile(engine, examples, runs=1).answers()["Did it help?"].startswith(answer)


def test_the_phases_differences_add_up_to_the_overhead(engine):
    report = profile(engine, [TEXT, "soup or bread is good", "good soup"], runs=3, call_size=2)
    extra = report.greedy.seconds_per_100 * (report.overhead - 1)
    assert sum(report.extra_seconds.values()) == pytest.approx(extra)


def test_phases_count_tokens_and_never_the_same_moment_twice(engine):
    greedy, hybrid = profile(engine, [TEXT], runs=1).phases.values()
    [prompt] = engine.runtime.grammar.prompter.prompts([TEXT], engine.runtime.conventions)
    assert greedy.tokens["encode or prefill"] == hybrid.tokens["encode or prefill"] == len(prompt)
    assert hybrid.tokens["resample"] > 0 == greedy.tokens.get("resample", 0)
    assert [name for name in PHASES if not greedy.seconds_per_100[name]] == [
        "restore",
        "resample",
        "vote",
    ]
    assert min(hybrid.seconds_per_100.values()) > 0  # "other" too, which is what remains


def test_json_and_perfetto(engine):
    report = profile(engine, [Example(TEXT, [BREAD])], runs=1)
    figures = json.loads(report.as_json())
    assert (figures["greedy"]["f1"], figures["rollback"]["f1"]) == (0, 100)
    events = json.loads(report.as_perfetto())["traceEvents"]
    assert {"vote", "restore", "forward"} <= {one["name"] for one in events if one["ph"] == "X"}
    with pytest.raises(ValueError, match="Hybrid or Consensus"):
        profile(engine, [TEXT], strategy=Greedy())


def test_sweeps():
    engine = scripted_engine({(SOUP,): 0.55, (BREAD,): 0.45})
    report = profile(engine, [TEXT], strategy=Hybrid("element"), runs=1, sweep=True)
    assert [row.rollbacks_per_text for row in report.sweeps["threshold"].values()] == [
        1,
        1,
        1,
        0,
        0,
    ]
    assert list(report.sweeps["rollbacks"]) == [2, 3, 5, 7, 10]
    assert "Sweep of threshold" in report.as_text()
    assert report.as_html().count("<img") == 3


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_page_in_chromium(engine, tmp_path):
    page, frame = tmp_path / "report.html", tmp_path / "frame.html"
    labels = {TEXT: [BREAD], "soup, bread: good": [SOUP], "good soup and bread": [], " ": []}
    report = profile(engine, [Example(*pair) for pair in labels.items()], runs=1, data=TEXT)
    page.write_text(report.as_html(), encoding="utf-8")
    frame.write_text(
        """<script>function look(page) { document.title = JSON.stringify({
          title: page.title,
          review: page.querySelector('.review').textContent,
          scripts: page.scripts.length,
          drawn: [...page.images].map(image => image.naturalWidth > 0),
          shaded: [...page.querySelector('article').querySelectorAll('.uncertain')].map(
            token => [token.textContent, getComputedStyle(token).backgroundColor]),
          winner: page.querySelector('.pool .won').textContent,
          gold: page.querySelector('.tuples tr:nth-child(2)').textContent,
          filters: [...page.querySelectorAll('nav input')].map(filter => {
            filter.click();
            const shown = [...page.querySelectorAll('article')].filter(a => a.offsetParent);
            return [filter.id, shown.length];
          }),
        }) }</script><iframe src="report.html" onload="look(this.contentDocument)"></iframe>"""
    )
    flags = "--headless --no-sandbox --allow-file-access-from-files --disable-background-networking"
    command = [
        "chromium",
        *flags.split(),
        f"--user-data-dir={tmp_path}",
        "--dump-dom",
        frame.as_uri(),
    ]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    title = dom[dom.index("<title>") : dom.index("</title>") + len("</title>")]
    assert json.loads(ElementTree.fromstring(title).text) == {
        "title": "Rollback profile",
        "review": TEXT,
        "scripts": 0,
        "drawn": [True],
        "shaded": [["bread", "rgba(255, 140, 40, 0.46)"]],
        "winner": "bread",
        "gold": f"bread{BREAD.category}goodpositive✓✓",
        "filters": [["all", 4], ["changed", 3], ["fixed", 1], ["broke", 1]],
    }
