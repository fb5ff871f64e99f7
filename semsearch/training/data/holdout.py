"""Set rows aside to judge training by, with no text on both sides."""

import logging
import random
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from semsearch.errors import SemsearchError
from semsearch.sources import Example, Examples, text_key

log = logging.getLogger(__name__)

_FEWEST_GROUPS = 10


def hold_out(sets: Sequence[Examples], seed: int) -> tuple[list[Examples], list[Examples]]:
    """Return what is left of each set, and what was held out of it.

    Rows that share a text, within a set or across sets, stay on the same side. Where that ties a set into a few large
    groups, as when many questions share an answer, only the anchors are kept apart. The same holds for retrieval, whose
    corpus is the same before and after training.
    """
    groups = _groups(sets, lambda data, row: [row.anchor] if data.shape == "retrieval" else row.texts)
    lumpy = [data for data, own in zip(sets, groups, strict=True) if _is_lumpy(own)]
    if lumpy:
        loose = {id(data) for data in sets if data.shape == "retrieval" or data in lumpy}
        groups = _groups(sets, lambda data, row: [row.anchor] if id(data) in loose else row.texts)
    held: set[int] = set()
    for own in groups:
        held |= _choose(own, held, random.Random(seed), most=2000 // min(len(sets), 5))
    aside = [_rows(data, own, held.__contains__) for data, own in zip(sets, groups, strict=True)]
    anchors = {text_key(row.anchor) for data in aside for row in data.rows}
    rest = [_rows(data, own, lambda group: group not in held) for data, own in zip(sets, groups, strict=True)]
    rest = [replace(d, rows=[r for r in d.rows if anchors.isdisjoint(map(text_key, r.texts))]) for d in rest]
    for data, kept, judge in zip(sets, rest, aside, strict=True):
        if min(len(kept.rows), len(judge.rows)) < 2 or (data.has_values and len({r.value for r in judge.rows}) < 2):
            raise SemsearchError(
                f"{data.name} has too few rows ({len(data.rows)}), or too few kinds, to hold some out and prove "
                "that training helps. Add more, or name other examples with --eval."
            )
        how = "; its rows share so many texts that only the anchors are new" if data in lumpy else ""
        log.info("%s: held out %s rows, and kept %s%s.", data.name, f"{len(judge.rows):,}", f"{len(kept.rows):,}", how)
    return rest, [replace(data, name=f"{data.name} (held out)") for data in aside]


def _groups(sets: Sequence[Examples], texts: Callable[[Examples, Example], Iterable[str]]) -> list[list[int]]:
    """Number each row's group: the rows that it is linked to, however distantly, by a shared text."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    total = sum(len(data.rows) for data in sets)
    nodes: dict[object, int] = {}
    edges, starts = [], [0]
    for data in sets:
        # Sets with the very same scores are translations of each other, row for row.
        twin = hash(tuple(row.value for row in data.rows)) if data.has_values else None
        for place, row in enumerate(data.rows):
            keys = [*map(text_key, texts(data, row)), *([] if twin is None else [(twin, place)])]
            edges += [(starts[-1] + place, nodes.setdefault(key, total + len(nodes))) for key in keys]
        starts.append(starts[-1] + len(data.rows))
    graph = coo_array(([1] * len(edges), tuple(zip(*edges, strict=True))), shape=(total + len(nodes),) * 2)
    labels = connected_components(graph, directed=False)[1].tolist()
    return [labels[start : start + len(data.rows)] for start, data in zip(starts, sets, strict=False)]


def _is_lumpy(groups: list[int]) -> bool:
    """Whether the groups are too few and too large to make a varied hold-out."""
    chosen = _choose(groups, set(), random.Random(0), most=len(groups))
    wanted = _size(len(groups))
    return 2 * sum(group in chosen for group in groups) < wanted or len(chosen) < min(_FEWEST_GROUPS, wanted / 4)


def _choose(groups: list[int], held: set[int], rng: random.Random, most: int) -> set[int]:
    sizes: dict[int, int] = defaultdict(int)
    for group in groups:
        sizes[group] += 1
    room = min(_size(len(groups)), most) - sum(size for group, size in sizes.items() if group in held)
    chosen = set()
    for group in rng.sample(list(sizes), len(sizes)):
        if group not in held and sizes[group] <= room:
            chosen.add(group)
            room -= sizes[group]
    return chosen


def _size(rows: int) -> int:
    """Return how many rows to hold out: a fifth of a small set, and a tenth of a large one."""
    return max(2, min(rows // 5, max(300, rows // 10)))


def _rows(data: Examples, groups: list[int], is_wanted: Callable[[int], bool]) -> Examples:
    return replace(data, rows=[row for row, group in zip(data.rows, groups, strict=True) if is_wanted(group)])
