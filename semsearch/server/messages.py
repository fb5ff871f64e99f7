"""What the HTTP API takes and gives, with its limits."""

from itertools import islice
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from semsearch.index.asking import Mode
from semsearch.index.conditions import named_fields, parse_filter
from semsearch.index.hits import Hit
from semsearch.index.search import RERANKED

MOST_HITS, MOST_QUERIES, MOST_CONDITIONS = 1000, 100, 32
MOST_BATCH_HITS, MOST_RERANKED = 10_000, 1000
Offset = Annotated[int, Field(ge=0, lt=2**53)]
Conditions = Annotated[list[str], Field(max_length=MOST_CONDITIONS)]
Glob = Annotated[str, Field(max_length=1000)]
Globs = Annotated[list[Glob], Field(max_length=MOST_CONDITIONS)]


class Filters(BaseModel):
    model_config = ConfigDict(extra="forbid")  # A mistyped filter must not pass for no filter.

    k: int = Field(10, ge=0, le=MOST_HITS, description="How many hits.")
    where: Conditions = Field([], description="Conditions such as `year>=2020`, or filters in JSON.")
    path: Globs = Field([], description="Globs on ids, of which any may match. `!GLOB` leaves out.")
    per_document: int = Field(1, ge=0, description="The most hits from one document; 0 for no cap.")

    @field_validator("where")
    @classmethod
    def _has_few_parts(cls, where: Any) -> Any:
        """Each part may cost a scan of the index."""
        if len(list(islice(named_fields(parse_filter(where)), MOST_CONDITIONS + 1))) > MOST_CONDITIONS:
            raise ValueError(f"a filter may have {MOST_CONDITIONS} conditions; use $in for many values")
        return where


class Options(Filters):
    mode: Mode = "hybrid"
    min_similarity: float | None = Field(None, ge=-1, le=1, description="Drop hits with a lower cosine.")
    rerank: bool = Field(False, description="Order the best hits again with a cross-encoder.")


class Search(Options):
    q: str = Field(description="What to search for, in any language.")
    excerpts: bool = Field(False, description="Give each hit an `excerpt`: pairs of text and whether it matches.")


class Batch(Options):
    queries: list[str] = Field(max_length=MOST_QUERIES)
    where: Conditions | dict[str, Any] = Field([], description="Conditions, or a filter.")  # type: ignore[assignment]
    path: Globs | Glob | None = None  # type: ignore[assignment]

    @model_validator(mode="after")
    def _is_modest(self) -> Self:
        most = MOST_RERANKED if self.rerank else MOST_BATCH_HITS
        if len(self.queries) * max(self.k, RERANKED * self.rerank) > most:
            raise ValueError(f"a batch may ask for {most:,} hits in all; send fewer queries at a time")
        return self


class Similar(Filters):
    id: str
    start: Offset | None = Field(None, description="An offset in one passage. By default, the whole document.")
    excerpts: bool = False


class Mark(BaseModel):
    query: str
    id: str
    text: str = Field(min_length=1, description="The hit's text, which its document must still hold.")
    right: bool | None = Field(description="null takes a mark back.")


class Hits(BaseModel):
    hits: list[Hit]


class Results(BaseModel):
    results: list[Hits]


class Failure(BaseModel):
    error: str
