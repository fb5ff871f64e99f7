"""Vector search on arrays and FAISS. Nothing here knows about SQLite or documents."""

from semsearch.vectors.arrays import (
    RowSubset,
    are_finite,
    closest,
    exact_cosines,
    garbled_rows,
    load_faiss,
    rescored,
    unit_rows,
    widen,
)
from semsearch.vectors.file import SCORED_DIRECTLY, RowPassages, VectorFiles, VectorReader
from semsearch.vectors.gpu_copy import GpuCopy
from semsearch.vectors.ivf import Tuning
from semsearch.vectors.neighbours import Neighbours, neighbours_on
from semsearch.vectors.writer import create_vector_files, extend_vector_files
