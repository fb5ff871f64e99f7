import csv
import json
import random
import subprocess
import sys
import time
from collections import Counter

import numpy as np
import pytest
import torch
from scipy.stats import spearmanr
from sentence_transformers import SentenceTransformer
from transformers import TrainerCallback

from semsearch import Encoder, Index, SemsearchError, evaluate, train
from semsearch.encoding.tokens import Tokenizer
from semsearch.index.marks import feedback_file, save_mark
from semsearch.training.fit import loop
from semsearch.training.settings import read_recipe, split_options
from tests.helpers import HANDBOOK, NOTES, ROOT, run, write

HELPDESK = ROOT / "examples" / "training" / "helpdesk.csv"
PAIRS = list(csv.DictReader(HELPDESK.read_text(encoding="utf-8").splitlines()))
QUICK = {"epochs": 8, "lr": 1e-3}


def judged(name, yes, no):
    """Each question with its answer, and with the next row's."""
    return [
        {"sentence1": row["question"], "sentence2": f"{PAIRS[n - shift]['answer']} {n}", name: value}
        for n, row in enumerate(PAIRS)
        for shift, value in ((0, yes), (1, no))
    ]


def vectors(folder):
    return SentenceTransformer(str(folder)).encode(list(NOTES.values()))


def test_a_better_model_is_saved_with_its_card_and_moves_an_index_over(tiny_model, tmp_path):
    out = tmp_path / "model"
    result = run("train", HELPDESK, "--model", tiny_model, "--out", out, "--epochs", 8, "--lr", 1e-3, "--json")
    assert result.returncode == 0, result.stderr
    report = json.loads(result.stdout)
    assert report["saved"]
    assert report["metric"] == "mrr@10"
    assert report["interval"][0] < report["after"] - report["before"] < report["interval"][1]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model"]

    card = (out / "README.md").read_text(encoding="utf-8")
    assert f"| {report['before']:.4f} | {report['after']:.4f} |" in card
    assert not any(text in card for text in ("Otter", "holiday", str(ROOT), str(tiny_model)))
    assert (out / "training.png").read_bytes().startswith(b"\x89PNG")
    assert np.allclose(Encoder(out, precision="fp32").encode(list(NOTES.values())), vectors(out), atol=1e-4)
    with Index.create(tmp_path / "index", tiny_model) as index:
        index.sync(HANDBOOK)
        index.sync(model=out)
        assert index.search("Heron", mode="dense")[0].id == "handbook/people/leave.md"


@pytest.mark.parametrize(
    ("loss", "data"),
    [
        ("auto", judged("label", "yes", "no")),
        ("cosine", judged("score", 5, 0)),
        ("triplet", PAIRS),
    ],
)
def test_each_loss_learns(tiny_model, tmp_path, loss, data):
    result = train(data, model=tiny_model, out=tmp_path / "model", loss=loss, **QUICK)
    assert result.after > result.before


def test_sets_of_different_shapes_train_together(tiny_model, tmp_path):
    sets = PAIRS, judged("score", 5, 0)
    result = train(*sets, model=tiny_model, out=tmp_path / "m", mix="in-turn", hard_negatives=1, epochs=2, lr=1e-3)
    assert [each.metric for each in result.results] == ["mrr@10", "spearman"]
    assert result.after == pytest.approx(np.mean([each.after for each in result.results]))
    assert [each["loss"] for each in json.loads((result.path / "training.json").read_bytes())["data"]] == [
        "mnrl",
        "cosent",
    ]


def test_a_beir_folder_trains(tiny_model, tmp_path):
    def lines(column):
        return "\n".join(json.dumps({"_id": str(n), "text": row[column]}) for n, row in enumerate(PAIRS))

    qrels = "query-id\tcorpus-id\tscore\n" + "".join(f"{n}\t{n}\t1\n" for n in range(len(PAIRS)))
    files = {"corpus.jsonl": lines("answer"), "queries.jsonl": lines("question"), "qrels/train.tsv": qrels}
    result = train(write(tmp_path / "beir", files), model=tiny_model, out=tmp_path / "model", **QUICK)
    assert (result.metric, result.saved) == ("ndcg@10", True)


def test_the_scale_of_scores_and_the_order_of_columns_change_nothing(tiny_model, tmp_path):
    reordered = [{"id": n, **dict(reversed(row.items()))} for n, row in enumerate(judged("score", 1, 0.2))]
    first, second = (
        train(data, model=tiny_model, out=tmp_path / name, epochs=1, lr=1e-3).path
        for name, data in (("a", judged("score", 5, 1)), ("b", reordered))
    )
    assert np.allclose(vectors(first), vectors(second), atol=1e-5)
    assert not np.allclose(vectors(first), vectors(tiny_model), atol=1e-3)


def test_shuffled_pairs_are_rejected_and_the_earlier_model_stays(tiny_model, tmp_path):
    answers = random.Random(0).sample([row["answer"] for row in PAIRS], len(PAIRS))
    rows = [row | {"answer": answer} for row, answer in zip(PAIRS, answers, strict=True)]
    write(tmp_path, {"shuffled.json": json.dumps(rows), "model/modules.json": "[]"})
    result = run(
        "train", "shuffled.json", "--model", tiny_model, "--out", "model", "--force", "--lr", 1e-3, cwd=tmp_path
    )
    assert (result.returncode, "No better model" in result.stdout) == (3, True)
    assert [path.name for path in (tmp_path / "model").iterdir()] == ["modules.json"]
    assert "It was rejected" in (tmp_path / "model.rejected" / "README.md").read_text(encoding="utf-8")


def test_the_best_checkpoint_wins(tiny_model, tmp_path):
    """The judge wants the opposite of what is taught, so the earliest checkpoint is the best."""
    contrary = [row | {"sentence1": row["sentence1"] + "?"} for row in judged("score", 0, 5)]
    result = train(judged("score", 5, 0), eval=contrary, model=tiny_model, out=tmp_path / "m", **QUICK)
    record = json.loads((result.path / "training.json").read_bytes())
    scores = dict(record["scores"][1:])
    assert record["best_step"] == max(scores, key=scores.get) < max(scores)
    model = SentenceTransformer(str(result.path))
    left, right = (model.encode([row[side] for row in contrary]) for side in ("sentence1", "sentence2"))

    assert spearmanr((left * right).sum(axis=1), [row["score"] for row in contrary])[0] == pytest.approx(
        max(scores.values()), abs=1e-3
    )


def test_a_loss_that_is_not_finite_stops_the_run(tiny_model, tmp_path):
    with pytest.raises(SemsearchError, match="no longer finite"):
        train(PAIRS, model=tiny_model, out=tmp_path / "model", lr=1e30)
    assert not list(tmp_path.iterdir())


def test_a_plain_half_precision_encoder_gets_a_head_and_keeps_its_prompts(tiny_model, tmp_path, caplog):
    base, tiny = tmp_path / "e5-small-plain", SentenceTransformer(str(tiny_model))
    tiny.transformers_model.half().save_pretrained(base)
    tiny.tokenizer.save_pretrained(base)
    result = train(PAIRS, model=base, out=tmp_path / "m", pooling="max", dense=32, max_tokens=16, **QUICK)
    model = SentenceTransformer(str(result.path))
    assert (model.dtype, model[1].pooling_mode, model.max_seq_length) == (torch.float32, "max", 16)
    assert model.encode(["owl"]).shape == (1, 32)
    assert (model.prompts["query"], model.prompts["document"]) == ("query: ", "passage: ")
    assert "over 16 tokens" in caplog.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": "cosent"}, "holds pairs.*Use mnrl or distil or triplet"),
        ({"loss": "triplet", "distance": "euclidean", "margin": 5}, "can never be met"),
        ({"batch_size": 1}, "--batch-size must be a whole number, at least 2"),
        ({"lr": float("nan")}, "--lr must be"),
        ({"epoch": 1}, "'epoch' is not a training setting"),
        ({"max_rows": 3}, "too few rows"),
        ({"out": "notes", "force": True}, "is not a model"),
        ({"out": "old"}, "--force"),
        ({"out": "old", "eval": ["old/modules.json"], "force": True}, "is an input"),
        ({"out": "old", "model": "old", "force": True}, "is an input"),
    ],
)
def test_refusals_come_before_anything_is_written(tiny_model, tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(write(tmp_path, {"notes/a.txt": "mine", "old/modules.json": "[]"}))
    with pytest.raises(SemsearchError, match=message):
        train(PAIRS, **{"model": tiny_model, "out": "new"} | options)
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["a.txt", "modules.json", "notes", "old"]


def test_a_killed_run_resumes_to_the_same_model(tiny_model, tmp_path, caplog):
    options = {"model": tiny_model, "epochs": 60, "lr": 1e-4}
    command = ["train", HELPDESK, "--out", tmp_path / "m", *(f"--{name}={value}" for name, value in options.items())]
    with subprocess.Popen([sys.executable, "-m", "semsearch", *command], stderr=subprocess.DEVNULL) as process:
        while not any(path.stat().st_size for path in tmp_path.glob("m.partial/*/trainer_state.json")):
            assert process.poll() is None
            time.sleep(0.05)
        time.sleep(0.1)
        process.kill()
    with pytest.raises(SemsearchError, match="--resume"):
        train(HELPDESK, out=tmp_path / "m", **options)
    with pytest.raises(SemsearchError, match="other data, settings"):
        train(HELPDESK, out=tmp_path / "m", resume=True, seed=1, **options)
    caplog.set_level("INFO", "semsearch")
    resumed = train(HELPDESK, out=tmp_path / "m", resume=True, **options)
    assert "Resuming from" in caplog.text
    whole = train(HELPDESK, out=tmp_path / "whole", **options)
    assert np.allclose(vectors(resumed.path), vectors(whole.path), atol=1e-4)


def test_two_processes_train_one_model_under_torchrun(tiny_model, tmp_path):
    launch = [str(ROOT / "tests" / "training" / "loopback_torchrun.py"), "--nproc-per-node=2"]
    arguments = (
        HELPDESK,
        "--model",
        tiny_model,
        "--out",
        tmp_path / "m",
        "--epochs",
        10,
        "--lr",
        1e-3,
        "--device",
        "cpu",
    )
    result = run("train", *arguments, "--json", python=launch, env={"GLOO_SOCKET_IFNAME": "lo"})
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["saved"]
    record = json.loads((tmp_path / "m" / "training.json").read_bytes())
    assert (record["settings"]["processes"], record["losses"][-1][0]) == (2, 15)


@pytest.mark.parametrize("path", sorted((ROOT / "examples" / "recipes").glob("*.toml")), ids=lambda path: path.stem)
def test_the_recipes_are_valid(path):
    recipe = read_recipe(path)
    assert all(name.startswith(str(ROOT / "data")) for name in recipe.pop("data"))
    del recipe["model"], recipe["out"]
    assert split_options(recipe)[0].dropout


def test_options_override_a_recipe(tiny_model, tmp_path):
    recipe = f'data = {json.dumps(str(HELPDESK))}\nout = "m"\nmodel = "nobody/none"\nbatch-size = 8\nepochs = 9\n'
    result = train(config=write(tmp_path, {"r.toml": recipe}) / "r.toml", model=tiny_model, epochs=1)
    settings = json.loads((result.path / "training.json").read_bytes())["settings"]
    assert (result.path.parent, settings["batch_size"], settings["epochs"]) == (tmp_path, 8, 1)


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["auto", "fp16"])
def test_a_gpu_learns_as_the_cpu_does(tiny_model, tmp_path, precision):
    cpu = train(PAIRS, model=tiny_model, out=tmp_path / "cpu", device="cpu", **QUICK)
    gpu = train(PAIRS, model=tiny_model, out=tmp_path / "gpu", device="cuda", precision=precision, **QUICK)
    assert (gpu.before, gpu.after) == pytest.approx((cpu.before, cpu.after), abs=0.1)


def test_a_run_tokenises_each_text_once(tiny_model, tmp_path, monkeypatch):
    seen, ids = Counter(), Tokenizer.ids
    monkeypatch.setattr(Tokenizer, "ids", lambda self, texts: seen.update(texts := list(texts)) or ids(self, texts))
    train(PAIRS, model=tiny_model, out=tmp_path / "m", hard_negatives=1, epochs=3)
    assert {seen[text] for row in PAIRS for text in row.values()} == {1}


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("data", "options"),
    [
        (PAIRS, {}),
        (PAIRS, {"precision": "fp16"}),
        (PAIRS, {"dropout": True, "loss": "triplet"}),
        (judged("score", 5, 0), {}),
        (judged("label", 1, 0), {"pooling": "cls"}),
    ],
)
def test_a_step_never_waits_for_the_gpu(tiny_model, tmp_path, monkeypatch, data, options):
    """torch raises on any call that would wait, from the start of a step to the end of its optimiser's."""
    steps, fit = [], loop.fit

    class Strict(TrainerCallback):
        def on_step_begin(self, args, state, control, **_):
            torch.cuda.set_sync_debug_mode("error" if state.global_step else "default")  # The first sets things up.

        def on_step_end(self, args, state, control, **_):
            torch.cuda.set_sync_debug_mode("default")
            steps.append(state.global_step)

    monkeypatch.setattr(loop, "fit", lambda *given: fit(*given[:4], [Strict(), *given[4]], *given[5:]))
    try:
        train(data, model=tiny_model, out=tmp_path / "m", device="cuda", epochs=3, **options)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert len(steps) >= 9


def test_force_keeps_the_better_model_and_the_users_files(tiny_model, tmp_path):
    options = {"model": tiny_model, "out": tmp_path / "m", "force": True}
    weak = train(PAIRS, **options, epochs=2, lr=2e-4)
    write(weak.path, mine := {"NOTES.txt": "mine", "1_Data/a.csv": "", "topics.model": "", "model_v1.npy": ""})
    good = train(PAIRS, **options, **QUICK)
    expected = vectors(good.path)
    again = train(PAIRS, **options, epochs=2, lr=2e-4)
    assert (weak.saved, good.saved, again.saved, "already in m is better" in again.reason) == (True, True, False, True)
    assert np.array_equal(vectors(tmp_path / "m"), expected)
    assert {name: (tmp_path / "m" / name).read_text() for name in mine} == mine


@pytest.mark.parametrize("renames", [1, 2])
def test_a_kill_while_a_model_is_replaced_loses_nothing(tmp_path, renames):
    old = {"m/modules.json": '[{"path": "2_Dense"}]', "m/NOTES.txt": "mine", "m/2_Dense/config.json": ""}
    write(tmp_path, old | {"m.partial/lock": "", "m.partial/model/modules.json": "new"})
    code = (
        "import os, sys; from pathlib import Path; from semsearch.training.report.folders import Folders\n"
        "rename, done = Path.rename, []\n"
        f"Path.rename = lambda *paths: done.append(rename(*paths)) or len(done) < {renames} or os._exit(9)\n"
        "folders = Folders(sys.argv[1], True, False); folders.publish(folders.work / 'model', True)"
    )
    assert subprocess.run([sys.executable, "-c", code, tmp_path / "m"]).returncode == 9
    with pytest.raises(SemsearchError, match="already a model"):
        train(PAIRS, out=tmp_path / "m")
    found = {path.relative_to(tmp_path).as_posix(): path.read_text() for path in tmp_path.rglob("*.*")}
    assert found == (old if renames == 1 else {"m/modules.json": "new", "m/NOTES.txt": "mine"})


def test_marks_are_trained_on_and_measured_from_their_indexs_model(tiny_model, tmp_path):
    with Index.create(tmp_path / "index", tiny_model) as index:
        for row in PAIRS:
            save_mark(index.path, row["question"], "id", row["answer"], True)
    marks = feedback_file(index.path)
    assert evaluate(marks) == evaluate(marks, model=tiny_model)
    result = train(marks, out=tmp_path / "m", epochs=1)
    assert json.loads((result.path / "training.json").read_bytes())["base"] == "tiny"


def test_translations_are_taught_from_the_bases_english_vectors(tiny_model, tmp_path):
    greek = str.maketrans("abcdefghiklmnoprstuvy", "αβψδεφγηικλμνοπρστθωυ")
    english = [f"{row['answer']} That is what they said." for row in PAIRS]
    rows = [{"ell": text.lower().translate(greek) + f" {n}", "eng": f"{text} {n}"} for n, text in enumerate(english)]
    teacher, cosines = SentenceTransformer(str(tiny_model)).encode([row["eng"] for row in rows]), {}
    for loss in ("auto", "mnrl"):
        path = train(rows, model=tiny_model, out=tmp_path / loss, loss=loss, embedding_lr=0.002, **QUICK).path
        model, used = (
            SentenceTransformer(str(path)),
            json.loads((path / "training.json").read_bytes())["data"][0]["loss"],
        )
        cosines[used] = np.array(
            [(model.encode([row[own] for row in rows]) * teacher).sum(1).mean() for own in rows[0]]
        )
    assert (cosines["distil"] > cosines["mnrl"] + 0.05).all()
    with pytest.raises(SemsearchError, match="needs translations"):
        train(PAIRS, model=tiny_model, out=tmp_path / "none", loss="distil")
