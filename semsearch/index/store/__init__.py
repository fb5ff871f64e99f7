"""The SQLite database. All of semsearch's SQL is in this folder."""

from semsearch.index.store.database import (
    DISK_ERRORS,
    FORMAT_VERSION,
    Connection,
    Database,
    GarbledVectorError,
    StorageError,
    give_back_space,
    large_cache,
    storage_error,
    stored_format,
    transaction,
)
from semsearch.index.store.documents import (
    Analysis,
    Entry,
    IndexedPassage,
    StoredPassage,
    count_deleted_passages,
    delete_documents,
    delete_passages,
    deleted_passages,
    digest,
    document_texts,
    find_documents,
    forget_deleted_passages,
    has_documents,
    indexed_passages,
    insert_documents,
    insert_passages,
    passage_languages,
    passage_starts,
    passages_after,
    read_document,
    read_extracts,
    read_passage_text,
    read_passage_texts,
    read_passages,
)
from semsearch.index.store.fields import field_values, fields_in_memory, insert_fields, stored_owners
from semsearch.index.store.filters import FilterMask, refuse_unknown_fields
from semsearch.index.store.schema import create_database, create_tables, empty_database
from semsearch.index.store.sources import (
    Skipped,
    Source,
    SourceOptions,
    delete_source,
    documents_by_file,
    documents_by_source,
    file_documents,
    file_stamps,
    known_sources,
    save_source,
    set_file_stamp,
    set_unsettled_count,
    source_documents,
    texts_outside,
    unsettled_count,
)
from semsearch.index.store.state import State
from semsearch.index.store.vectors import (
    checked_vectors,
    documents_with_vectors,
    insert_vectors,
    model_inputs,
    replace_vectors,
    stored_keys,
    sweep_vectors,
)
