"""What the HTTP API and the MCP tools take and give, with their limits."""

from dataclasses import dataclass
from itertools import islice
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from semsearch.choices import Mode
from semsearch.document import Document
from semsearch.errors import NoDocumentError
from semsearch.index import RERANKED, Hit, Searchable, named_fields, parse_filter

MOST_REQUEST_HITS, MOST_QUERIES, MOST_CONDITIONS = 1000, 100, 32
LONGEST_GLOB = 1000
MOST_BATCH_HITS, MOST_RERANKED = 10_000, 1000
Offset = Annotated[int, Field(ge=0, lt=2**53)]
ConditionTexts = Annotated[list[str], Field(max_length=MOST_CONDITIONS)]
WhichIndex = Annotated[str | None, Field(description="The `index` of a hit, where several are searched.")]
GlobText = Annotated[str, Field(max_length=LONGEST_GLOB)]
GlobTexts = Annotated[list[GlobText], Field(max_length=MOST_CONDITIONS)]

USUAL_LENGTH, MOST_LENGTH = 20_000, 1_000_000


class Filtered(BaseModel):
    model_config = ConfigDict(extra="forbid")  # A mistyped filter must not pass for no filter.

    k: int = Field(10, ge=0, le=MOST_REQUEST_HITS, description="How many hits.")
    where: ConditionTexts = Field([], description="Conditions such as `year>=2020`, or filters in JSON.")
    path: GlobTexts = Field([], description="Globs on ids, of which any may match. `!GLOB` leaves out.")

    @field_validator("where")
    @classmethod
    def _has_few_parts(cls, where: Any) -> Any:
        """Limit a filter's conditions, since each may cost a scan of the index."""
        if len(list(islice(named_fields(parse_filter(where)), MOST_CONDITIONS + 1))) > MOST_CONDITIONS:
            raise ValueError(f"a filter may have {MOST_CONDITIONS} conditions; use $in for many values")
        return where


class Browse(Filtered):
    excerpts: bool = False


class HitOptions(Filtered):
    per_document: int = Field(1, ge=0, description="The most hits from one document; 0 for no cap.")


class SearchOptions(HitOptions):
    mode: Mode = "hybrid"
    min_similarity: float | None = Field(None, ge=-1, le=1, description="Drop hits with a lower cosine.")
    rerank: bool = Field(False, description="Order the best hits again with a cross-encoder.")


class Search(SearchOptions):
    q: str = Field(description="What to search for, in any language.")
    excerpts: bool = Field(False, description="Give each hit an `excerpt`: pairs of text and whether it matches.")


class BatchSearch(SearchOptions):
    queries: list[str] = Field(max_length=MOST_QUERIES)
    where: ConditionTexts | dict[str, Any] = Field([], description="Conditions, or a filter.")  # type: ignore[assignment]
    path: GlobTexts | GlobText | None = None  # type: ignore[assignment]

    @model_validator(mode="after")
    def _is_modest(self) -> Self:
        most = MOST_RERANKED if self.rerank else MOST_BATCH_HITS
        if len(self.queries) * max(self.k, RERANKED * self.rerank) > most:
            raise ValueError(f"a batch may ask for {most:,} hits in all; send fewer queries at a time")
        return self


class Similar(HitOptions):
    id: str
    index: WhichIndex = None
    start: Offset | None = Field(None, description="An offset in one passage. By default, the whole document.")
    excerpts: bool = False


class Mark(BaseModel):
    query: str
    id: str
    index: WhichIndex = None
    text: str = Field(min_length=1, description="The hit's text, which its document must still hold.")
    right: bool | None = Field(description="null takes a mark back.")


@dataclass(slots=True)
class MarkedHit(Hit):
    mark: Literal["right", "wrong"] | None = None
    """As the marks file has it, for this query and this text."""


class Hits(BaseModel):
    hits: list[MarkedHit]


class Results(BaseModel):
    results: list[Hits]


class Failure(BaseModel):
    error: str


@dataclass(frozen=True)  # With slots, the MCP SDK cannot describe it.
class Stretch:
    id: str
    text: str
    start: int
    end: int
    length: int
    """That of the whole document, in characters, as are `start` and `end`."""
    metadata: dict[str, Any]


def find_document(index: Searchable, id: str, path: str | None) -> Document:
    if (document := index.get(id, index=path)) is None:
        raise NoDocumentError(id)
    return document


def read_stretch(index: Searchable, id: str, start: int, length: int, path: str | None) -> Stretch:
    document = find_document(index, id, path)
    start = min(start, len(document.text))
    text = document.text[start : start + length]
    return Stretch(id, text, start, start + len(text), len(document.text), dict(document.metadata))
