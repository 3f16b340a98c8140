"""CSV, TSV, gzip, Parquet and xlsx files, and globs of them, as typed batches of rows."""

from betahat.rows.files.batches import Batches
from betahat.rows.files.options import Request, Table, table
from betahat.rows.files.reading import read, read_stream, read_verbatim

__all__ = ["Batches", "Request", "Table", "read", "read_stream", "read_verbatim", "table"]
