"""Kill a writer at random moments while others read, and check after each kill that nothing is lost."""

import multiprocessing
import random
import threading
import time
import traceback
from collections import Counter
from unittest.mock import patch

from tqdm import tqdm

from benchmarks.common import Setup, print_header, print_row, run
from semsearch import Document, Index

JOBS = ("add", "sync", "remove", "rebuild", "change model")
WORDS = (
    "apple river stone cloud horse piano garden winter copper rocket island doctor pepper castle violin desert "
    "tiger candle bridge engine forest butter mirror planet soldier cotton harbor ladder magnet needle orange "
    "pencil rabbit saddle temple valley window yellow anchor basket circus dragon finger guitar hammer jungle"
).split()
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload([__name__, "faiss", "onnxruntime", "tokenizers", "chardet", "filelock"])


def write(path, job, argument, pipe):
    """The limits are lowered, so that a few hundred documents meet every layout and every kind of rebuild."""
    patch("semsearch.vectors.writer.EXACT_ROWS", 200).start()
    patch("semsearch.index.derived.vectors._MOST_RECENT", 40).start()
    patch("semsearch.index.derived.keywords._FEW_DELETED", 40).start()
    tqdm.set_lock(threading.RLock())  # Its usual lock is a semaphore, which a killed process would leave behind.
    with Index.open(path) as index:
        index.warm_up()  # So that the kills fall on the writing, and not on loading the model.
        pipe.send("begun")
        match job:
            case "add":
                index.add([Document(*each) for each in argument.items()])
            case "sync":
                index.sync(argument)
            case "remove":
                index.remove(argument)
            case "rebuild":
                index.check()
            case "change model":
                index.sync(model=argument)
        pipe.send("acknowledged")


def missing(index, texts):
    """Return the ids that their own text does not find by vector, or their own word by keyword."""
    dense = index.search_many(list(texts.values()), 3, mode="dense")
    keyword = index.search_many([text.split()[-1] for text in texts.values()], 3, mode="keyword")
    return [
        id
        for (id, text), close, named in zip(texts.items(), dense, keyword, strict=True)
        if (id, text) not in [(hit.id, hit.text) for hit in close] or [hit.id for hit in named] != [id]
    ]


def read(path, constant, stop, pipe):
    rounds = 0
    try:
        with Index.open(path) as index:
            while not stop.wait(0.03):
                id, text = random.choice(list(constant.items()))
                assert not missing(index, {id: text}) and index.search(text)[0].id == id, f"{id} was not found"
                rounds += 1
        pipe.send(3 * rounds)
    except BaseException:
        pipe.send(traceback.format_exc())


class Soak:
    def __init__(self, work, models, seed):
        self.path, self.files, self.models = work / "index", work / "files", models
        self.rng, self.made, self.seconds = random.Random(seed), 0, {}
        self.kills, self.midway = Counter(), Counter()
        self.constant = {f"constant-{number}": self.text() for number in range(20)}
        self.held = dict(self.constant)
        self.files.mkdir()
        with Index.create(self.path, models[0]) as index:
            index.add([Document(*each) for each in self.constant.items()])
            index.sync(model=models[1])  # Both are exported now, so that the kills fall on the index.

    def text(self):
        self.made += 1
        return f"{' '.join(self.rng.sample(WORDS, 8))} {self.made:07}"

    def plan(self, job):
        """Return a job's argument, and what the index should hold after it."""
        rng, held = self.rng, self.held
        if job == "add":
            added = {f"added-{rng.randrange(250)}": self.text() for _ in range(rng.choice([1, 10, 120]))}
            return added, held | added
        if job == "remove":
            share = rng.random()
            gone = [id for id in held if id.startswith("added-") and rng.random() < share]
            return gone, {id: text for id, text in held.items() if id not in gone}
        if job == "rebuild":
            return None, held
        for _ in range(rng.choice([1, 10, 60])):
            file, other = (self.files / f"{rng.randrange(150)}.txt" for _ in range(2))
            if not file.exists() or rng.random() < 0.4:
                file.write_text(self.text())
            elif len(list(self.files.iterdir())) > 1:
                file.unlink() if rng.random() < 0.5 else file.replace(other)
        synced = {id: text for id, text in held.items() if not id.startswith("files/")}
        synced |= {f"files/{file.name}": file.read_text() for file in self.files.iterdir()}
        if job == "sync":
            return self.files, synced
        with Index.open(self.path) as index:
            return next(model for model in self.models if str(model) != index.info().model), synced

    def run(self, job):
        """The first of each job runs to its end. The later ones are killed within the time that it can take."""
        argument, wanted = self.plan(job)
        ours, theirs = PROCESSES.Pipe()
        (writer := PROCESSES.Process(target=write, args=(self.path, job, argument, theirs))).start()
        theirs.close()
        ours.recv()
        started, typical = time.monotonic(), self.seconds.get(job)
        is_done = ours.poll(None if typical is None else self.rng.uniform(0, 1.3 * typical))
        if is_done:
            self.seconds[job] = max(time.monotonic() - started, 0.9 * (typical or 0))
        writer.kill()
        writer.join()
        try:
            is_acknowledged = ours.recv() == "acknowledged"
        except EOFError:
            assert not is_done, f"{job} failed"
            is_acknowledged = False
        self.kills[job] += not is_acknowledged
        self.check(wanted, is_acknowledged, job)

    def check(self, wanted, is_acknowledged, job):
        with Index.open(self.path) as index:
            found = {document.id: document.text for document in index.contents().documents}
            for id in {*found, *wanted, *self.held}:
                allowed = [wanted.get(id)] if is_acknowledged else [wanted.get(id), self.held.get(id)]
                assert found.get(id) in allowed, f"{id} is wrong after {job}"
            copies = Counter(found.values())  # Halfway through a rename, a text has two ids.
            assert not (lost := missing(index, {id: t for id, t in found.items() if copies[t] == 1})), (job, lost)
            stale = [text.split()[-1] for text in self.held.values() if text not in copies]
            assert not any(index.search_many(stale, mode="keyword")), f"deleted text is found after {job}"
            assert len(index) == len(found)
        self.midway[job] += not is_acknowledged and found != self.held
        self.held = found


def soak(work, models, kills, seed=0):
    """Return the finished run, and how many searches its readers made. Any fault is an AssertionError."""
    trial, stop = Soak(work, models, seed), PROCESSES.Event()
    pipes = [PROCESSES.Pipe() for _ in range(2)]
    for _, pipe in pipes:
        PROCESSES.Process(target=read, args=(trial.path, trial.constant, stop, pipe), daemon=True).start()
        pipe.close()
    try:
        for job in JOBS:
            trial.run(job)
        while (left := [job for job in JOBS if trial.kills[job] < kills / len(JOBS)]) and not any(
            pipe.poll() for pipe, _ in pipes
        ):
            trial.run(trial.rng.choice(left))
    finally:
        stop.set()
    searches = [pipe.recv() for pipe, _ in pipes]
    assert all(isinstance(count, int) for count in searches), searches
    return trial, sum(searches)


def kills(setup: Setup) -> None:
    from tests.helpers import build_tiny_model

    models = [build_tiny_model(setup.work / f"model-{dense}", dense=dense) for dense in (True, False)]
    trial, searches = soak(setup.work, models, setup.size(500, least=1), setup.extra.seed)
    print_header("job", "kills", "of them, after a first commit")
    for job in JOBS:
        print_row(job, trial.kills[job], trial.midway[job])
    print(f"\nNothing was lost, and the readers' {searches:,} searches were right.")


if __name__ == "__main__":
    run(__doc__, kills, seed={"type": int, "default": 0})
