"""The commands that fill an index and look after it."""

import sys
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import asdict, replace
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, BadParameter, Option

import semsearch
from semsearch.cli.options import (
    DEFAULT_INDEX,
    DeviceOption,
    IdOption,
    IndexOption,
    JsonOption,
    PrecisionOption,
    TextOption,
    TrustOption,
)
from semsearch.cli.output import counted, notice, print_columns, print_json

if TYPE_CHECKING:
    from semsearch.index.registry import Skipped
    from semsearch.index.sync import SyncReport

_SKIPS_SHOWN = 20


def index(
    sources: Annotated[
        list[str] | None,
        Argument(metavar="SOURCE", help="Folders, files or tables. With none, all that the index remembers."),
    ] = None,
    model: Annotated[
        str | None,
        Option(help="A Hugging Face name or a folder. Another than the index's embeds everything again."),
    ] = None,
    text: TextOption = None,
    id: IdOption = None,
    name: Annotated[str | None, Option(help="The source's name, with which its ids begin.")] = None,
    include: Annotated[list[str] | None, Option(metavar="GLOB", help="Read only such files. Repeatable.")] = None,
    exclude: Annotated[list[str] | None, Option(metavar="GLOB", help="Leave out such files. Repeatable.")] = None,
    prune: Annotated[bool, Option("--prune", help="Remove what a source has lost, even if that is most.")] = False,
    retry: Annotated[bool, Option("--retry", help="Read the skipped files again, though unchanged.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Report what would change, and write nothing.")] = False,
    watch: Annotated[bool, Option("--watch", help="Stay, and sync again whenever a source changes.")] = False,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Embed on this Dask scheduler's workers.")] = None,
    path: IndexOption = DEFAULT_INDEX,
    device: DeviceOption = "auto",
    precision: PrecisionOption = "auto",
    trust_remote_code: TrustOption = False,
    json: JsonOption = False,
) -> None:
    """Make the index match each source: new, edited, renamed and deleted documents."""
    from semsearch.index.creation import is_index
    from semsearch.index.plan import WithheldError, checked_sources, preview_new
    from semsearch.index.registry import Options

    sources, options = sources or [], Options(text, id, name, include, exclude)
    if watch and dry_run:
        raise BadParameter("Give either --watch or --dry-run.")
    is_new = bool(sources) and not is_index(path.expanduser())
    if is_new and dry_run:
        _print_report(preview_new(sources, options), json, dry_run)
        return
    open_index = partial(semsearch.Index.create, model=model, exist_ok=True) if is_new else semsearch.Index.open
    with (
        # A mistyped source should cost no download, and leave no empty index behind.
        checked_sources(sources, options) if is_new else nullcontext(),
        open_index(path, device=device, precision=precision, trust_remote_code=trust_remote_code) as opened,
    ):
        asked: dict[str, Any] = dict(asdict(options), model=model, scheduler=scheduler, prune=prune, retry=retry)
        if watch:
            _print_reports(opened.watch(*sources, **asked), json)
            return
        try:
            _print_report(opened.sync(*sources, **asked, dry_run=dry_run), json, dry_run)
        except WithheldError as error:
            _print_report(error.report, json, dry_run)
            raise


def remove(
    ids: Annotated[
        list[str] | None, Argument(metavar="ID", help="Documents that were added through the library.")
    ] = None,
    source: Annotated[str | None, Option(metavar="NAME", help="A whole source.")] = None,
    clear_marks: Annotated[
        bool, Option("--clear-marks", help="Drop the marks on documents that are gone, with their text.")
    ] = False,
    path: IndexOption = DEFAULT_INDEX,
    json: JsonOption = False,
) -> None:
    """Take documents, or a whole source, out of the index. Their files are not touched."""
    if bool(ids) == (source is not None) and (ids or not clear_marks):
        raise BadParameter("Give either ids or --source NAME.")
    with semsearch.Index.open(path) as opened:
        removed = opened.remove(ids or (), source=source, clear_marks=clear_marks)
    if json:
        print_json({"removed": removed})
    else:
        print(f"Removed {counted(removed, 'document')}.")


def info(
    check: Annotated[
        bool, Option("--check", help="Verify the database and the model, and rebuild the search files.")
    ] = False,
    path: IndexOption = DEFAULT_INDEX,
    json: JsonOption = False,
) -> None:
    """Show the index's model, sources, counts, skipped files, size and device."""
    with semsearch.Index.open(path) as opened:
        if check:
            opened.check()
            notice("The database is sound, and the search files have been rebuilt from it.")
        found = opened.info()
    if json:
        print_json(asdict(found))
        return
    print_columns(
        [
            ("Index", found.path),
            ("Model", f"{found.model or 'none'} ({found.dimension} dimensions)"),
            ("Documents", f"{found.documents:,}"),
            ("Passages", f"{found.passages:,}"),
            ("Search", f"approximate, with a recall at 10 of {found.recall:.3f}" if found.approximate else "exact"),
            ("Size", f"{found.size / 1e6:,.1f} MB"),
            ("Device", found.device),
            *(("Source", f"{s.name}: {counted(s.documents, 'document')} from {s.location}") for s in found.sources),
            *(("Skipped", f"{skipped.path}: {skipped.reason}") for skipped in found.skipped),
        ]
    )


def _print_reports(reports: Iterable["SyncReport"], json: bool) -> None:
    """A person is told of each skipped file once."""
    told: set[Skipped] = set()
    for number, report in enumerate(reports):
        news = [skipped for skipped in report.skipped if json or skipped not in told]
        told.update(news)
        _print_report(replace(report, skipped=news), json)
        if not number:
            notice("Watching for changes. Ctrl-C stops.")


def _print_report(report: "SyncReport", json: bool, dry_run: bool = False) -> None:
    if json:
        print_json(asdict(report))
    else:
        _print_skipped(report.skipped)
        counts = ", ".join(f"{getattr(report, kind):,} {kind}" for kind in ("added", "updated", "removed", "unchanged"))
        work = f"Embedded {counted(report.embedded, 'passage')}."
        print(f"Dry run: {counts}." if dry_run else f"Documents: {counts}. {work}")
    sys.stdout.flush()


def _print_skipped(skipped: Sequence["Skipped"]) -> None:
    """Files that could not be read come first: they matter more than a folder full of pictures."""
    from semsearch.sources.formats import UNSUPPORTED

    for each in sorted(skipped, key=lambda each: each.reason == UNSUPPORTED)[:_SKIPS_SHOWN]:
        notice(f"Skipped {each.path}: {each.reason}.")
    if len(skipped) > _SKIPS_SHOWN:
        notice(f"Skipped {len(skipped) - _SKIPS_SHOWN:,} more; `semsearch info` lists them all.")
