"""The commands that fill an index and look after it."""

import sys
from collections import Counter
from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import asdict
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

import semsearch
from semsearch.cli.options import (
    DEFAULT_INDEX,
    LOADING,
    TABLE_COLUMNS,
    IndexOption,
    JsonOption,
    SchedulerOption,
    with_options,
)
from semsearch.cli.output import counted, notice, print_columns, print_json, printable
from semsearch.sequences import first_few

_SKIPS_SHOWN = 20


@with_options(TABLE_COLUMNS, LOADING)
def index(
    sources: Annotated[
        list[str] | None,
        Argument(metavar="SOURCE", help="Folders, files or tables. By default, every source indexed before."),
    ] = None,
    model: Annotated[
        str | None,
        Option(help="A Hugging Face name, a folder or openai:NAME. A different model embeds the whole index again."),
    ] = None,
    name: Annotated[str | None, Option(help="A name for the source. Its ids begin with this.")] = None,
    include: Annotated[list[str] | None, Option(metavar="GLOB", help="Read only matching files. Repeatable.")] = None,
    exclude: Annotated[list[str] | None, Option(metavar="GLOB", help="Skip matching files. Repeatable.")] = None,
    prune: Annotated[bool, Option("--prune", help="Remove missing documents, even if most are missing.")] = False,
    retry: Annotated[bool, Option("--retry", help="Read skipped files again, even if unchanged.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Report what would change, and write nothing.")] = False,
    watch: Annotated[bool, Option("--watch", help="Keep running, and sync after each change.")] = False,
    scheduler: SchedulerOption = None,
    shard: Annotated[
        str | None, Option(metavar="K/N", help="Keep only the documents whose id hashes to K of N.")
    ] = None,
    path: IndexOption = DEFAULT_INDEX,
    json: JsonOption = False,
    **options: Any,
) -> None:
    """Make the index match each source: new, edited, renamed and deleted documents."""
    from semsearch.index import SyncRequest, WithheldError, checked_sources, is_index, preview_first_sync

    sources, text, id = sources or [], options.pop("text"), options.pop("id")
    request = SyncRequest(sources, text, id, name, include, exclude, model, prune, retry, dry_run, scheduler, shard)
    if watch and dry_run:
        raise BadParameter("Give either --watch or --dry-run.")
    is_new = bool(sources) and not is_index(path.expanduser())
    if is_new and dry_run:
        _print_report(preview_first_sync(request), json, dry_run)
        return
    open_index = partial(semsearch.Index.create, model=model, exist_ok=True) if is_new else semsearch.Index.open
    with (
        # A mistyped source should cost no download, and leave no empty index behind.
        checked_sources(request) if is_new else nullcontext(),
        open_index(path, **options) as opened,
    ):
        asked: dict[str, Any] = {key: value for key, value in asdict(request).items() if key != "sources"}
        if watch:
            _print_reports(opened.watch(*sources, **asked), json)
            return
        try:
            _print_report(opened.sync(*sources, **asked), json, dry_run)
        except WithheldError as error:
            _print_report(error.report, json, dry_run)
            raise


def remove(
    ids: Annotated[
        list[str] | None, Argument(metavar="ID", help="The ids of documents that were added through the library.")
    ] = None,
    where: Annotated[
        list[str] | None, Option(metavar="COND", help="Remove the added documents that pass this filter. Repeatable.")
    ] = None,
    source: Annotated[str | None, Option(metavar="NAME", help="Remove this whole source.")] = None,
    clear_marks: Annotated[
        bool, Option("--clear-marks", help="Also delete the marks on documents that are gone.")
    ] = False,
    path: IndexOption = DEFAULT_INDEX,
    json: JsonOption = False,
) -> None:
    """Take documents, or a whole source, out of the index. Their files are not touched."""
    if bool(ids) + bool(where) + (source is not None) not in (1, not clear_marks):
        raise BadParameter("Give either ids, --where COND or --source NAME.")
    with semsearch.Index.open(path) as opened:
        opened.check_fields(where)
        removed = opened.remove(ids or (), where=where or None, source=source, clear_marks=clear_marks)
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
            *([("Shard", found.shard)] if found.shard else []),
            ("Documents", f"{found.documents:,}"),
            ("Passages", f"{found.passages:,}"),
            ("Search", f"approximate, with a recall at 10 of {found.recall:.3f}" if found.approximate else "exact"),
            ("Size", f"{found.size / 1e6:,.1f} MB"),
            ("Device", found.device),
            *(("Source", f"{s.name}: {counted(s.documents, 'document')} from {s.location}") for s in found.sources),
            *(("Skipped", f"{skipped.path}: {skipped.reason}") for skipped in found.skipped),
        ]
    )


def backup(
    folder: Annotated[Path, Argument(metavar="DIR", help="A new or empty folder.")],
    path: IndexOption = DEFAULT_INDEX,
    json: JsonOption = False,
) -> None:
    """Copy the index, its model and its marks, while it is in use. The copy opens with --index DIR."""
    with semsearch.Index.open(path) as opened:
        opened.backup(folder)
    with semsearch.Index.open(folder) as copy:
        if json:
            print_json({"path": str(copy.path), "documents": len(copy)})
        else:
            print(printable(f"Copied {counted(len(copy), 'document')} to {copy.path}."))


def _print_reports(reports: Iterable["semsearch.SyncReport"], json: bool) -> None:
    for number, report in enumerate(reports):
        _print_report(report, json)
        if not number:
            notice("Watching for changes. Ctrl-C stops.")


def _print_report(report: "semsearch.SyncReport", json: bool, dry_run: bool = False) -> None:
    if json:
        print_json({key: value for key, value in asdict(report).items() if key != "newly_skipped"})
    else:
        _print_skipped(report)
        counts = ", ".join(f"{getattr(report, kind):,} {kind}" for kind in ("added", "updated", "removed", "unchanged"))
        work = f"Embedded {counted(report.embedded, 'passage')}."
        print(f"Dry run: {counts}." if dry_run else f"Documents: {counts}. {work}")
    sys.stdout.flush()


def _print_skipped(report: "semsearch.SyncReport") -> None:
    """Name the newly skipped files, rare reasons first, and sum up the rest by kind."""
    frequency = Counter(each.reason for each in report.newly_skipped)
    named = sorted(report.newly_skipped, key=lambda each: frequency[each.reason])[:_SKIPS_SHOWN]
    for each in named:
        notice(f"Skipped {each.path}: {each.reason}.")
    paths = {each.path for each in report.skipped} - {each.path for each in named}
    if kinds := Counter(PurePosixPath(path).suffix.lower() or "other" for path in sorted(paths)):
        summary = first_few([f"{count:,} {kind}" for kind, count in kinds.most_common()])
        notice(f"{'Also' if named else 'Still'} skipped: {summary}. `semsearch info` lists them with their reasons.")
