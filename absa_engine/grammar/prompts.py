"""What a model is shown: its prompt, and the tokens with which its answer starts."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property

from jinja2 import TemplateError

from absa_engine.grammar.config import Config
from absa_engine.grammar.normalisation import normalise
from absa_engine.grammar.vocabulary import Vocabulary
from absa_engine.schema import SentimentTuple

_LANGUAGE_TOKEN = re.compile(r"[a-z]{2}_[A-Z]{2}")
# What a chat template prints as today, so that answers are the same on every day. It is the date
# that LLaMA 3's templates fall back to.
CHAT_DATE = datetime(2024, 7, 26)
_TODAY = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")


@dataclass(frozen=True)
class Conventions:
    """The special tokens that a model's configuration asks for."""

    start_token: int | None = None  # None for a causal model
    forced_token: int | None = None  # forced_bos_token_id, which follows the start token
    end_tokens: tuple[int, ...] = ()
    needs_language: bool = False


class Prompter:
    def __init__(self, config: Config, vocabulary: Vocabulary, today: datetime = CHAT_DATE) -> None:
        self._today = today
        self._config, self._vocabulary, self._tokenizer = config, vocabulary, vocabulary.tokenizer

    def shown(self, text: str) -> str:
        return self._vocabulary.as_plain_text(normalise(text, self._config.normalisation))

    def prompts(
        self, texts: Sequence[str], conventions: Conventions, language: str | None = None
    ) -> list[list[int]]:
        template, tokenizer = self._config.template, self._tokenizer
        chats = [template.messages_for(self.shown(text), self._config.categories) for text in texts]
        if template.chat and tokenizer.chat_template:
            if template.system and not self._shows_system_prompt:
                raise ValueError(
                    "The tokenizer's chat template refuses or drops a system message. "
                    "Move the template's system prompt to the start of its prompt."
                )
            return self._vocabulary.encode(list(map(self._as_chat, chats)))
        written = ["\n\n".join([message["content"] for message in chat]) for chat in chats]
        if conventions.needs_language:
            code, end = self._language_token(language), tokenizer.eos_token_id
            before, after = ([], [end, code]) if self._language_ends() else ([code], [end])
            return [[*before, *prompt, *after] for prompt in self._vocabulary.encode(written)]
        prompts = self._vocabulary.encode(written, special_tokens=True)
        # A causal model goes on from its prompt, even if its tokenizer adds an end token.
        end = tokenizer.eos_token_id if conventions.start_token is None else None
        return [prompt[:-1] if prompt[-1:] == [end] else prompt for prompt in prompts]

    def answers(
        self, labels: Iterable[Iterable[SentimentTuple]], reasoning: str = ""
    ) -> list[list[int]]:
        """The tokens that write each set of tuples, with the end token."""
        template, vocabulary = self._config.template, self._vocabulary
        written = [template.target_for(map(self._as_shown, tuples), reasoning) for tuples in labels]
        return [[*tokens, vocabulary.end_token] for tokens in vocabulary.encode(written)]

    def answer_start(
        self, conventions: Conventions, language: str | None, *, constrained: bool
    ) -> list[int]:
        """The decoder's start tokens. A causal model has none."""
        if conventions.start_token is None:
            return []
        if conventions.needs_language:
            code = self._language_token(language)
            return [code] if self._language_ends() else [conventions.start_token, code]
        if conventions.forced_token is not None:
            return [conventions.start_token, conventions.forced_token]
        # BART learns to write the <s> that its tokenizer adds, which a constraint would forbid.
        bos = self._tokenizer.bos_token_id
        writes_bos = constrained and self._frame()[:1] == [bos]
        return [conventions.start_token, bos] if writes_bos else [conventions.start_token]

    def _as_shown(self, label: SentimentTuple) -> SentimentTuple:
        aspect, opinion = (term and self.shown(term) for term in (label.aspect, label.opinion))
        return replace(label, aspect=aspect, opinion=opinion)

    @cached_property
    def _shows_system_prompt(self) -> bool:
        question = {"role": "user", "content": "?"}
        try:
            one, other = (self._as_chat([{"role": "system", "content": c}, question]) for c in "01")
        except TemplateError:
            return False
        return one != other

    def _as_chat(self, messages: list[dict[str, str]]) -> str:
        dated = _TODAY.sub(
            lambda call: json.dumps(self._today.strftime(call[2])),
            self._tokenizer.get_chat_template(),
        )
        return self._tokenizer.apply_chat_template(
            messages,
            chat_template=dated,
            tokenize=False,
            add_generation_prompt=True,
            enable_thinking=False,
        )

    def _frame(self) -> list[int]:
        return self._vocabulary.encode([""], special_tokens=True)[0]

    @cached_property
    def languages(self) -> dict[str, int]:
        added = self._tokenizer.get_added_vocab()
        return {name: added[name] for name in sorted(added) if _LANGUAGE_TOKEN.fullmatch(name)}

    def _language_ends(self) -> bool:
        """mBART-25 puts the language after the text, and mBART-50 before it."""
        return self._frame()[-1] in self.languages.values()

    def _language_token(self, language: str | None) -> int:
        languages = self.languages
        for name, token in languages.items():
            if language in (name, name[:2]):
                return token
        problem = "needs a language" if language is None else f"has no language {language!r}"
        known = ", ".join(languages) or "none; use an mBART tokenizer"
        raise ValueError(f"mBART {problem}. Its tokenizer knows: {known}.")
