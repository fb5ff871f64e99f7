"""What `adapt` gains on real queries that it has never seen, with model-written questions and with none."""

import shutil
import time

from benchmarks.common import Setup, print_header, print_row, run
from benchmarks.corpora import beir_index, judged_questions, ndcgs
from semsearch import Index, adapt


def adapted(setup: Setup, name: str, has_questions: bool) -> None:
    questions, folder = judged_questions(setup.data / name), setup.work / f"{name}-adapted-{has_questions}"
    with beir_index(setup, name) as index:
        before = [ndcgs(index, questions, mode).mean() for mode in ("dense", "hybrid")]
    shutil.rmtree(folder, ignore_errors=True)
    with Index.open(shutil.copytree(index.path, folder)) as index:
        started, table = time.perf_counter(), setup.data / "questions" / f"{name}.tsv"
        result = adapt(index, table if has_questions else None, minutes=None if setup.scale == 1 else setup.scale)
        minutes, weight = f"{(time.perf_counter() - started) / 60:.1f}", f"{index.info().keyword_weight:g}"
        after = [ndcgs(index, questions, mode).mean() for mode in ("dense", "hybrid")]
    print_row(name, before[0], after[0], before[1], after[1], weight, minutes, result.reason or "saved")


def table(setup: Setup, names: list[str], has_questions: bool) -> None:
    title = "With questions" if has_questions else "With no questions"
    print_header(title, "dense before", "after", "hybrid before", "after", "keyword weight", "minutes", "the gate")
    for name in (name for name in names if name in (setup.extra.sets or names)):
        adapted(setup, name, has_questions)


def questions(setup: Setup) -> None:
    table(setup, ["cranfield", "cisi"], has_questions=True)


def alone(setup: Setup) -> None:
    table(setup, ["cranfield", "cisi", "scifact"], has_questions=False)


if __name__ == "__main__":
    run(__doc__, questions, alone, sets={"nargs": "+", "help": "only these collections"})
