"""Read files and tables as documents, rows and labelled examples."""

from semsearch.sources.folder import File, FolderFiles, list_folder, read_files
from semsearch.sources.formats import Part, is_code, is_marked_up, may_have_rows, read_parts, reader_version
from semsearch.sources.labelled.columns import ColumnHints, ColumnsError
from semsearch.sources.labelled.examples import Example, Examples, Shape, default_model, text_key
from semsearch.sources.labelled.judged import NoQuestionsError, Question, answers_by_question, read_questions
from semsearch.sources.labelled.splits import Retrieval, flatten_paths, is_beir, open_data
from semsearch.sources.limits import TEXT_BYTES
from semsearch.sources.opening import read_text
from semsearch.sources.tables.grid import BODY_COLUMNS, column_key
from semsearch.sources.tables.read import (
    HUB_PREFIX,
    TABLE_SUFFIXES,
    Data,
    Table,
    cell_text,
    read_tables,
    rows_in_memory,
    tables_in_memory,
)
from semsearch.sources.tables.rows import Columns, Row, RowIds, read_queries, searchable_text, table_rows
from semsearch.sources.tables.spool import spooled
from semsearch.sources.tables.write import TABLES, Target, check_targets, with_columns, write_table
from semsearch.sources.walk import DERIVED_FILE, FEEDBACK_SUFFIX, INDEX_FILE, LOCK_FILE, clean_name, is_part_of_index
