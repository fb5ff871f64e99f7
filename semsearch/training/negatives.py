"""Mine hard negatives: texts that the model finds close to an anchor, and that are not its answer."""

import logging
from collections import defaultdict
from dataclasses import replace

import torch

from semsearch.evaluation.examples import Examples
from semsearch.training.learner import Learner
from semsearch.training.positives import Positives

log = logging.getLogger(__name__)

_BLOCK = 256
_BELOW_POSITIVE = 0.05  # These two are shares of the distance between unrelated texts.
_APART_FROM_POSITIVE = 0.15


def with_hard_negatives(data: Examples, count: int, learner: Learner, positives: Positives, spread: float) -> Examples:
    """A text that answers as well as the positive does, or all but repeats it, is likely a match nobody marked."""
    pool = data.corpus or data.candidates()
    places = {text: place for place, text in enumerate(pool)}
    answers = defaultdict(list)
    for row in data.rows:
        answers[row.anchor].append(places[row.partner])
    anchors = torch.from_numpy(learner.encode([row.anchor for row in data.rows], data.roles[0]))
    candidates = torch.from_numpy(learner.encode(pool, data.roles[1])).to(learner.model.device)
    rows, mined = [], 0
    for start in range(0, len(data.rows), _BLOCK):
        block = data.rows[start : start + _BLOCK]
        queries = anchors[start : start + _BLOCK].to(candidates.device)
        partners = candidates[[places[row.partner] for row in block]]
        cosines = queries @ candidates.T
        doubtful = cosines > (queries * partners).sum(dim=1, keepdim=True) - _BELOW_POSITIVE * spread
        for marks, row in zip(doubtful, block, strict=True):
            marks |= (candidates[answers[row.anchor]] @ candidates.T).amax(dim=0) > 1 - _APART_FROM_POSITIVE * spread
        best = cosines.masked_fill(doubtful, -torch.inf).topk(min(len(pool), 2 * count + 10))
        for row, scores, found in zip(block, best.values.tolist(), best.indices.tolist(), strict=True):
            texts = [pool[place] for place, score in zip(found, scores, strict=True) if score > -2]
            [related] = positives.related([row.anchor], texts)
            new = [text for text, known in zip(texts, related, strict=True) if not known and text not in row.negatives]
            rows.append(row._replace(negatives=(*row.negatives, *new[:count])))
            mined += len(new[:count])
    log.info("%s: mined %s hard negatives for %s rows.", data.name, f"{mined:,}", f"{len(rows):,}")
    return replace(data, rows=rows)
