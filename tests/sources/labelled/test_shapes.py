import json

import numpy as np
import openpyxl
import pytest
from scipy.stats import pearsonr, spearmanr
from sklearn.metrics import average_precision_score, f1_score

from semsearch import Encoder, SemsearchError, evaluate
from semsearch.sources.labelled.columns import ColumnHints
from semsearch.sources.labelled.examples import Example
from semsearch.sources.labelled.splits import open_data
from tests.helpers import MINILM, NOTES, run_json, write

TEXTS = list(NOTES.values())
QUESTIONS = ["How long does tea steep?", "bike care", "owls", "What do owls eat?", "When are taxes due?"]


def read(data, split="train", **hints):
    [opened] = open_data([data], ColumnHints(**hints))
    return opened.read(split)


def table(header, *rows):
    return [dict(zip(header.split(","), row, strict=True)) for row in rows]


@pytest.mark.parametrize(
    ("header", "third", "shape", "first"),
    [
        ("Sentence 1,SENTENCE_2,Score", (4, 2), "scored pairs", Example("a b", "c d", 1)),
        ("question1,question2,is_duplicate", ("No", "yes"), "labelled pairs", Example("a b", "c d", 0)),
        ("query,answer,topic", ("x", "y"), "pairs", Example("a b", "c d")),
        ("eng,pes,id", (7, 3), "pairs", Example("a b", "c d")),
        ("negative,anchor,positive", ("e", "f"), "triplets", Example("c d", "e", 1, ("a b",))),
        ("anchor,entailment,neg", (["e", "f"], []), "triplets", Example("a b", "c d", 1, ("e", "f"))),
        ("anchor,pos,negatives", ("['e' 'f']", ""), "triplets", Example("a b", "c d", 1, ("e", "f"))),
    ],
)
def test_the_shape_is_found_by_name(header, third, shape, first):
    found = read(table(header, ("a b", "c d", third[0]), ("g", "h", third[1])))
    assert (found.shape, found.rows[0]) == (shape, first)


@pytest.mark.parametrize(
    ("header", "third", "message"),
    [
        ("first,second,third", ("e", "f"), "columns first, second, third.*--anchor COL --positive COL"),
        ("Satz A,Satz B,Bewertung", (4.5, 1), "--score 'Bewertung'"),
        ("query,passage,relevance", (1, 0), "--label 'relevance'"),
        ("query,question,answer", ("e", "f"), "query and question.*--anchor"),
        ("sentence1,sentence2,label", ("entails", "neutral"), "entails, neutral.*--positive-label"),
        ("sentence1,sentence2,label", (1, 1), "same label"),
        ("sentence1,sentence2,score", (3, "NaN"), "only one usable row"),
    ],
)
def test_doubtful_data_is_refused_with_the_way_out(header, third, message):
    with pytest.raises(SemsearchError, match=message):
        read(table(header, ("a b", "c d", third[0]), ("g", "h", third[1])))


def test_options_settle_the_columns():
    rows = table("x,y,z,verdict", ("a", "b", "c", "Same"), ("d", "e", "f", "other"))
    found = read(rows, anchor="Z", positive="x", label="verdict", positive_label="same")
    assert found.rows == [Example("c", "a", 1), Example("f", "d", 0)]


def test_bad_rows_are_counted(caplog):
    rows = table("sentence1,sentence2,score", ("a", "b", 0), ("", "c", 1), ("d", "e", float("nan")), ("f", "g", 5))
    assert read(rows).rows == [Example("a", "b", 0), Example("f", "g", 1)]
    assert "left out 1 of its rows for an empty text (2)" in caplog.text
    assert "left out 1 of its rows for no number in score (3)" in caplog.text


def test_a_lone_negative_joins_its_anchor_and_a_known_positive_is_no_negative():
    rows = table("query,positive,negative", ("q", "a", "b"), ("q", "b", ""), ("q", "", "c"))
    assert read(rows).rows == [Example("q", "a", 1, ("c",)), Example("q", "b", 1, ("c",))]


def test_splits_are_found_in_a_folder_beside_a_file_and_in_a_workbook(tmp_path):
    write(tmp_path, {f"{split}.csv": f"anchor,positive\n{split},a\nb,c" for split in ("train", "validation", "test")})
    book = openpyxl.Workbook()
    for split in ("Train", "Test"):
        for row in (["anchor", "positive"], [split, "a"], ["b", "c"]):
            (book[split] if split in book else book.create_sheet(split)).append(row)
    book.save(tmp_path / "book.xlsx")
    assert read(tmp_path, "dev").rows[0].anchor == "validation"
    assert read(tmp_path / "book.xlsx", "test").rows[0].anchor == "Test"
    assert open_data([tmp_path / "train.csv"], ColumnHints())[0].splits["dev"]().rows[0].anchor == "validation"


def test_metrics_agree_with_independent_answers(tmp_path):
    encoder = Encoder(MINILM, precision="fp32")
    cosines = encoder.encode(QUESTIONS) @ encoder.encode(TEXTS).T
    own, scores, labels = cosines.diagonal(), [5, 3, 0, 4, 1], [1, 1, 0, 0, 1]

    def metrics(header, *columns):
        return evaluate(table(header, *zip(QUESTIONS, TEXTS, *columns, strict=True)), model=MINILM)[0].metrics

    expected = {"spearman": spearmanr(own, scores)[0], "pearson": pearsonr(own, scores)[0]}
    assert metrics("sentence1,sentence2,score", scores) == pytest.approx(expected, abs=1e-4)
    labelled = metrics("sentence1,sentence2,label", labels)
    assert labelled["average_precision"] == pytest.approx(average_precision_score(labels, own))
    assert labelled["f1"] == pytest.approx(max(f1_score(labels, own >= cut) for cut in own))
    assert labelled["f1"] == pytest.approx(f1_score(labels, own >= labelled["threshold"] - 1e-5))
    ranks = (cosines >= own[:, None]).sum(axis=1)
    assert metrics("query,answer") == pytest.approx({"accuracy": np.mean(ranks == 1), "mrr@10": np.mean(1 / ranks)})

    rows = table("anchor,positive,negative", *zip(QUESTIONS, TEXTS, TEXTS[1:] + TEXTS[:1], strict=True))
    path = write(tmp_path, {"t.json": json.dumps(rows)}) / "t.json"
    accuracy = np.mean(own > np.roll(cosines, -1, axis=1).diagonal())
    assert run_json("eval", path, "--model", MINILM) == [{"data": str(path), "model": MINILM, "accuracy": accuracy}]
