"""Write the fixture of the current format: `python -m tests.index.formats.make`.

Run it once for each format version. The fixture of a released one is never written again.
"""

import shutil
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np

from semsearch import Document, Index
from semsearch.index.store.database import FORMAT_VERSION
from tests.helpers import MINILM, NOTES, pdf_bytes, write

FILES = {
    "birds.md": f"---\nyear: 2026\n---\n# Owls\n\n{NOTES['owl']}\n",
    "care.pdf": pdf_bytes([[NOTES["bike"]], [NOTES["piano"]]]),
    "forms.csv": f"text,lang\n{NOTES['tax']},en\n",
    "picture.png": b"",
}
COUNT = 400


def vector(number):
    return np.sin(np.arange(1, 33) * (number + 1) * 1.7 + number**2)


def with_a_model(folder):
    """A source, a skipped file, an added document that is newer than the vector files, and a removed one."""
    with Index.create(folder / "model", MINILM) as index:
        index.add([Document("gone", "Volcanoes spill lava.")])
        index.sync(write(folder / "docs", FILES))
        index.add([Document("tea", NOTES["tea"], {"tags": ["drink"]})])
        index.remove("gone")
        with index._database.connection() as db:
            db.execute("""UPDATE sources SET location = '"/moved/docs"'""")
            db.execute("VACUUM")
    shutil.rmtree(folder / "docs")


def approximate(folder):
    with (
        patch("semsearch.vectors.writer.EXACT_ROWS", 100),
        Index.create(folder / "vectors", dimension=32) as index,
    ):
        index.add([Document(str(n), f"word{n}") for n in range(COUNT)], [vector(n) for n in range(COUNT)])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        with_a_model(Path(scratch))
        approximate(Path(scratch))
        shutil.make_archive(str(Path(__file__).with_name(str(FORMAT_VERSION))), "zip", scratch)
