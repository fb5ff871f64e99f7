import json

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, ndcg_score

from semsearch import SemsearchError, evaluate
from semsearch.evaluation.metrics import ranking_metrics
from tests.helpers import MINILM, NOTES, run_json, write


@pytest.fixture
def beir(tmp_path):
    queries = {"q1": "owls", "q2": "piano tuned year tax", "unjudged": "tea"}
    return write(
        tmp_path / "beir",
        {
            "corpus.jsonl": "\n".join(json.dumps({"_id": id, "title": "", "text": t}) for id, t in NOTES.items()),
            "queries.jsonl": "\n".join(json.dumps({"_id": id, "text": text}) for id, text in queries.items()),
            "qrels/test.tsv": "query-id\tcorpus-id\tscore\nq1\towl\t1\nq2\ttax\t1\nq2\tpiano\t0\n",
        },
    )


@pytest.mark.parametrize("seed", range(5))
def test_metrics_agree_with_scikit_learn(seed):
    grades = np.random.default_rng(seed).choice([0, 0, 0, 1, 2], size=40)
    ours = ranking_metrics([str(n) for n in range(40)], {str(n): grade for n, grade in enumerate(grades) if grade})
    assert ours["ndcg@10"] == pytest.approx(ndcg_score([grades], [-np.arange(40)], k=10))
    assert ours["map"] == pytest.approx(average_precision_score(grades > 0, -np.arange(40)))


def test_eval_goes_through_search(beir):
    """By keyword, the first answer comes first and the second comes second."""
    [result] = run_json("eval", beir, "--model", MINILM, "--mode", "keyword")
    expected = {"ndcg@10": (1 + 1 / np.log2(3)) / 2, "recall@100": 1, "mrr@10": 0.75, "map": 0.75}
    assert result == {"data": str(beir), "model": MINILM} | {k: pytest.approx(v) for k, v in expected.items()}


def test_a_missing_split_names_those_that_exist(beir):
    with pytest.raises(SemsearchError, match="only: test"):
        evaluate(beir, split="dev")


def test_a_query_in_the_corpus_does_not_find_itself_but_a_namesake_counts(beir):
    corpus = [{"_id": "q1", "text": "Owls"}, {"_id": "q2", "text": "A piano is tuned each year, before tax."}]
    write(beir, {"corpus.jsonl": "\n".join([(beir / "corpus.jsonl").read_text(), *map(json.dumps, corpus)])})
    assert evaluate(beir, model=MINILM, mode="keyword")[0].metrics["mrr@10"] == pytest.approx((1 + 1 / 3) / 2)
