"""`adapt`, on made-up tools whose nicknames only the questions use."""

import json
import random
import shutil
import time
from collections import Counter

import pytest

from semsearch import Document, Index, IndexedPassage, SemsearchError, adapt, evaluate
from semsearch.index.marks import save_mark
from semsearch.sources.labelled.judged import Question, read_questions
from semsearch.training.adaptation.material import _passage_of, gather
from semsearch.training.adaptation.session import _same_document
from semsearch.training.adaptation.views import Lesson, draw_pairs
from tests.helpers import filler, run, running, write

NICKNAMES = {"walrus": "backups", "falcon": "payroll", "otter": "printers", "heron": "parking", "lynx": "invoices"}
TEXTS = {
    f"{topic}-{n}": f"Notes on {topic}. {' '.join(filler(2, f'{place}{n}'))} Ask the {topic} desk about {topic}."
    for place, topic in enumerate(NICKNAMES.values())
    for n in range(40)
}
FORMS = ["Who runs {}?", "Is {} down?", "How do I reach {}?", "What is new in {}?"]


def questions(forms, nicknames=NICKNAMES):
    pairs = [
        (form.format(name), id) for name, topic in nicknames.items() for form in forms for id in TEXTS if topic in id
    ]
    return [{"question": question, "id": id} for question, id in pairs]


TRAINING = questions([f"{form} ({n})" for form in FORMS for n in range(5)])


@pytest.fixture(scope="module")
def original(tmp_path_factory, other_tiny_model):
    with Index.create(tmp_path_factory.mktemp("original"), other_tiny_model) as index:
        index.add(Document(*item) for item in TEXTS.items())
    return index.path


@pytest.fixture
def tools(original, tmp_path):
    with Index.open(shutil.copytree(original, tmp_path / "tools")) as index:
        yield index


def test_a_killed_run_is_finished_and_the_index_answers_throughout(tools, tmp_path, other_tiny_model):
    table = write(tmp_path, {"q.jsonl": "\n".join(map(json.dumps, TRAINING))}) / "q.jsonl"
    command = ["adapt", "--questions", table, "--out", tmp_path / "model", "--index", tools.path, "--json"]
    unseen, base = questions(["Where can I find {}?"]), tools.model
    before = evaluate(unseen, index=tools)[0].metrics["ndcg@10"]
    with running(*command) as process:
        while not (tmp_path / "model").exists():
            assert process.poll() is None, process.communicate()
            assert "payroll" in tools.search("payroll desk")[0].id
            time.sleep(0.2)
    assert tools.model == base
    result = run(*command)
    assert (result.returncode, "An earlier run" in result.stderr, json.loads(result.stdout)["saved"]) == (0, True, True)
    assert evaluate(unseen, index=tools)[0].metrics["ndcg@10"] > before + 0.3
    assert (tools.info().keyword_weight < 1.2, (tools.path / ".adapting").exists()) == (True, False)
    assert tools.sync(model=tmp_path / "model").embedded == 0
    tools.sync(model=other_tiny_model)
    assert (tools.model.fingerprint, tools.info().keyword_weight) == (base.fingerprint, 1.2)


def test_a_model_that_does_worse_on_the_marks_is_rejected(tools, tmp_path):
    """The user has marked as right what the nicknames find today, and the questions teach something else."""
    for name, topic in NICKNAMES.items():
        if topic not in (hit := tools.search(name)[0]).id:
            save_mark(tools.path, name, hit.id, hit.text, True)
    base, result = tools.model, adapt(tools, TRAINING, out=tmp_path / "model")
    assert (result.saved, result.reason) == (False, "it does worse on the queries that you have marked")
    assert result.results[1].after > result.results[1].before + 0.2
    assert (tools.model, (tmp_path / "model").exists()) == (base, False)


def test_nothing_that_judges_is_trained_on(tools):
    save_mark(tools.path, TRAINING[0]["question"], TRAINING[0]["id"], "", True)
    material = gather(tools, read_questions(TRAINING, tools.get), random.Random(0))
    passages, asked, marks = (trial.answers for trial in material.trials)
    assert {id for own in passages.values() for id in own}.isdisjoint(own.id for own in material.lessons)
    assert {*asked, *marks}.isdisjoint(question for own in material.lessons for question in own.questions)
    texts = {own.id: own.text for own in material.corpus}
    assert not any(crop in texts[id] for crop, own in passages.items() for id in own)


@pytest.mark.parametrize(
    "text", [" ".join(filler(30)), "每天晚上我们都会备份整个数据库，然后检查所有的文件是否完整。" * 9]
)
def test_a_passages_queries_share_one_partner_and_its_siblings_are_not_their_negatives(text):
    rng, lessons = random.Random(0), [Lesson(id, f"{n} {text}", "", [f"Why {n}?"]) for n, id in enumerate("aab")]
    drawn = [(own.id, draw_pairs(own, rng)) for own in lessons]
    assert [len(Counter(pair.partner for pair in own)) for _, own in drawn] == [1, 1, 1]
    assert all(pair.anchor in f"0 {text}" and len(pair.anchor) < len(text) / 4 for pair in drawn[0][1][:3])
    related = _same_document(drawn).related(["Why 0?"], [own[0].partner for _, own in drawn])
    assert related.tolist() == [[True, True, False]]


def test_a_heading_is_in_front_of_its_lesson_once():
    found = [Lesson.of(IndexedPassage("a", text, 0, "Owls", "en", None)).text for text in ("## Owls\nHunt.", "Hunt.")]
    assert found == ["Owls\nHunt."] * 2


def test_refusals_come_before_any_training(tools, index, tmp_path):
    with pytest.raises(SemsearchError, match="exists, and is never replaced"):
        adapt(tools, out=write(tmp_path / "mine", {"a.txt": "a"}))
    with pytest.raises(SemsearchError, match="none of the ids"):
        adapt(tools, [{"question": "Who?", "id": "nobody"}])
    with pytest.raises(SemsearchError, match="has 0 passages"):
        adapt(index)


def test_a_mark_is_judged_on_the_passage_that_was_marked():
    passages = {
        0: Lesson("a", "How to get back to our shop", ""),
        40: Lesson("a", "Refunds\nPaid in 14 days.", "Refunds"),
    }
    assert _passage_of(Question("how do I get my money back", "a", None, "Paid in 14 days."), passages) is passages[40]
