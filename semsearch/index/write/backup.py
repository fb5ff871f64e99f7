"""Copy a live index. It takes no lock, so writers and searches go on meanwhile."""

import shutil
import stat
from contextlib import closing
from pathlib import Path

from semsearch.errors import SemsearchError
from semsearch.files import drafted, flush_to_disk
from semsearch.index import store
from semsearch.index.marks import feedback_file
from semsearch.index.models import ModelLoader
from semsearch.index.store import DISK_ERRORS, Database
from semsearch.index.write.writer import writing
from semsearch.sources import INDEX_FILE

_DRAFT = ".backing-up"


def back_up(database: Database, models: ModelLoader, target: Path) -> None:
    """Build the copy in a hidden folder, and move its database into place last, so that a part is never an index."""
    marks, draft = feedback_file(target), target / _DRAFT
    if target.is_relative_to(database.folder):
        raise SemsearchError(f"{target} is inside the index. Name a folder elsewhere.")
    if target.exists() and not (target.is_dir() and all(path.name.startswith(".") for path in target.iterdir())):
        raise SemsearchError(f"{target} exists, and is never replaced. Name a new or empty folder.")
    if marks.exists():
        raise SemsearchError(f"{marks} exists, and is never replaced. Name another folder.")
    try:
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        target.chmod(target.stat().st_mode & (database.folder.stat().st_mode | stat.S_IRWXU))  # No more open than it.
        _copy(database, models, draft)
        flush_to_disk(draft)
        if (own := feedback_file(database.folder)).exists():
            with drafted(marks) as copy:
                shutil.copy(own, copy)
        for path in sorted(draft.iterdir(), key=lambda path: path.name == INDEX_FILE):
            path.rename(target / path.name)
        flush_to_disk(target / INDEX_FILE)
    except DISK_ERRORS as error:
        raise store.storage_error(target, error) from error
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _copy(database: Database, models: ModelLoader, draft: Path) -> None:
    """The search files change with each commit, so the copy's are built from its own database."""
    database.copy_to(draft)
    with closing(Database(draft)) as copy:
        with copy.connection() as db:
            database.verify(db)
        if (model := copy.state().bound_model(database.folder)) and model.folder:
            try:
                model.copy_to(draft / model.folder.name)
            except SemsearchError as error:
                raise SemsearchError(
                    f"The model of {database.folder} has just changed, or is damaged. Run `semsearch info --check`, "
                    "and back up again."
                ) from error
        with writing(copy, models.in_folder(draft)):
            pass
