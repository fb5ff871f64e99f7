"""The gate, on made-up cosines whose true gain is known."""

import numpy as np
import pytest

from semsearch.evaluation.metrics import _labelled
from semsearch.training.report import gate


def saved(rows, before, after, spoil=lambda labels, rng: labels):
    """Return the share of 20 trials that save a model whose matches stand `after`, not `before`, above the others."""
    verdicts = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        labels, noise = rng.random(rows) < 0.4, rng.normal(size=rows)
        moved, shown = 0.98 * noise + 0.2 * rng.normal(size=rows), spoil(labels, rng)
        old, new = (_labelled(np.column_stack([c, shown])) for c in (before * labels + noise, after * labels + moved))
        verdicts.append(gate.compare(["x"], [old], [new], seed).objection is None)
    return np.mean(verdicts)


@pytest.fixture(autouse=True)
def few_resamples(monkeypatch):
    monkeypatch.setattr(gate, "_RESAMPLES", 100)


def test_a_gain_of_under_three_points_is_kept_on_300_rows():
    assert saved(300, 1.4, 1.5) >= 0.9


def test_a_loss_is_not():
    assert saved(300, 1.4, 1.3) == 0


@pytest.mark.parametrize("spoil", [lambda labels, rng: rng.permutation(labels), lambda labels, rng: ~labels])
def test_a_model_that_unlearns_on_shuffled_or_inverted_labels_is_rejected(spoil):
    assert saved(100, 1.4, 0.5, spoil) == 0
