"""The docs' `sh` and `python` blocks run, page by page, and so do the scripts in examples/."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from examples.contrast import contrasts
from examples.mine_triplets import triplets
from tests.helpers import MINILM, ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page):
    return re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


@pytest.fixture
def execute(tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}

    def execute(*command):
        result = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, encoding="utf-8", timeout=600)
        assert result.returncode == 0, f"{command[-1]}\n{result.stdout}\n{result.stderr}"
        return result.stdout

    return execute


@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=lambda page: page.name)
def test_a_page_runs(execute, page):
    for language, code in blocks(page):
        execute("bash", "-ec", code) if language == "sh" else execute(sys.executable, "-c", code)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        path = page.parent / (target or page.name)
        assert path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in headings]


def test_the_prompt_for_a_language_model_holds_the_answer_and_its_place(execute):
    prompt = execute(sys.executable, "examples/prompt.py", "Wie viele Urlaubstage habe ich?")
    assert re.search(r"\[1\] handbook/people/leave.md, line 8\n[^\[]*28 days", prompt)


def test_the_whole_loop_ends_better_than_it_began(execute):
    lines = execute(sys.executable, "examples/loop.py", MINILM).splitlines()
    before, after = (float(re.search(r"mrr@10 ([\d.]+)", line)[1]) for line in lines)
    assert (after > before, lines[-1].endswith("handbook/it/backups.rst")) == (True, True)


def test_a_mined_negative_shares_words_and_is_no_match_of_a_match():
    learn, study, begin = "How do I learn chess?", "How can I study chess?", "How do I begin to learn chess?"
    pairs = [(learn, study, "1"), (study, begin, "1"), ("Who invented chess?", "Why is snow white?", "0")]
    rows = list(triplets([dict(zip(("sentence1", "sentence2", "label"), pair, strict=True)) for pair in pairs]))
    assert {(row["anchor"], row["positive"]) for row in rows} == {
        (learn, study),
        (study, learn),
        (study, begin),
        (begin, study),
    }
    assert {row["negative"] for row in rows} == {"Who invented chess?"}


def test_contrast_triplets_differ_as_they_claim():
    rows = list(contrasts(["The soup isn't cold today.", "She helped us at once.", "Owls hunt."]))
    said = [text.replace("n't", " not") for text in (rows[0]["anchor"], rows[0]["positive"], *rows[0]["negative"])]
    assert [text.removeprefix("The soup is ").removesuffix(" today.") for text in said] in (
        ["cold", "not hot", "not cold", "hot"],
        ["not cold", "hot", "cold", "not hot"],
    )
    assert (rows[-1]["positive"], rows[-1]["negative"]) == (
        "We were helped by her at once.",
        ["We helped her at once."],
    )
    assert not any("Owls" in row["anchor"] for row in rows)
