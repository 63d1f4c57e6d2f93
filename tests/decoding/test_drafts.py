import pytest

from absa_engine._native import START
from absa_engine.decoding.drafts import Drafter
from absa_engine.grammar.reader import Reader
from tests.builders import engine_for, tiny_model

TEXT = "the sashimi was heavenly , as ever"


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
    vocabulary, automaton = grammar.vocabulary, Reader(grammar, TEXT, "spans").automaton
    drafter = Drafter(automaton, grammar.unspaced_words(TEXT), vocabulary)
    state, draft = START, b""
    for token in vocabulary.encode([written])[0]:
        state = automaton.advance(state, token)
    while len(draft) < len(guessed):
        token, _ = drafter.guess(state, token)
        state, draft = automaton.advance(state, token), draft + vocabulary.pieces([token])[0]
    assert draft.decode() == guessed
