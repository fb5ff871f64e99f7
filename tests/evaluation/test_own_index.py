"""`eval --index`."""

import json
import math

import pytest

from semsearch import Document, Index, SemsearchError, evaluate
from semsearch.index.marks import feedback_file, save_mark
from tests.helpers import NOTES, run_json, write

# By keyword, the first question finds its answer first, and the second finds its own after a better match.
TABLE = "question,id\nWhen do owls hunt?,owl\ngreen tea piano,piano\nanything,gone\n"
EXPECTED = {"ndcg@10": (1 + 1 / math.log2(3)) / 2, "recall@100": 1, "mrr@10": 0.75, "map": 0.75}


@pytest.fixture
def notes(index):
    index.add(Document(*item) for item in NOTES.items())
    return index


def test_a_table_marks_and_a_beir_folder_without_its_corpus_measure_alike(notes, tmp_path, caplog):
    asked = {"owl": "When do owls hunt?", "piano": "green tea piano"}
    for id, question in asked.items():
        save_mark(notes.path, question, id, NOTES[id], True)
    save_mark(notes.path, "green tea piano", "tea", NOTES["tea"], False)
    queries = "\n".join(json.dumps({"_id": f"q-{id}", "text": text}) for id, text in asked.items())
    qrels = "query-id\tcorpus-id\tscore\n" + "".join(f"q-{id}\t{id}\t1\n" for id in asked)
    write(tmp_path, {"a.csv": TABLE, "beir/queries.jsonl": queries, "beir/qrels/test.tsv": qrels})
    results = evaluate(tmp_path / "a.csv", feedback_file(notes.path), tmp_path / "beir", index=notes, mode="keyword")
    assert [result.metrics for result in results] == [pytest.approx(EXPECTED)] * 3
    assert "does not have: gone" in caplog.text


def test_another_model_is_measured_on_the_stored_text_and_the_index_stays(index, tmp_path, tiny_model):
    index.sync(
        source := write(tmp_path, {"n.csv": "id,text\n" + "".join(f'{id},"{own}"\n' for id, own in NOTES.items())})
        / "n.csv"
    )
    with Index.create(tmp_path / "other", tiny_model) as other:
        other.sync(source)
        [expected] = evaluate(table := write(tmp_path, {"a.csv": TABLE}) / "a.csv", index=other, mode="dense")
    source.unlink()
    model = index.model
    own, tried = run_json(
        "eval", table, "--index", index.path, "--model", tiny_model, "--model", model.name, "--mode", "dense"
    )
    assert (own["model"], tried["model"], index.model) == (model.name, str(tiny_model), model)
    assert tried["ndcg@10"] == pytest.approx(expected.metrics["ndcg@10"])


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("question,id\nWho?,notes/owl\n", "none of the ids .* notes/owl"),
        ("question,answer\nWho?,Owls\n", "no column 'id'"),
    ],
)
def test_a_table_that_does_not_fit_the_index(notes, tmp_path, table, cause):
    with pytest.raises(SemsearchError, match=cause):
        evaluate(write(tmp_path, {"a.csv": table}) / "a.csv", index=notes)
