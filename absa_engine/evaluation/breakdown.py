"""Scores by element, by category and by polarity."""

from collections import defaultdict

from absa_engine.metrics import Comparison, Key, Pair, Score


def by_element(comparison: Comparison) -> dict[str, Score]:
    """Each element alone: a text's set of aspects against its gold set, and so on."""
    scores = {}
    for index, name in enumerate(comparison.elements):
        pairs = [
            Pair(text, _values_at(index, predicted), _values_at(index, gold))
            for text, predicted, gold, _ in comparison.pairs
        ]
        scores[name] = Comparison(pairs, (name,)).score
    return scores


def _values_at(index: int, keys: list[Key]) -> list[Key]:
    return list({key[index : index + 1] for key in keys})


def by_label(comparison: Comparison, element: str) -> dict[str, Score]:
    """Whole tuples, by their category, polarity or label field, the commonest first."""
    if element not in comparison.elements:
        return {}
    index, groups = comparison.elements.index(element), defaultdict(list)
    for text, predicted, gold, _ in comparison.pairs:
        for label in {key[index] for key in predicted + gold}:
            found, right = (
                [key for key in side if key[index] == label] for side in (predicted, gold)
            )
            groups[str(label)].append(Pair(text, found, right))
    scores = {label: Comparison(groups[label], comparison.elements).score for label in groups}
    return dict(sorted(scores.items(), key=lambda entry: (-entry[1].gold, entry[0])))
