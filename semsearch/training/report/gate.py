"""Compare a model with its base, and say whether the difference is more than luck."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from semsearch.evaluation import Measurement, mean_score

_RESAMPLES = 1000
_LIKELY = 0.8
_CLEAR = 0.9
_SURE = 0.99


@dataclass(frozen=True, slots=True)
class Comparison:
    data: str
    metric: str
    before: float
    after: float
    interval: tuple[float, float]
    """Holds 95% of the gains that resampling the examples gave."""


@dataclass(frozen=True, slots=True)
class Verdict:
    mean: Comparison
    each: list[Comparison]
    objection: str | None
    """Why the model is not taken to be better. None if it is."""


def comparison_table(each: Sequence[Comparison], mean: Comparison) -> list[tuple[str, ...]]:
    return [
        ("Judged on", "Metric", "Before", "After", "95% interval of the gain"),
        *(
            (c.data, c.metric, f"{c.before:.4f}", f"{c.after:.4f}", "{:+.4f} to {:+.4f}".format(*c.interval))
            for c in [*each, *([mean] if len(each) > 1 else [])]
        ),
    ]


def compare(names: Sequence[str], before: Sequence[Measurement], after: Sequence[Measurement], seed: int) -> Verdict:
    rng = np.random.default_rng(seed)
    scores, separations = np.empty((2, len(names), _RESAMPLES, 2))
    for place, (old, new) in enumerate(zip(before, after, strict=True)):
        for resample in range(_RESAMPLES):
            rows = rng.integers(len(old.rows), size=len(old.rows))
            scores[place, resample] = old.score(old.rows[rows]), new.score(new.rows[rows])
            separations[place, resample] = old.separation(old.rows[rows]), new.separation(new.rows[rows])
    gains = scores[..., 1] - scores[..., 0]
    each = [
        Comparison(name, old.main, mean_score([old]), mean_score([new]), _interval(own))
        for name, old, new, own in zip(names, before, after, gains, strict=True)
    ]
    metric = "+".join(dict.fromkeys(old.main for old in before))
    mean = Comparison("mean", metric, mean_score(before), mean_score(after), _interval(gains.mean(axis=0)))
    beats_chance = _interval(scores[..., 1].mean(axis=0))[0] > np.mean([old.chance for old in before])
    correlations = separations[[old.is_correlation for old in before], :, 1]
    if len(correlations) and _interval(correlations.mean(axis=0))[0] <= 0:
        return Verdict(
            mean, each, "it does no better than guessing; check that the labels are not shuffled or inverted"
        )
    return Verdict(mean, each, _objection(mean, _wins(scores), _wins(separations), bool(beats_chance)))


def _wins(values: np.ndarray) -> float:
    """Return the share of resamples in which the new model leads, by the mean of all sets."""
    return float(np.mean(np.diff(values).mean(axis=0) > 1e-9))


def _objection(mean: Comparison, wins: float, wider: float, beats_chance: bool) -> str | None:
    """Return why the new model is not taken to be better, or None.

    `wins` is the share of resamples in which its metric leads, and `wider` the share in which its separation does. A
    few hundred examples seldom prove a gain of two points by the metric, but do show the wider separation.
    """
    if mean.before >= 1:
        return "the base already gets every example right; add more examples, or judge it on harder ones with --eval"
    if mean.after <= mean.before:
        return "the base is better" if mean.after < mean.before else "the base is as good"
    if wins < _SURE and not beats_chance:
        return "it does no better than guessing; check that the rows belong together"
    if wins < _LIKELY and wider < _CLEAR:
        return f"its gain could be luck, as it leads in only {wins:.0%} of resamples; more examples would tell"
    return None


def _interval(values: np.ndarray) -> tuple[float, float]:
    low, high = np.quantile(values, [0.025, 0.975])
    return float(low), float(high)
