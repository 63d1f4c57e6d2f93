"""The tries, automata and lanes in csrc/."""

from collections.abc import Mapping, Sequence
from typing import Any, Final, TypeAlias

import numpy as np
from numpy.typing import NDArray

_Indices: TypeAlias = NDArray[np.int64]
# The arrays of `backends.batch.Runs`.
_Runs: TypeAlias = tuple[
    _Indices, _Indices, _Indices, _Indices, _Indices, _Indices, _Indices, _Indices, _Indices
]

START: int
"""The first state of an automaton, and the first node of a skeleton."""
FINISHED: int
"""The state after an end token."""
NONE: int
"""No such token or state."""
UNKNOWN: bytes
"""The byte that stands for the tokenizer's unknown token."""

class Trie:
    def __init__(self, tokens: Sequence[bytes], reserved: Sequence[int]) -> None:
        """Index each token's bytes. A reserved token is never part of a term."""

class Spellings:
    def __init__(self, ways: Sequence[bytes]) -> None:
        """The ways to write one character. White space has b"" among them."""

class Lattice:
    def __init__(self, characters: list[Spellings]) -> None: ...
    def find(self, term: bytes) -> list[tuple[int, int]]:
        """The stretches (first, end) of characters that can be written as `term`."""

class Skeleton:
    """Literals, labels and holes for terms. Finish it before an automaton uses it."""

    def __init__(self, end_tokens: Sequence[int]) -> None: ...
    def add_node(self) -> int: ...
    def add_byte_arc(self, source: int, byte: int, target: int, any_token: bool) -> None:
        """Without `any_token`, only token arcs cross this byte."""
    def add_token_arc(self, source: int, token: int, target: int, usual: bool) -> None:
        """Allow a token over existing byte arcs. Drafts propose the usual one."""
    def mark_element(self, entry: int, exit: int, is_term: bool) -> None:
        """An element's value lies between these nodes. A term may be any stretch of the text."""
    def allow_unspaced(self, before_space: int, entry: int) -> None:
        """A term with no space before it in the text may leave out the one before `entry`."""
    def mark_final(self, node: int) -> None:
        """Allow the end tokens here."""

class Automaton:
    """The tokens that a constraint allows. A state is one integer."""

    def allowed(self, state: int) -> NDArray[np.int32] | None:
        """The state's tokens, ascending, or None where every token is allowed."""
    def advance(self, state: int, token: int) -> int:
        """The state after `token`, or NONE if it is not allowed."""
    def accepts(self, tokens: Sequence[int]) -> bool:
        """Whether an answer may begin with these tokens."""

class SpanAutomaton(Automaton):
    """The `spans` constraint for one text. It builds states on first use."""

    def __init__(self, trie: Trie, skeleton: Skeleton, lattice: Lattice) -> None: ...
    def boundaries(self, tokens: Sequence[int]) -> list[list[int]]:
        """Byte offsets at which values begin and end, in turn. ValueError if not accepted.

        The best reading comes first. More tokens may make any of the others the best.
        """

class TableAutomaton(Automaton):
    def __init__(self, edges: Sequence[Mapping[int, int]]) -> None:
        """For each state, the target of each allowed token."""

class Unconstrained(Automaton):
    def __init__(self, end_tokens: Sequence[int]) -> None: ...

class AfterReasoning(Automaton):
    def __init__(self, then: Automaton, marker: bytes, trie: Trie, end_tokens: list[int]) -> None:
        """Allow any tokens until they have spelt `marker`, and from there on follow `then`."""

class Drafter:
    def guess(self, state: int, answer: Sequence[int]) -> tuple[int, float]:
        """An allowed token or NONE, and the chance that the model writes it after `answer`."""
    def learn(self, state: int, answer: Sequence[int], token: int, log_prob: float) -> None: ...

class DraftStatistics:
    """What the model has chosen in each context, over the requests that share this."""

class TemplateDrafter(Drafter):
    """For `spans`."""

    def __init__(
        self, automaton: Automaton, text: Sequence[int], trie: Trie, statistics: DraftStatistics
    ) -> None:
        """`text` holds the text's words, in the tokens that an answer would copy them with."""

class AnswerMemory:
    """Counts over a model's earlier answers, in a trie of bounded size."""

    size: Final[int]
    """In nodes."""
    statistics: Final[DraftStatistics]
    """For the guide of a `GuidedDrafter`."""

    def clear(self) -> None: ...

class SuffixDrafter(Drafter):
    """For any format. It guesses from earlier answers and from the prompt."""

    def __init__(
        self,
        automaton: Automaton,
        prompt: Sequence[int],
        memory: AnswerMemory,
        words: Sequence[Sequence[int]] = (),
    ) -> None:
        """`words` holds the tokens of the prompt's words, as an answer may copy them."""

class GuidedDrafter(Drafter):
    """It guesses as `guide` does while an answer keeps to the guide's stricter automaton."""

    def __init__(self, automaton: Automaton, guide: Drafter, fallback: Drafter) -> None: ...

class SlotPool:
    """The cache's free slots and reference counts, and the last causal prompt's slots."""

    extent: Final[int]
    """One more than the highest slot so far: the size that the cache must have."""
    used: Final[int]

    def __init__(self, reserved: int) -> None: ...
    def forget_prefix(self) -> None:
        """The next causal prompt will share no slot with those before it."""

class Choice:
    """The model's view of one position. Each read of a list copies it."""

    tokens: Final[list[int]]
    """The likeliest allowed tokens, best first."""
    log_probs: Final[list[float]]
    entropy: Final[float]
    drawn: Final[list[tuple[int, float]]]
    """For each sample, a token and its log-prob."""
    logits: Any
    """The whole row as a tensor, if it was asked for. Set it to None to free it."""

    def __init__(
        self,
        tokens: list[int],
        log_probs: list[float],
        entropy: float,
        drawn: list[tuple[int, float]],
    ) -> None: ...

class Lane:
    """One answer being written. Each way of writing also appends the forced tokens that follow."""

    limit: int
    halted: bool
    """It was stopped early, though not by the limit."""
    is_resampling: bool
    """It writes a rollback's candidate."""
    position: Final[int]
    tokens: Final[list[int]]
    log_probs: Final[list[float]]
    finished: Final[bool]
    """It has written an end token."""
    stopped: Final[bool]
    """It has finished, halted or reached its limit."""
    choice: Final[Choice | None]
    """At `position`, once a step has computed it. ValueError if the logits there were broken."""
    needs_step: Final[bool]
    is_following: Final[bool]
    uncertain_at: Final[int]
    """The position of the token whose entropy ended the last `follow`, or NONE."""
    draft_counts: Final[tuple[int, int]]
    """Over all lanes of the request: the guessed tokens that were fed, and those then written."""

    def __init__(
        self,
        pool: SlotPool,
        source: Sequence[int],
        prefix: Sequence[int],
        drafter: Drafter,
        limit: int,
        draw_key: bytes,
    ) -> None: ...
    def choice_at(self, position: int) -> Choice | None:
        """None where the token was forced, or written without asking the model."""
    def write(self, token: int, log_prob: float) -> None: ...
    def follow(self, until: int, most_entropy: float) -> None:
        """Write the likeliest tokens, now and after each step, up to the position `until`.

        It also stops following after a token with more entropy.
        """
    def restore(self, position: int) -> None:
        """Go back. What was computed further on is kept while the same tokens are written."""
    def rewrite(self, position: int, tokens: Sequence[int]) -> None:
        """Restore, and write these tokens with log-probs of 0."""
    def set_log_prob(self, position: int, log_prob: float) -> None: ...
    def expect(self, answer: Sequence[int]) -> None:
        """Take an answer that is known beforehand as the draft."""
    def fork(self) -> Lane:
        """A lane that shares this one's slots so far, and goes on by itself."""
    def release(self) -> None:
        """Give the slots back. The tokens can still be read."""
    def release_all(self) -> None:
        """Likewise for every lane of the request, and for its source."""

class ChoicePoints:
    """Positions at which the model has a choice. Either all are constrained, or all are free."""

    group: Final[int]
    """Which of the step's groups of lanes they belong to."""
    rows: Final[NDArray[np.int64]]
    """For each point, the row of the packed tokens that predicts it."""
    offsets: Final[NDArray[np.int64]]
    """CSR offsets into `allowed`."""
    allowed: Final[NDArray[np.int64]]
    most_allowed: Final[int]
    """At any one point, or 0 if they are free."""
    draw_keys: Final[list[tuple[bytes, int]]]
    """For each point, its lane's key and its position."""

    def record(
        self,
        entropy: NDArray[np.float32],
        tokens: NDArray[np.int64],
        log_probs: NDArray[np.float32],
        samples: int,
        logits: Sequence[Any],
    ) -> None:
        """Give each lane its choices. The last `samples` columns are drawn, and -1 is no token.

        `logits` has a row for each point, or none.
        """

class Step:
    """Walks every lane's automaton and draft, and takes slots for the tokens to be fed."""

    encoder: Final[_Runs]
    """The sources that have not been encoded yet."""
    decoder: Final[_Runs]
    """A run for each lane, in order."""
    choice_points: Final[list[ChoicePoints]]

    def __init__(
        self,
        groups: Sequence[Sequence[Lane]],
        tokens_saved_per_hit: float,
        in_lockstep: bool = False,
    ) -> None:
        """In lockstep, a lane feeds its prompt or one token, and so may reach no choice point."""
    def finish(self) -> None:
        """Once every choice is recorded, let the following lanes write theirs."""
