import pytest

from absa_engine import Engine
from tests.builders import CATEGORIES, engine_for, prompts_and_start, tiny_model, tokenizer


@pytest.mark.parametrize(
    ("kind", "first", "last", "start"),
    [("mbart-50", "fr_XX", "</s>", ["</s>", "fr_XX"]), ("mbart-25", "▁soup", "fr_XX", ["fr_XX"])],
)
def test_mbart_language_tokens(kind, first, last, start):
    own = tokenizer(kind)
    engine = Engine(tiny_model("mbart"), own, template="gas", task="tasd", categories=CATEGORIES)
    for language in ("fr", "fr_XX"):
        [prompt], tokens = prompts_and_start(engine, ["soup"], language=language)
        assert own.convert_ids_to_tokens([prompt[0], prompt[-1], *tokens]) == [first, last, *start]
    assert own.src_lang == "en_XX"
    with pytest.raises(ValueError, match="needs a language"):
        engine.extract("soup")
    with pytest.raises(ValueError, match="no language 'xx'"):
        engine.extract("soup", language="xx")


def test_barts_generation_config_gives_start_tokens_and_nothing_else():
    model = tiny_model("bart")
    expected = engine_for(model).extract("good soup", max_new_tokens=60)
    model.generation_config.update(forced_bos_token_id=0, no_repeat_ngram_size=1, num_beams=4)
    engine = engine_for(model)
    assert prompts_and_start(engine, [], "none")[1] == [2, 0]
    assert engine.extract("good soup", max_new_tokens=60) == expected
