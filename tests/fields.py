"""Tasks with fields of their own: ACOSI's fifth element, and DimABSA's valence and arousal."""

from absa_engine import Labels, Number, SentimentTuple

STYLE = {"style": Labels(["direct", "indirect"])}
VA = {"valence": Number(1, 9, decimals=2), "arousal": Number(1, 9, decimals=2)}
TEXT = "good soup, slow staff"


def pair(aspect="soup", opinion="good", **extra):
    return SentimentTuple(aspect, None, opinion, extra=extra)


def shown(tuples):
    return [(t.aspect, t.opinion, t.polarity, dict(t.extra)) for t in tuples]
