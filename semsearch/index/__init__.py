"""The index: documents in SQLite, searched through FAISS and tantivy."""

from semsearch.index.conditions import Where, named_fields, parse_filter
from semsearch.index.derived.folder import is_index
from semsearch.index.index import Index, opened
from semsearch.index.info import Contents, Info, SourceInfo
from semsearch.index.marks import feedback_file, marked_model, read_marks, save_mark
from semsearch.index.search.fusion import without_shortness
from semsearch.index.search.hits import Hit, excerpt
from semsearch.index.search.request import clean_query
from semsearch.index.search.reranking import RERANKED
from semsearch.index.searchable import Searchable
from semsearch.index.store.database import StorageError
from semsearch.index.store.documents import IndexedPassage
from semsearch.index.store.sources import Skipped
from semsearch.index.sync.plan import WithheldError, checked_sources, preview_first_sync
from semsearch.index.sync.source_sync import SyncReport
from semsearch.index.sync.sources import SyncRequest
