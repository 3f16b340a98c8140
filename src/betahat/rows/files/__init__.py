"""CSV, TSV, gzip, Parquet and xlsx files, and globs of them, as typed batches of rows."""

from betahat.rows.files.batches import Batches
from betahat.rows.files.options import Table, table
from betahat.rows.files.reading import read, read_stream, read_verbatim

__all__ = ["Batches", "Table", "read", "read_stream", "read_verbatim", "table"]
