"""Fields in long jobs."""

import pytest

from absa_engine import get_template, read_predictions
from absa_engine.bulk import answers
from absa_engine.bulk.journal import Journal
from absa_engine.cli.main import main
from tests.builders import engine_for, tiny_model
from tests.fields import STYLE, VA


@pytest.fixture
def predict(tmp_path, monkeypatch):
    """Gives each text's field values, as they are read back from the named output."""
    template = get_template("gas", "acsa", fields=VA | STYLE)
    engine = engine_for(model := tiny_model("t5"), template=template, task=None)
    model.save_pretrained(folder := tmp_path / "model")
    engine.tokenizer.save_pretrained(folder)
    engine.config.save(folder / "absa_engine.json")
    (tmp_path / "in.txt").write_text("\nGood soup.\nBad tea.\n")
    monkeypatch.setattr(answers, "_CHUNK_ROWS", 2)

    def run(name, *flags):
        command = ["predict", str(tmp_path / "in.txt"), "--model", str(folder), *flags]
        if main([*command, "--max-new-tokens", "40", "--output", str(tmp_path / name)]):
            return None
        return [[t.extra for t in one.tuples] for one in read_predictions(tmp_path / name)]

    return run


def test_a_resumed_job_has_the_fields_of_its_journal(predict, monkeypatch):
    append = Journal.append

    def append_and_stop(*given):
        append(*given)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Journal, "append", append_and_stop)
        assert predict("resumed.csv") is None
    whole = predict("whole.jsonl")
    assert predict("resumed.csv") == whole
    assert list(whole[1][0]) == ["valence", "arousal", "style"]


@pytest.mark.full
@pytest.mark.usefixtures("ray_cluster")
def test_workers_keep_them(predict):
    alone = predict("alone.jsonl")
    assert predict("ray.parquet", "--workers", "1") == alone
    assert alone[1]
