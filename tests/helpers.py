import json
import os
import random
import socket
import subprocess
import sys
import zipfile
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path

ROOT = Path(__file__).parent.parent
HANDBOOK = ROOT / "examples" / "handbook"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MODES = ["hybrid", "dense", "keyword"]
NOTES = {
    "tea": "Green tea should steep for two minutes in water that is not boiling.",
    "bike": "A bicycle chain needs oil after every ride in the rain.",
    "tax": "The tax return is due at the end of July.",
    "owl": "Owls hunt mice at night, guided by their hearing.",
    "piano": "A piano has to be tuned twice a year.",
}


def write(folder, files):
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def ids(hits):
    return [hit.id for hit in hits]


def outline(extract):
    return [(heading.level, heading.title) for heading in extract.layout.headings]


def filler(sentences, seed=0):
    """Dull sentences, all different, that answer no test's question."""
    rng = random.Random(seed)
    who = ["The clerk", "A committee", "The board", "One member", "The secretary", "An auditor"]
    did = ["reviewed", "filed", "postponed", "approved", "copied", "signed"]
    what = ["the minutes", "a motion", "the agenda", "a memo", "the ledger", "an appendix"]
    return [f"{rng.choice(who)} {rng.choice(did)} {rng.choice(what)} on day {seed}{n}." for n in range(sentences)]


def run(*arguments, cwd=None, env=None, python=()):
    """Run the real command line in a process of its own."""
    return subprocess.run(
        [sys.executable, *python, "-m", "semsearch", *map(str, arguments)],
        capture_output=True,
        encoding="utf-8",
        cwd=cwd,
        env=os.environ | (env or {}),
        timeout=600,
    )


def run_json(*arguments, **options):
    result = run(*arguments, "--json", **options)
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


@contextmanager
def running(*arguments, env=None):
    """Keep a command running, with pipes for what it prints."""
    command = [sys.executable, "-m", "semsearch", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
    with subprocess.Popen(command, env=os.environ | (env or {}), **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def serving(index, *options, env=None):
    with running("serve", "--index", index, "--port", 0, *options, env=env) as process:
        line = next(line for line in process.stderr if line.startswith(("Serving", "Error", "Traceback")))
        assert line.startswith("Serving"), line + process.stderr.read()
        yield line.split()[-1], process


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as own:
        return own.getsockname()[1]


def saved(document):
    document.save(out := BytesIO())
    return out.getvalue()


def zipped(members):
    with zipfile.ZipFile(out := BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return out.getvalue()


def pdf_bytes(pages, bookmarks=()):
    """Write a PDF by hand: each page is a list of lines, each bookmark a title and a page from 0."""
    first_page = 5
    first_mark = first_page + 2 * len(pages)
    kids = " ".join(f"{first_page + 2 * n} 0 R" for n in range(len(pages)))
    objects = [
        "<< /Type /Catalog /Pages 2 0 R /Outlines 4 0 R >>",
        f"<< /Type /Pages /Kids [{kids}] /Count {len(pages)} >>",
        "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>",
        f"<< /First {first_mark} 0 R >>" if bookmarks else "<< >>",
    ]
    for number, lines in enumerate(pages):
        stream = "BT /F1 9 Tf 12 TL 40 800 Td " + " ".join(f"({line}) Tj T*" for line in lines) + " ET"
        objects += [
            f"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 595 842] /Contents {first_page + 2 * number + 1} 0 R "
            "/Resources << /Font << /F1 3 0 R >> >> >>",
            f"<< /Length {len(stream)} >>\nstream\n{stream}\nendstream",
        ]
    for number, (title, page) in enumerate(bookmarks):
        following = f"/Next {first_mark + number + 1} 0 R" if number + 1 < len(bookmarks) else ""
        objects.append(f"<< /Title ({title}) /Parent 4 0 R /Dest [{first_page + 2 * page} 0 R /Fit] {following} >>")
    body, offsets = "%PDF-1.4\n", []
    for number, content in enumerate(objects, 1):
        offsets.append(len(body))
        body += f"{number} 0 obj\n{content}\nendobj\n"
    size = len(objects) + 1
    table = f"xref\n0 {size}\n0000000000 65535 f \n" + "".join(f"{offset:010} 00000 n \n" for offset in offsets)
    return f"{body}{table}trailer\n<< /Size {size} /Root 1 0 R >>\nstartxref\n{len(body)}\n%%EOF".encode()


def build_tiny_model(folder, pooling="mean", dense=True, seed=0):
    """Save MiniLM's first layer as a model of its own: real weights, and quick to export and to train."""
    import torch
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import Dense, Normalize, Pooling, Transformer

    from semsearch.encoding.models.identity import Model

    torch.manual_seed(seed)
    files = str(Model.resolve(MINILM).files())
    transformer = Transformer(files, config_kwargs={"num_hidden_layers": 1}, max_seq_length=64)
    head = [Dense(384, 96), Normalize()] if dense else []
    SentenceTransformer(modules=[transformer, Pooling(384, pooling), *head]).save(str(folder), create_model_card=False)
    return folder
