import pytest

from tests.builders import CATEGORIES, engine_for, tiny_model


@pytest.fixture(scope="session")
def tiny_checkpoint(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    engine = engine_for(
        model := tiny_model("t5"), template="gas", task="e2e", categories=CATEGORIES
    )
    model.save_pretrained(folder)
    engine.tokenizer.save_pretrained(folder)
    engine.config.save(folder / "absa_engine.json")
    return folder
