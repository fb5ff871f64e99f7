from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from semsearch.errors import SemsearchError
from semsearch.sources.labelled.columns import ColumnHints
from semsearch.sources.labelled.examples import Example, Examples
from semsearch.training.data.holdout import hold_out
from semsearch.training.data.sets import divide, schedule
from semsearch.training.settings import Settings


@pytest.mark.parametrize("seed", range(5))
def test_no_text_is_on_both_sides_even_across_sets(seed):
    pairs = np.random.default_rng(seed).integers(1500, size=(2, 200, 2))
    sets = [Examples("x", "pairs", [Example(f"Text {a}", f"text  {b}") for a, b in own]) for own in pairs]
    kept, aside = hold_out(sets, seed)
    numbers = [{text.split()[1] for data in side for text in data.texts()} for side in (kept, aside)]
    assert numbers[0].isdisjoint(numbers[1])
    assert all(len(a.rows) + len(b.rows) == 200 and len(b.rows) >= 35 for a, b in zip(kept, aside, strict=True))


def test_translated_sets_hold_out_the_same_rows():
    sets = [Examples(x, "scored pairs", [Example(f"{x} {n}", f"{x}{n}", n % 7) for n in range(50)]) for x in "ab"]
    first, second = ([row.anchor[2:] for row in data.rows] for data in hold_out(sets, 0)[1])
    assert first == second


def test_questions_that_share_few_answers_are_held_out_by_question():
    [kept], [aside] = hold_out([FAQ], 0)
    assert (len(kept.rows), len(aside.rows), len({row.partner for row in kept.rows})) == (160, 40, 5)


def test_rows_that_training_is_judged_on_are_not_learnt():
    rows = [{"anchor": f"q{n}", "positive": f"a{n}"} for n in range(6)]
    [kept], _ = divide([rows], [rows[:2]], ColumnHints(), Settings())
    assert [row.anchor for row in kept.rows] == ["q2", "q3", "q4", "q5"]
    with pytest.raises(SemsearchError, match="would prove nothing"):
        divide([rows], [rows], ColumnHints(), Settings())


FAQ = Examples("faq", "pairs", [Example(f"question {n}", f"answer {n % 5}") for n in range(200)])


@given(st.lists(st.integers(2, 90), min_size=1, max_size=3), st.integers(2, 40), st.integers(1, 3))
def test_every_row_is_used_once_an_epoch(sizes, batch_size, epochs):
    batches = schedule(sizes, batch_size, epochs, "proportional", 0)
    used = Counter((batch.data, row) for batch in batches for row in batch.rows)
    assert used == {(data, row): epochs for data, size in enumerate(sizes) for row in range(size)}
    assert max(len(batch.rows) for batch in batches) <= batch_size


def test_sets_can_take_turns():
    assert [batch.data for batch in schedule([4, 12], 4, 1, "in-turn", 0)] == [0, 1] * 3
