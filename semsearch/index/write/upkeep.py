"""Create an index, and keep it in good repair."""

from contextlib import closing, suppress
from pathlib import Path

from semsearch.choices import SEARCH_MODEL
from semsearch.encoding import AnyModel, Encoder
from semsearch.errors import SemsearchError
from semsearch.files import flush_to_disk
from semsearch.index import store
from semsearch.index.derived.folder import is_index, refuse_occupied, writer_lock
from semsearch.index.derived.keywords import write_keywords
from semsearch.index.models import ModelLoader, bind_model
from semsearch.index.shards import Shard
from semsearch.index.store import DISK_ERRORS, FORMAT_VERSION, Database, State
from semsearch.index.write.writer import writing
from semsearch.sources import INDEX_FILE


def create_index(
    folder: Path, models: ModelLoader, model: AnyModel | None, dimension: int | None, shard: str | None, exist_ok: bool
) -> None:
    """Make an empty index. With `exist_ok`, accept one that is there already, if it has this model or dimension."""
    if dimension is not None and dimension < 1:
        raise SemsearchError(f"Vectors need a positive dimension, not {dimension}.")
    refuse_occupied(folder)
    wanted_shard = None if shard is None else Shard.parse(shard)
    if not is_index(folder):
        encoder = None if dimension else models.load(models.resolve(SEARCH_MODEL if model is None else model))
        if _write_empty_index(
            folder, encoder, State(dimension or 0, shard=list(wanted_shard) if wanted_shard else None)
        ):
            return
    if not exist_ok:
        raise SemsearchError(f"There is already an index at {folder}. Use Index.open, or exist_ok=True.")
    with closing(Database(folder)) as database:
        state = database.state()
    if (model is not None and not models.is_bound(state, model)) or (
        dimension and (state.model or dimension != state.dimension)
    ):
        wanted = f"{dimension} dimensions" if model is None else models.resolve(model).name
        raise SemsearchError(
            f"The index at {folder} was made with {state.model or f'{state.dimension} dimensions and no model'}, "
            f"not {wanted}. To change its model, call sync(model=...)."
        )
    if wanted_shard and wanted_shard != Shard.of(state):
        with closing(Database(folder)) as database, writing(database, models) as writer:
            writer.become_shard(shard)


def upgrade_index(database: Database, models: ModelLoader) -> None:
    """Bring an index to the current format. On a read-only disk, or while another process does so, leave it."""
    with database.connection() as db:
        is_old = store.stored_format(db) < FORMAT_VERSION
    if is_old:
        repair_index(database, models, keywords=False, vectors=False)


def repair_index(database: Database, models: ModelLoader, keywords: bool, vectors: bool) -> bool:
    """Mend what any writer would, and rebuild the files named. Return False if the index cannot be written now."""
    with suppress(SemsearchError):
        with writing(database, models, wait=False) as writer:
            if not writer.has_rebuilt:
                writer.rebuild(keywords, vectors)
        return True
    return False


def switch_model(database: Database, models: ModelLoader, model: AnyModel) -> None:
    with writing(database, models) as writer:
        if writer.state.model is None:
            raise SemsearchError(f"The index at {writer.folder} holds vectors made elsewhere, and takes no model.")
        writer.change_model(models.load(models.resolve(model)))


def check_index(database: Database, models: ModelLoader) -> None:
    with database.connection() as db:
        database.verify(db)
    with writing(database, models) as writer:
        writer.restore_model()
        writer.rebuild(keywords=True, vectors=True)


def _write_empty_index(folder: Path, encoder: Encoder | None, state: State) -> bool:
    """Return False if another process has made an index there in the meantime."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with writer_lock(folder):
            if is_index(folder):
                return False
            if encoder:
                bind_model(state, encoder, folder)
            write_keywords(None, folder, state)
            store.create_database(folder, state)
            flush_to_disk(folder / INDEX_FILE)
    except DISK_ERRORS as error:
        raise store.storage_error(folder, error) from error
    return True
