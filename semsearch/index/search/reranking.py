"""Blend a cross-encoder's judgement into a ranking. By itself it ranks worse than hybrid search does."""

from collections.abc import Callable, Sequence

import numpy as np

from semsearch.index.search.hits import SCORE_DIGITS, PassageCache, ScoredPassage, by_rank

RERANKED = 30
_LOGITS = 25  # The lead in logits that makes up for the whole distance from the first passage to the thirtieth.

Rerank = Callable[[Sequence[tuple[str, str]]], np.ndarray]


def reranked(
    rerank: Rerank, texts: Sequence[str], rankings: Sequence[list[ScoredPassage]], passages: PassageCache
) -> list[list[ScoredPassage]]:
    """Order each query's best passages again. Any beyond `RERANKED` follow as they were."""
    pairs = [
        (text, _with_heading(passages, each))
        for text, own in zip(texts, rankings, strict=True)
        for each in own[:RERANKED]
    ]
    ends = np.cumsum([len(own[:RERANKED]) for own in rankings])
    return list(map(_blended, rankings, np.split(rerank(pairs), ends[:-1])))


def _blended(ranking: list[ScoredPassage], logits: np.ndarray) -> list[ScoredPassage]:
    if not ranking:
        return []
    first, last = np.array([score for score, *_ in ranking]), len(logits) - 1
    # Among a few passages, the best and the worst are not as far apart as among thirty.
    first = (first - first[last]) / ((first[0] - first[last]) or 1) * max(1, last) / (RERANKED - 1)
    scores = first + np.pad(logits, (0, len(ranking) - len(logits)), "minimum") / _LOGITS
    return sorted(
        ((score, *each[1:]) for score, each in zip(scores.round(SCORE_DIGITS).tolist(), ranking, strict=True)),
        key=by_rank,
    )


def _with_heading(passages: PassageCache, candidate: ScoredPassage) -> str:
    text, heading = passages.text(candidate[2]), candidate[2].heading
    return text if (heading or "") in text else f"{heading}\n\n{text}"
