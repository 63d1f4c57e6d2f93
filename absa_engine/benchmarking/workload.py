"""The texts of a comparison, with their labels if they have any, cut into calls."""

from collections.abc import Iterable, Sequence

from absa_engine.core.request import BATCH_SIZE
from absa_engine.input_checks import as_rows, checked_texts
from absa_engine.metrics import Comparison, compare
from absa_engine.schema import Example, Prediction


class Workload:
    def __init__(
        self,
        inputs: Iterable[str] | Iterable[Example],
        call_size: int | None,
        batch_size: int = BATCH_SIZE,
    ) -> None:
        """By default a call is long enough to fill a batch."""
        call_size = max(BATCH_SIZE, batch_size) if call_size is None else call_size
        rows = as_rows(inputs)
        self.texts = checked_texts((getattr(row, "text", row) for row in rows), split=True)
        if not self.texts:
            raise ValueError("There are no texts to time.")
        if not isinstance(call_size, int) or call_size < 1:
            raise ValueError(f"call_size must be a whole number of at least 1, not {call_size!r}.")
        self.gold: list[Example] = rows if all(isinstance(row, Example) for row in rows) else []
        self.calls = [self.texts[at : at + call_size] for at in range(0, len(rows), call_size)]

    def scored(self, predictions: Sequence[Prediction]) -> Comparison:
        """An unconstrained contender may invent every category. That scores 0, and is no error."""
        return compare(predictions, self.gold, check_categories=False)
