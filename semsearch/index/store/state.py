"""The one row that says what an index is and which derived files belong to it."""

import json
import secrets
import sqlite3
from dataclasses import asdict, dataclass, field
from pathlib import Path

from semsearch.encoding import KEYWORD_WEIGHT, Model
from semsearch.vectors import Tuning, VectorFiles


@dataclass(slots=True)
class State:
    """An index's model, counts and search files, as of one commit."""

    dimension: int
    model: str | None = None
    """None in an index of vectors made elsewhere."""
    fingerprint: str = ""
    revision: str | None = None
    model_folder: str | None = None
    profile: str = ""
    """What an outside model made of the probe texts."""
    keyword_weight: float = KEYWORD_WEIGHT
    chunker_version: int = 0
    terms_version: int = 0
    stemmer: str = ""
    """The version of PyStemmer that made the terms. Empty in format 1."""
    generation: str = ""
    """A random name that changes with every commit that a search could notice."""
    documents: int = 0
    passages: int = 0
    next_passage: int = 1
    keyword_folder: str | None = None
    keyword_totals: list[int] = field(default_factory=lambda: [0, 0, 0])
    """How many passages have gone into the keyword files, and how many terms and labels they had."""
    unfiled: list[int] = field(default_factory=list)
    """The numbers of the newest passages, which are not in the keyword files yet."""
    lingering: list[int] = field(default_factory=list)
    """The numbers of deleted passages that are still in the keyword files."""
    vector_files: VectorFiles | None = None
    shard: list[int] | None = None
    """K and N, if this is the Kth of N shards."""

    @property
    def vector_space(self) -> str:
        """Equal for indexes whose vectors can be compared."""
        return self.fingerprint or f"{self.dimension} dimensions"

    @property
    def filed_passages(self) -> int:
        return self.passages - len(self.unfiled)

    @property
    def filed_end(self) -> int:
        return self.unfiled[0] if self.unfiled else self.next_passage

    @classmethod
    def read(cls, db: sqlite3.Connection) -> "State":
        values = json.loads(db.execute("SELECT value FROM state").fetchone()[0])
        values.pop("vectors", None)  # Format 1's vector files are not read, but written again.
        if files := values.get("vector_files"):
            values["vector_files"] = VectorFiles(**files | {"tuning": files["tuning"] and Tuning(**files["tuning"])})
        return cls(**values)

    def write(self, db: sqlite3.Connection) -> None:
        self.generation = secrets.token_hex(8)
        db.execute("INSERT OR REPLACE INTO state (rowid, value) VALUES (1, ?)", [json.dumps(asdict(self))])

    def bound_model(self, index: Path) -> Model | None:
        if self.model is None:
            return None
        folder = index / self.model_folder if self.model_folder else None
        return Model(self.model, self.fingerprint, self.revision, folder, self.profile)
