import polars as pl
import pytest

from betahat.rows.files import batches, delimited, read, table
from betahat.rows.wanted import Wanted


@pytest.fixture
def write(tmp_path):
    def write(content, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def load(write):
    """Read some text; give its columns as lists, and the batches."""

    def load(content, wanted=None, **options):
        path = write(content) if isinstance(content, str | bytes) else content
        found = read(table(path, **options), wanted or Wanted(("y",), everything=True))
        frames = [loader() for loader in found.loaders]
        assert [frame.height for frame in frames] == list(found.lengths)
        assert all(tuple(frame.columns) == found.names for frame in frames)
        return pl.concat(frames).to_dict(as_series=False), found

    return load


@pytest.fixture
def small_batches(monkeypatch):
    """Make a few kilobytes behave as a large file does."""
    monkeypatch.setattr(delimited, "PIECE_BYTES", 512)
    monkeypatch.setattr(batches, "BATCH_BYTES", 2048)
