import csv
import datetime
import json
import random
import subprocess
import sys

import numpy as np
import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from datasets import Dataset

import semsearch
from semsearch import Document, Encoder, Index, SemsearchError, align, classify, cluster, dedup, embed, paraphrases
from semsearch.choices import SENTENCE_MODEL
from semsearch.mining import space
from semsearch.sources.tables.read import read_tables
from tests.helpers import HANDBOOK, MINILM, NOTES, ROOT, filler, run, run_json, write

EXAMPLES = ROOT / "examples" / "mining"
FAQ = EXAMPLES / "faq.csv"
RESET = ["How do I reset my password?", "How can I reset my password?"]


def statuses(decisions):
    return [decision.status for decision in decisions]


def rows_of(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_dedup_removes_repeats_and_holds_back_different_facts(tmp_path):
    before = FAQ.read_bytes()
    found = run_json("dedup", FAQ, "--text", "question", "--out", "clean.csv", "--report", "why.csv", cwd=tmp_path)
    assert list(found[0]) == ["id", "status", "duplicate_of", "score", "reason"]
    assert {row["id"]: (row["status"], row["duplicate_of"]) for row in found if row["status"] != "kept"} == {
        "2": ("removed", "1"),
        "5": ("review", "4"),
        "8": ("review", "7"),
        "12": ("removed", "11"),
    }
    assert rows_of(tmp_path / "clean.csv") == [row for row in rows_of(FAQ) if row["id"] not in ("2", "12")]
    assert rows_of(tmp_path / "why.csv")[1]["reason"] == "the numbers differ: 10 / 100"
    assert FAQ.read_bytes() == before


def test_rows_that_differ_in_another_column_stay_unless_the_columns_are_named(tmp_path):
    rent = "item,amount,date\nOffice rent,1200,2026-01-01\nOffice rent,1350,2026-01-01\nOffice rent,1200,2026-01-01\n"
    tickets = "id,subject,description\n1,Refund,See attached screenshot.\n2,Cannot log in,See attached screenshot.\n"
    write(tmp_path, {"rent.csv": rent, "tickets.csv": tickets})
    decisions = dedup(tmp_path / "rent.csv", model=MINILM)
    assert statuses(decisions) == ["kept", "review", "removed"]
    assert decisions[1].reason == "the column amount differs: 1200 / 1350"
    assert dedup(tmp_path / "tickets.csv", model=MINILM)[1].reason.startswith("the column subject differs")
    assert statuses(dedup(tmp_path, model=MINILM))[:3] == ["kept", "review", "removed"]
    assert statuses(dedup(tmp_path / "rent.csv", model=MINILM, text="item")) == ["kept", "removed", "removed"]
    ours, theirs = [{"text": "owls", "Tenant": "a"}], [{"text": "owls", "tenant": "b", "extra": 1}]
    assert dedup(ours, against=theirs, model=MINILM)[0].reason == "the column Tenant differs: b / a"
    assert statuses(dedup([{"text": "owls", "image": own} for own in (b"a", b"b")], model=MINILM))[1] == "review"
    people = [{"name": name, "about": NOTES["piano"]} for name in ("ann lee", "anne lee")]
    assert statuses(dedup(people, model=MINILM)) == ["kept", "review"]


def test_a_catalogues_variants_need_no_review_but_a_slip_does():
    goods = "Mug Lamp Towel Backpack Clock Kettle Pillow Umbrella Jacket Notebook Blanket Stapler".split()
    titles = [f"Nordic Home {good} with Gift Box, {size} cm" for good in goods for size in (20, 30, 40)]
    decisions = dedup([*titles, titles[0].replace("20", "200")])
    assert statuses(decisions)[-1] == "review"
    assert "removed" not in statuses(decisions) and statuses(decisions).count("review") < 5


def test_equal_words_need_no_judge_and_a_model_of_another_kind_is_none():
    assert statuses(dedup([RESET[0], RESET[0].upper()], model=MINILM, judge="./nowhere")) == ["kept", "removed"]
    with pytest.raises(SemsearchError, match="no label 'entailment'"):
        dedup(RESET, model=MINILM, judge=MINILM)


def test_against_finds_leaks_and_nothing_else():
    decisions = dedup([RESET[1], NOTES["owl"], NOTES["owl"], NOTES["tea"], RESET[1]], against=[NOTES["tea"], RESET[0]])
    assert [decision.duplicate_of for decision in decisions] == ["2", None, None, "1", "2"]


@pytest.mark.parametrize("block", [1, 2048])
def test_a_chain_does_not_remove_its_far_end(block, monkeypatch):
    monkeypatch.setattr("semsearch.mining.dedup._BLOCK", block)
    texts = ["Where is the nearest station?", "Where is the closest station?", "Where's the closest station located?"]
    cosines = (vectors := Encoder(MINILM).encode(texts, exact=True)) @ vectors.T
    threshold = (cosines[0, 2] + min(cosines[0, 1], cosines[1, 2])) / 2
    assert cosines[0, 2] < threshold
    assert [status == "removed" for status in statuses(dedup(texts, model=MINILM, threshold=threshold))] == [0, 1, 0]


def test_text_that_the_model_cannot_read_is_never_merged(caplog):
    questions = ["怎么修改密码？", "怎么删除账户？", "退款需要多久？", "怎么修改密码？"]
    assert statuses(dedup(questions, model=MINILM)) == ["kept", "kept", "kept", "removed"]
    assert [(pair.left_id, pair.right_id) for pair in paraphrases(questions, model=MINILM)] == [("1", "4")]
    assert "unknown tokens" in caplog.text


def test_long_texts_that_differ_only_at_the_end_both_stay():
    body = " ".join(filler(150))
    texts = [f"{body} {NOTES['owl']}", f"{body} {NOTES['tea']}", f"{body}  {NOTES['owl'].upper()}"]
    assert statuses(dedup(texts, model=MINILM)) == ["kept", "review", "removed"]


@pytest.mark.parametrize("model", [MINILM, "intfloat/e5-small-v2", None])
def test_default_thresholds_fit_the_model(model):
    """None of these is among the sentences by which a model's spread is measured. Each subject comes up twice."""
    related = [
        "Black tea needs boiling water and five minutes.",
        "Pump up the bicycle's tyres once a month.",
        "Keep your receipts for the tax office.",
        "Owls nest in hollow trees.",
        "She practises scales on the piano every morning.",
    ]
    pairs = [
        ["Where can I download my invoice?", "Where do I download my invoice?"],
        ["The lift is out of order until further notice.", "Until further notice, the lift is out of order."],
    ]
    texts = [*NOTES.values(), *related, *pairs[0], *pairs[1]]
    assert statuses(dedup(texts, model=model)) == ["kept"] * 10 + ["kept", "removed"] * 2
    assert sorted([pair.left, pair.right] for pair in paraphrases(texts, model=model)) == sorted(pairs)


def test_many_copies_and_near_copies_are_all_found(tiny_model, monkeypatch, caplog):
    monkeypatch.setattr(space, "_FEW", 100)
    monkeypatch.setattr("semsearch.mining.dedup._BLOCK", 128)
    rng = random.Random(0)
    near = ["".join(rng.choice([c, c.upper()]) for c in NOTES["owl"]) for _ in range(600)]
    decisions = dedup([NOTES["tea"]] * 300 + near, model=tiny_model)
    assert [decision.duplicate_of for decision in decisions] == [None, *["1"] * 299, None, *["301"] * 599]
    assert len(paraphrases([NOTES["tea"]] * 300, model=tiny_model)) == 300 * 299 // 2
    assert not caplog.text
    assert len(paraphrases(near, model=tiny_model, max_pairs=1000)) == 1000
    assert "more than 1,000 pairs" in caplog.text
    assert "removed" not in statuses(dedup([f"{NOTES['tax']} Case {n}." for n in range(200)], model=tiny_model))
    assert "checked against only those" in caplog.text


def test_paraphrases_cross_languages_and_score_unquantised(monkeypatch):
    monkeypatch.setattr(space, "_FEW", 2)
    texts = [RESET[0], NOTES["owl"], "Wie setze ich mein Passwort zurück?"]
    [pair] = paraphrases(Dataset.from_dict({"text": texts}))
    assert (pair.left_id, pair.right_id) == ("1", "3")
    assert pair.score == pytest.approx(np.dot(*Encoder(SENTENCE_MODEL, precision="fp32").encode(texts[::2])), abs=1e-5)
    assert semsearch.similarity(texts[0], texts[2]) == [pytest.approx(pair.score, abs=1e-5)]


def test_calibration_takes_the_lowest_threshold_that_is_precise_enough():
    others = [
        RESET[1],
        "I need to reset my password",
        "I forgot my password",
        "How do I reset my router?",
        NOTES["owl"],
    ]
    order = np.argsort(semsearch.similarity(RESET[0], others, model=MINILM))[::-1]
    labelled = [{"a": RESET[0], "b": others[n], "label": int(rank < 3)} for rank, n in enumerate(order)]
    pairs = paraphrases([RESET[0], *others], model=MINILM, calibrate=labelled, min_precision=1)
    assert [pair.right for pair in pairs if pair.left == RESET[0]] == [others[n] for n in order[:3]]
    with pytest.raises(SemsearchError, match=r"the best is 0\.40"):
        paraphrases(others, model=MINILM, calibrate=[row | {"label": 1 - row["label"]} for row in labelled])


@pytest.mark.parametrize("model", [None, SENTENCE_MODEL])
def test_align_pairs_translations_and_leaves_the_rest(model):
    pairs = align(EXAMPLES / "english.txt", EXAMPLES / "german.txt", model=model)
    assert sorted((pair.left_id, pair.right_id) for pair in pairs) == [("1", "3"), ("3", "1"), ("4", "4")]


def test_clusters_are_found_named_and_drawn(tmp_path):
    subjects = {"pizza": "bake", "football": "watch", "guitar": "play"}
    frames = ["I love to {1} {0}", "We {1} {0} on Sundays", "Do you {1} {0}?", "They often {1} {0}"]
    texts = [frame.format(*subject) for subject in subjects.items() for frame in frames]
    members = cluster([*texts, ""], plot=tmp_path / "map.png")
    assert [len({member.cluster for member in members[n : n + 4]}) for n in (0, 4, 8)] == [1, 1, 1]
    assert [name in members[4 * n].label for n, name in enumerate(subjects)] == [True] * 3
    assert {member.cluster for member in members} == {0, 1, 2, None}
    assert (tmp_path / "map.png").read_bytes().startswith(b"\x89PNG")


def test_classify_labels_from_examples_and_keeps_every_column(tmp_path):
    predictions = classify(FAQ, EXAMPLES / "teams.csv", text="question", out=tmp_path / "out.csv")
    assert [prediction.label for prediction in predictions] == [row["team"] for row in rows_of(FAQ)]
    assert list(rows_of(tmp_path / "out.csv")[0]) == ["id", "question", "team", "label", "score"]


def test_embed_keeps_the_order_of_rows(tmp_path):
    rows = [{"text": NOTES["owl"], "day": datetime.date(2026, 1, 2)}, {"text": "", "day": None}]
    embed(rows, model=MINILM, out=tmp_path / "v.npy")
    embed(rows, model=MINILM, out=tmp_path / "v.parquet")
    vectors, table = np.load(tmp_path / "v.npy"), pyarrow.parquet.read_table(tmp_path / "v.parquet")
    assert vectors @ Encoder(MINILM).encode([NOTES["owl"]])[0] == pytest.approx([1, 0], abs=0.02)
    assert np.array_equal(table["embedding"].to_pylist(), vectors)
    assert table.select(["text", "day"]).to_pylist() == rows


def test_an_index_lends_its_documents_and_vectors(index, tmp_path):
    index.add([Document("a", RESET[0]), Document("b", NOTES["owl"]), Document("c", RESET[1])])
    assert [row["duplicate_of"] for row in run_json("dedup", "--index", index.path)] == [None, None, "a"]
    with Index.create(tmp_path / "own", dimension=2) as own:
        own.add([Document(id, id) for id in "xyz"], vectors=[[1, 0], [0, 1], [1, 0.1]])
        assert [(pair.left_id, pair.right_id) for pair in paraphrases(own, threshold=0.9)] == [("x", "z")]


def test_a_folders_ids_are_those_of_an_index(handbook):
    assert {each.id for each in dedup(HANDBOOK, model=MINILM)} == {each.id for each in handbook.contents().documents}


def test_formulas_stay_text(tmp_path):
    rows = [{"text": "=1+1", "note": "@SUM(A1)", "n": -3, "day": datetime.datetime(2026, 1, 2, 3)}] * 2
    dedup(rows, model=MINILM, out=tmp_path / "out.xlsx", report=tmp_path / "why.csv")
    cells = openpyxl.load_workbook(tmp_path / "out.xlsx").active[2]
    assert [(cell.value, cell.data_type) for cell in cells] == list(zip(rows[0].values(), "ssnd", strict=True))
    assert rows_of(tmp_path / "why.csv")[0]["text"] == "'=1+1"


@pytest.mark.parametrize("content", ["", "text\n", "text\nowls\n", "id,text\n1,\n2,\n", "id,text\n1,\n2,owls\n3,\n"])
def test_empty_and_tiny_inputs_get_an_answer(tmp_path, content):
    path, count = write(tmp_path, {"a.csv": content}) / "a.csv", max(0, content.count("\n") - 1)
    assert statuses(dedup(path, model=MINILM, out=tmp_path / "out.json")) == ["kept"] * count
    assert len(json.loads((tmp_path / "out.json").read_bytes())) == count
    assert paraphrases(path, model=MINILM) == align(path, [], model=MINILM) == []
    assert len(cluster(path, model=MINILM, plot=tmp_path / "map.svg")) == len(embed(path, model=MINILM)) == count
    assert len(classify(path, EXAMPLES / "teams.csv", model=MINILM)) == count


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--out", "a.txt", "--force"], "is an input"),
        (["--out", "old.csv"], "--force"),
        (["--out", "x.csv", "--report", "x.csv"], "Two outputs"),
        (["--out", "x.doc"], "must end in"),
        (["--threshold", "90"], "from -1 to 1"),
    ],
)
def test_refusals_leave_every_file_as_it_was(tmp_path, options, message):
    write(tmp_path, files := {"a.txt": "x\nx\n", "old.csv": "mine"})
    result = run("dedup", "a.txt", *options, cwd=tmp_path)
    assert (result.returncode, message in result.stderr) == (1, True)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == files


def test_cells_come_out_as_they_went_in(tmp_path):
    write(tmp_path, {"in/a.csv": "text;price\nowls;1.234,50\n", "in/b.jsonl": '{"text": "tea", "extra": {}}'})
    dedup(tmp_path / "in", model=MINILM, out=tmp_path / "out.parquet")
    assert pyarrow.parquet.read_table(tmp_path / "out.parquet").to_pylist() == [
        {"text": "owls", "price": "1.234,50", "extra": None},
        {"text": "tea", "price": None, "extra": "{}"},
    ]


@pytest.mark.parametrize("name", ["out.xlsx", "out.parquet"])
def test_half_of_a_surrogate_pair_can_be_written(tmp_path, name):
    dedup([{"text": "owls", "no\ud800te": "a\ud800", "list": ["\ud800"]}], model=MINILM, out=tmp_path / name)
    assert next(iter(read_tables(tmp_path / name)[0].rows))["no\ufffdte"] == "a\ufffd"


def test_more_columns_than_a_sheet_holds_are_refused(tmp_path):
    with pytest.raises(SemsearchError, match="16,384 columns"):
        dedup([{"text": "owls"} | {f"c{n}": n for n in range(17_000)}], model=MINILM, out=tmp_path / "out.xlsx")
    assert not list(tmp_path.iterdir())


def test_enormous_counts_mean_all():
    assert len({member.cluster for member in cluster(list(NOTES.values()), model=MINILM, clusters=10**12)}) == 5
    assert len(paraphrases(RESET, model=MINILM, max_pairs=10**30)) == 1


def test_a_rerun_clears_the_draft_of_a_killed_run(tmp_path):
    code = "import os, sys; from semsearch.files import drafted\nwith drafted(sys.argv[1]) as d: d.touch(); os._exit(9)"
    subprocess.run([sys.executable, "-c", code, tmp_path / "out.csv"])
    assert list(tmp_path.iterdir())
    dedup(["owls"], model=MINILM, out=tmp_path / "out.csv")
    assert [path.name for path in tmp_path.iterdir()] == ["out.csv"]


def test_examples_without_a_label_are_counted(caplog):
    examples = [{"text": text, "label": label} for text, label in zip(NOTES.values(), ["a", "b", np.nan], strict=False)]
    assert classify([NOTES["bike"]], examples, model=MINILM)[0].label == "b"
    assert "1 of the examples have no label" in caplog.text
