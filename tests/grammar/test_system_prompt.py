"""A template's system prompt, wherever a prompt is built or recognised."""

from copy import deepcopy

import pytest

from absa_engine import Engine, HostedBatch, get_template
from tests.builders import CATEGORIES, engine_for, prompts_and_start, tiny_model, tokenizer

TEMPLATE = get_template("mvp", "acsa", system="Judge {categories}.")
SYSTEM = 'Judge "food quality", "food style_options", "service general".'
MESSAGES = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": "Good. [C] [S]"}]


def test_a_chat_model_gets_a_system_message_in_extract_and_generate():
    engine = engine_for(tiny_model("llama"), template=TEMPLATE, task=None)
    chat = engine.tokenizer.apply_chat_template(
        [MESSAGES], add_generation_prompt=True, return_tensors="pt", return_dict=True
    )
    [prompt] = prompts_and_start(engine, ["Good."])[0]
    assert prompt == chat["input_ids"][0].tolist()
    [found] = engine.extract("Good.", max_new_tokens=20)
    written = engine.generate(**chat, max_new_tokens=20)[0, len(prompt) :]
    assert tuple(written.tolist()) == found.token_ids


def test_without_a_chat_template_it_stands_before_the_prompt():
    engine = engine_for(tiny_model("bart"), template=TEMPLATE, task=None)
    [prompt] = prompts_and_start(engine, ["Good."])[0]
    assert engine.tokenizer.decode(prompt[1:-1]) == f"{SYSTEM}\n\nGood. [C] [S]"
    assert engine.runtime.frames.text(prompt) == "Good."


@pytest.mark.parametrize(
    "chat_template",
    [
        "{% if messages[0].role == 'system' %}{{ raise_exception('No system role') }}{% endif %}",
        "{{ messages[-1].content }}",
    ],
)
def test_a_chat_template_that_cannot_show_it_is_an_error(chat_template):
    own = deepcopy(tokenizer("smollm2"))
    own.chat_template = chat_template
    engine = Engine(tiny_model("llama"), own, template=TEMPLATE, categories=CATEGORIES)
    with pytest.raises(ValueError, match="refuses or drops a system message"):
        engine.extract("Good.")


def test_markers_that_it_explains_do_not_set_the_order():
    template = get_template("mvp", "e2e", prompt="[A] [S] {text}", system="[A] is a term, [S] not.")
    engine = engine_for(tiny_model("llama"), template=template, task=None)
    [usual] = prompts_and_start(engine, ["Good."])[0]
    other = engine.runtime.frames.reordered(usual, ("polarity", "aspect"))
    assert engine.runtime.frames.order(other) == ("polarity", "aspect")
    assert engine.tokenizer.decode(other) == engine.tokenizer.decode(usual).replace(
        "[A] [S]", "[S] [A]"
    )


def test_a_hosted_batch_has_the_message():
    [request] = HostedBatch(template=TEMPLATE, categories=CATEGORIES).requests(["Good."], "any")
    assert request["body"]["messages"] == MESSAGES
