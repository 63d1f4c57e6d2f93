import random

import pytest

from absa_engine._native import (
    START,
    AnswerMemory,
    DraftStatistics,
    SuffixDrafter,
    TemplateDrafter,
    Unconstrained,
)
from absa_engine.grammar.constraints import Constraint
from absa_engine.grammar.word_tokens import word_tokens
from tests import builders
from tests.builders import TEXTS, engine_for, quad, tiny_model
from tests.scripted import scripted_engine

TEXT = "the sashimi was heavenly , as ever"


def context_after(written, automaton, vocabulary):
    state = START
    for token in vocabulary.encode([written])[0]:
        state = automaton.advance(state, token)
    return state, [token]


@pytest.mark.parametrize(
    ("written", "guessed"),
    [
        (" (", "NULL,"),
        (" (s", "ashimi,"),
        (" (sashimi, Food Quality, [heavenly,", " Positive"),
    ],
)
def test_guesses_in_a_template_without_spaces_before_terms(written, guessed):
    grammar = engine_for(tiny_model("llama"), template="tree").runtime.grammar
    vocabulary, automaton = grammar.vocabulary, Constraint(grammar, TEXT, "spans").automaton
    drafter = TemplateDrafter(
        automaton, grammar.unspaced_words(TEXT), vocabulary.trie, DraftStatistics()
    )
    (state, [token]), draft = context_after(written, automaton, vocabulary), b""
    while len(draft) < len(guessed):
        token, _ = drafter.guess(state, [token])
        state, draft = automaton.advance(state, token), draft + vocabulary.pieces([token])[0]
    assert draft.decode() == guessed


def test_choices_in_one_text_guide_the_guesses_in_another():
    grammar, statistics = (
        engine_for(tiny_model("t5"), template="mvp").runtime.grammar,
        DraftStatistics(),
    )
    vocabulary = grammar.vocabulary

    def drafting(text, written):
        automaton = Constraint(grammar, text, "spans").automaton
        drafter = TemplateDrafter(
            automaton, vocabulary.encode([text])[0], vocabulary.trie, statistics
        )
        return drafter, *context_after(f" [A] {written}", automaton, vocabulary)

    def guess(text, written):
        drafter, *context = drafting(text, written)
        return drafter.guess(*context)

    ends, at_first = guess("the soup was cold", "soup")
    [bar] = vocabulary.encode([" bar"])[0]
    for term in ("wine", "fish"):
        for text, chosen in ((f"{term} was good", ends), (f"a {term} bar", bar)):
            drafter, *context = drafting(text, term)
            drafter.learn(*context, chosen, 0.0)
    assert guess("the soup was cold", "soup")[0] == ends
    assert guess("the soup was cold", "soup")[1] > at_first
    assert guess("the soup bar was shut", "soup")[0] == bar
    assert guess("the soup is cold", "soup") == (ends, at_first)


def accepted_share(memory, prompt, answer):
    """Of an answer's tokens, those guessed rightly and with confidence. It is then learnt."""
    drafter, hits = SuffixDrafter(Unconstrained([]), prompt, memory), 0
    for position, token in enumerate(answer):
        guessed, chance = drafter.guess(START, answer[:position])
        hits += guessed == token and chance > 0.7
        drafter.learn(START, answer[:position], token, 0.0)
    return hits / len(answer)


def test_a_format_is_learnt_and_terms_are_copied_from_the_prompt():
    draw, memory, shares = random.Random(0), AnswerMemory(), []
    for _ in range(60):
        words = draw.sample(range(100, 30_000), 12)
        answer = [1, 2, 3, *words[2:5], 4, 2, 5, *words[7:9], 4, 6]
        shares.append(accepted_share(memory, words, answer))
    # What cannot be known is how each term begins, and whether it goes on.
    assert shares[0] == 0
    assert min(shares[-20:]) >= 7 / 13


def test_a_word_is_finished_in_the_tokens_that_an_answer_spells_it_with():
    spell = builders.tokenizer("smollm2")
    prompt, rest = spell.encode("an enjoyable meal"), spell.encode("enjoyable")
    assert len(rest) > 1
    assert not set(rest) & set(prompt)
    words = word_tokens(spell, "an enjoyable meal")
    drafter = SuffixDrafter(Unconstrained([]), prompt, AnswerMemory(), words)
    assert [drafter.guess(START, [7, *rest[:end]])[0] for end in range(1, len(rest))] == rest[1:]


def test_text_that_cannot_be_guessed_gets_no_draft_and_bounded_memory():
    draw, memory, sizes = random.Random(0), AnswerMemory(), []
    for _ in range(400):
        prompt, answer = (draw.choices(range(3000), k=count) for count in (50, 1000))
        drafter = SuffixDrafter(Unconstrained([]), prompt, memory)
        for position in range(1000):
            drafter.learn(START, answer[max(position - 8, 0) : position], answer[position], -8.0)
        sizes.append(memory.size)
    assert max(drafter.guess(START, answer[:end])[1] for end in range(1, 1000)) < 0.1
    assert sizes != sorted(sizes)
    assert max(sizes) <= 1 << 18


@pytest.mark.parametrize("constraint", ["none", "tokens"])
def test_a_free_answer_is_drafted_from_its_template(constraint, lane_counts):
    engine = scripted_engine({(quad("soup", "great"), quad("waiter", "rude")): 1.0}, "t5")
    [found] = engine.extract(TEXTS[0], constraint=constraint, split=False)
    assert 3 * len(lane_counts) < len(found.token_ids)


def test_what_is_learnt_outlasts_a_call_until_it_is_forgotten(lane_counts):
    answer = '{"liked": ["soup"], "disliked": ["waiter"], "stars": 3}'
    engine, answers, steps = scripted_engine({answer: 1.0}), set(), []
    for number in [*range(8), 0]:
        if len(steps) == 8:
            engine.forget_answers()
        [found] = engine.extract(f"{TEXTS[0]} {number}", constraint="none", split=False)
        answers.add(found.token_ids)
        steps.append(len(lane_counts) - sum(steps))
    assert len(answers) == 1
    assert 5 * steps[-2] < steps[0] == steps[-1]
