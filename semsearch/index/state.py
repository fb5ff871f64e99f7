"""The one row that says what an index is and which derived files belong to it."""

import json
import secrets
import sqlite3
from dataclasses import asdict, dataclass
from pathlib import Path

from semsearch.encoding.models import Model


@dataclass(frozen=True, slots=True)
class Filed:
    """The vector files: a FAISS index, the same vectors in half precision, and a table of each passage's row."""

    halves: str
    index: str = ""
    checksum: int = 0
    count: int = 0
    """Of rows."""
    table: str = ""
    """Format 1 has none: there each passage has a row, and FAISS holds its number."""
    table_checksum: int = 0
    passages: int = 0
    end: int = 0
    """Passages from this number on are newer than the files."""
    probes: int = 0
    """The most cells that a search looks into. 0 if the index is exact."""
    reach: float = 0
    """It leaves out those whose centre's cosine is more than this below the best one's."""
    remote: float = 0
    """A query whose best cell has a lower cosine is unlike those that were tuned on, and looks into every cell."""
    rescored: int = 0
    margin: float = 0
    """At most `rescored` candidates get an exact cosine: those whose codes put them within `margin` of the best ten."""
    recall: float = 1.0
    trained: int = 0
    tuned: int = 0
    """How many vectors there were when the cells were made, and when the recall was measured."""


@dataclass(slots=True)
class State:
    dimension: int
    model: str | None = None
    """None in an index of vectors made elsewhere."""
    fingerprint: str = ""
    revision: str | None = None
    model_folder: str | None = None
    chunker_version: int = 0
    terms_version: int = 0
    stemmer: str = ""
    """The version of PyStemmer that made the terms. Format 1 did not say."""
    generation: str = ""
    """New with every commit that a search could notice. It is random, so that no other index has it."""
    documents: int = 0
    passages: int = 0
    next_passage: int = 1
    keyword_folder: str | None = None
    vectors: Filed | None = None

    @classmethod
    def read(cls, db: sqlite3.Connection) -> "State":
        values = json.loads(db.execute("SELECT value FROM state").fetchone()[0])
        return cls(**values | {"vectors": values["vectors"] and Filed(**values["vectors"])})

    def write(self, db: sqlite3.Connection) -> None:
        self.generation = secrets.token_hex(8)
        db.execute("INSERT OR REPLACE INTO state (rowid, value) VALUES (1, ?)", [json.dumps(asdict(self))])

    def bound_model(self, index: Path) -> Model | None:
        if self.model is None:
            return None
        folder = index / self.model_folder if self.model_folder else None
        return Model(self.model, self.fingerprint, self.revision, folder)
