"""The HTTP API, and the page that uses it."""

import json
from collections.abc import Callable
from dataclasses import asdict, fields
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any

from anyio import CapacityLimiter, to_thread
from fastapi import APIRouter, Depends, FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer
from starlette.exceptions import HTTPException

from semsearch.errors import ClusterError, NoDocumentError, SemsearchError
from semsearch.index import Hit, Info, Searchable, StorageError, Where, clean_query, excerpt, read_marks, save_mark
from semsearch.processes import CORES
from semsearch.server.access import Access, AccessMiddleware
from semsearch.server.messages import (
    MOST_LENGTH,
    USUAL_LENGTH,
    BatchSearch,
    Browse,
    Failure,
    Hits,
    Mark,
    Offset,
    Results,
    Search,
    Similar,
    Stretch,
    find_document,
    read_stretch,
)

_PAGE = {
    "/": ("index.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    **{f"/{name}.js": (f"{name}.js", "text/javascript") for name in ("page", "api", "card", "form", "text")},
}
_MARK_NAMES = {True: "right", False: "wrong", None: None}
_HIT_KEYS = [field.name for field in fields(Hit)]


def create_app(index: Searchable, access: Access) -> FastAPI:
    app = FastAPI(
        title="semsearch",
        version=version("semsearch"),
        docs_url=None,  # These pages load their scripts from another site.
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        exception_handlers=dict.fromkeys([SemsearchError, RequestValidationError, HTTPException], _failure),
    )
    app.add_middleware(AccessMiddleware, access)
    token = [Depends(HTTPBearer(auto_error=False))] if access.token else []  # For the description; the guard checks it.
    app.include_router(_api(index), prefix="/api", dependencies=token, responses={"4XX": {"model": Failure}})
    for address, (name, kind) in _PAGE.items():
        content = (Path(__file__).parent / "page" / name).read_bytes()
        app.add_route(address, partial(_page_file, content, kind), include_in_schema=False)
    return app


def _api(index: Searchable) -> APIRouter:
    api, threads = APIRouter(), CapacityLimiter(CORES + 2)  # More would only take more memory.

    async def answer(work: Callable[[], object], where: Where | None = None) -> Response:
        def checked() -> Response:
            index.check_fields(where)
            return _json(work())

        return await to_thread.run_sync(checked, limiter=threads)

    @api.get("/search", response_model=Hits)
    async def search(asked: Annotated[Search, Query()]) -> Response:
        """Return the passages that best answer a query."""
        options = asked.model_dump(exclude={"q", "excerpts"})
        return await answer(lambda: _hits(index.search(asked.q, **options), asked.q, asked.excerpts), asked.where)

    @api.post("/search", response_model=Results)
    async def search_many(asked: BatchSearch) -> Response:
        """Return the hits of each query, in order."""
        search = partial(index.search_many, asked.queries, **asked.model_dump(exclude={"queries"}))
        return await answer(lambda: {"results": list(map(_hits, search(), asked.queries))}, asked.where)

    @api.get("/similar", response_model=Hits)
    async def similar(asked: Annotated[Similar, Query()]) -> Response:
        """Return the passages that are most like a document, or like one of its passages."""
        options = asked.model_dump(exclude={"excerpts"})
        return await answer(lambda: _hits(index.similar(**options), "", asked.excerpts), asked.where)

    @api.get("/browse", response_model=Hits)
    async def browse(asked: Annotated[Browse, Query()]) -> Response:
        """Return the opening passages of the first documents that pass a filter."""
        options = asked.model_dump(exclude={"excerpts"})
        return await answer(lambda: _hits(index.browse(**options), "", asked.excerpts), asked.where)

    @api.get("/document", response_model=Stretch)
    async def document(
        id: str,
        start: Offset = 0,
        length: Annotated[int, Query(ge=0, le=MOST_LENGTH)] = USUAL_LENGTH,
        path: Annotated[str | None, Query(alias="index")] = None,
    ) -> Response:
        """Return a stretch of a document's stored text."""
        return await answer(lambda: asdict(read_stretch(index, id, start, length, path)))

    @api.get("/fields", response_model=dict[str, list[str]])
    async def field_values() -> Response:
        """Return the metadata fields, each with its values if they are few."""
        return await answer(index.fields)

    @api.get("/info", response_model=Info)
    async def info() -> Response:
        """Return the index's model, sources, counts and skipped files."""
        return await answer(lambda: asdict(index.info()))

    @api.post("/feedback", response_model=dict[str, bool | None])
    async def mark(asked: Mark) -> Response:
        """Mark a hit as right or wrong, in the file beside the index."""

        def write() -> object:
            holders = (path for path in index.paths if index.get(asked.id, index=path))
            path = asked.index or next(holders, index.paths[0])
            if (asked.right is not None or path not in index.paths) and (
                asked.text not in find_document(index, asked.id, path).text
            ):
                raise SemsearchError(f"{asked.id} no longer holds this text. Search again.")
            save_mark(Path(path), clean_query(asked.query), asked.id, asked.text, asked.right)
            return {"right": asked.right}

        return await answer(write)

    return api


def _hits(hits: list[Hit], query: str, excerpts: bool = False) -> dict[str, Any]:
    marks, asked = {path: read_marks(Path(path)) for path in {hit.index for hit in hits}}, query and clean_query(query)
    return {
        "hits": [
            {key: getattr(hit, key) for key in _HIT_KEYS}
            | {"mark": _MARK_NAMES[marks[hit.index].get((asked, hit.text))]}
            | ({"excerpt": excerpt(hit, query)} if excerpts else {})
            for hit in hits
        ]
    }


def _json(value: object, status: int = 200) -> Response:
    return Response(json.dumps(value), status, media_type="application/json")


async def _page_file(content: bytes, kind: str, _: Request) -> Response:
    return Response(content, media_type=kind)


async def _failure(_: Request, error: Exception) -> Response:
    match error:
        case RequestValidationError():
            return _json({"error": "; ".join(map(_cause, error.errors()))}, 422)
        case HTTPException():
            return _json({"error": error.detail}, error.status_code)
    status = (
        404 if isinstance(error, NoDocumentError) else 503 if isinstance(error, StorageError | ClusterError) else 400
    )
    return _json({"error": str(error)}, status)


def _cause(problem: dict[str, Any]) -> str:
    if problem["type"] == "json_invalid":
        return f"the body is not valid JSON from character {problem['loc'][-1]} on"
    if tuple(problem["loc"]) == ("body",) and problem["type"] != "value_error":
        return "the body must be a JSON object, sent with Content-Type: application/json"
    return f"{'.'.join(map(str, problem['loc'][1:] or problem['loc']))}: {problem['msg']}"
