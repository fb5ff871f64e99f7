"""Time and memory of a whole `semsearch index` for a large file of each kind, and for one ten times its size."""

import json
import subprocess
import tempfile
import time
from io import BytesIO
from pathlib import Path

import docx
import xlsxwriter

from benchmarks.common import MEASURED_COMMAND, Setup, print_header, print_row, reported_peak, run
from tests.helpers import pdf_bytes

SENTENCE = "The board approved the minutes of the last meeting, and postponed the motion on the ledger. "
PARAGRAPH = SENTENCE * 10


def word(count):
    document = docx.Document()
    last = document.add_paragraph()
    for _ in range(count):
        last.insert_paragraph_before(PARAGRAPH)
    document.save(out := BytesIO())
    return out.getvalue()


def workbook(count):
    with xlsxwriter.Workbook(out := BytesIO()) as book:
        book.add_worksheet().write_column(0, 0, ["text", *[PARAGRAPH] * count])
    return out.getvalue()


# Each takes a number of paragraphs. They repeat, so that the model has little to do and all the rest shows.
FILES = {
    "no-spaces.txt": lambda count: ("x" * len(PARAGRAPH) * count).encode(),
    "one-line.txt": lambda count: (PARAGRAPH.replace(".", ",") * count).encode(),
    "a.md": lambda count: (f"# Minutes\n\n{PARAGRAPH}\n\n" * count).encode(),
    "a.html": lambda count: (f"<p>{PARAGRAPH}</p>\n" * count).encode(),
    "a.docx": word,
    "a.pdf": lambda count: pdf_bytes([[SENTENCE] * 40] * (count // 4)),
    "a.csv": lambda count: ("text\n" + f'"{PARAGRAPH}"\n' * count).encode(),
    "a.jsonl": lambda count: (f"{json.dumps({'text': PARAGRAPH})}\n" * count).encode(),
    "a.xlsx": workbook,
}


def measure(setup, name, size):
    with tempfile.TemporaryDirectory() as scratch:
        (path := Path(scratch, name)).write_bytes(FILES[name](setup.size(size // len(PARAGRAPH), least=4)))
        command = [*MEASURED_COMMAND, "index", path, "--index", Path(scratch, "index"), "--model", setup.search_model]
        started = time.perf_counter()
        result = subprocess.run(command, check=True, capture_output=True, text=True)
        return f"{time.perf_counter() - started:.0f}", f"{reported_peak(result):.2f}"


def sizes(setup: Setup) -> None:
    print_header("file", "5 MB of text: seconds", "peak GB", "50 MB: seconds", "peak GB")
    for name in setup.extra.files:
        print_row(name, *measure(setup, name, 5 * 10**6), *measure(setup, name, 50 * 10**6))


if __name__ == "__main__":
    run(__doc__, sizes, files={"choices": FILES, "nargs": "+", "default": FILES})
