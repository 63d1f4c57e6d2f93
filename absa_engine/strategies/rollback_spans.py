"""Rollback spans: what is sampled again when one element is uncertain."""

from collections.abc import Collection, Sequence

SPANS = ("element", "neighbor", "structural", "quadruple")


def covered_elements(
    span: str, uncertain: str, order: Sequence[str], numbers: Collection[str] = ()
) -> Sequence[str]:
    """The shortest stretch of a tuple's elements that covers the span.

    The spans come from the tree aspect > (category, opinion > polarity). In a task without
    opinions, polarity takes the opinion's place. A label field is a leaf under the aspect. A
    number is not voted on, unless it stands between two values that are.
    """
    whole = [name for name in order if name not in numbers]
    siblings = ("category", "opinion" if "opinion" in order else "polarity")
    subtrees = {"aspect": whole, "opinion": ("opinion", "polarity")}
    wanted = {
        "element": (uncertain,),
        "neighbor": siblings if uncertain in siblings else (uncertain,),
        "structural": subtrees.get(uncertain, (uncertain,)),
        "quadruple": whole,
    }[span]
    indices = [index for index, element in enumerate(order) if element in wanted]
    return order[indices[0] : indices[-1] + 1]


def longest_span(prompt_length: int) -> int:
    """Room for two terms as long as the text, with their labels and literals."""
    return 2 * prompt_length + 64
