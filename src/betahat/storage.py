"""Records to one file and back: a zip archive of JSON and .npy arrays, with no pickle.

docs/saved-models.md describes the format.
"""

from __future__ import annotations

import dataclasses
import json
import math
import os
import secrets
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import IO, Any

import numpy as np

from betahat.errors import BetahatError
from betahat.version import __version__

FORMAT_VERSION = 1
_INDEX = "model.json"
_DAMAGE = (zipfile.BadZipFile, EOFError, KeyError, TypeError, ValueError, AttributeError)

FilePath = str | os.PathLike[str]
Kinds = Mapping[str, str]  # a record's name in files -> "module:Class". Nothing else is built.


@contextmanager
def replacing(path: FilePath) -> Iterator[IO[bytes]]:
    """A file that takes the path's place only once it is complete and on disk."""
    target = Path(os.path.realpath(os.path.expanduser(path)))
    draft = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.tmp")
    try:
        try:
            with open(draft, "xb") as file:
                if target.is_file():
                    os.chmod(draft, target.stat().st_mode & 0o777)
                elif target.exists():
                    raise BetahatError(f"can't write {os.fspath(path)!r}: it is not a plain file")
                yield file
                file.flush()
                os.fsync(file.fileno())
            os.replace(draft, target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise BetahatError(f"can't write {os.fspath(path)!r}: {error.strerror or error}") from None


def write(path: FilePath, content: Any, kinds: Kinds) -> None:
    writer = _Writer({place: name for name, place in kinds.items()})
    index = {"format": FORMAT_VERSION, "betahat": __version__, "content": writer.encode(content)}
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_INDEX), json.dumps(index, allow_nan=False))
        for number, array in enumerate(writer.arrays):
            with archive.open(f"{number}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def read(path: FilePath, kinds: Kinds) -> Any:
    name = repr(os.fspath(path))
    try:
        with zipfile.ZipFile(os.path.expanduser(path)) as archive:
            if any(
                member.compress_type or member.flag_bits & 0x61 for member in archive.infolist()
            ):
                raise ValueError("it has been compressed or encrypted")
            index = json.loads(archive.read(_INDEX))
            if (version := index["format"]) <= FORMAT_VERSION:
                return _Reader(archive, kinds).decode(index["content"])
    except (*_DAMAGE, RecursionError, MemoryError, NotImplementedError) as error:
        raise BetahatError(f"{name} is not a saved betahat model, or is damaged: {error}") from None
    except OSError as error:
        raise BetahatError(f"can't read {name}: {error.strerror or error}") from None
    raise BetahatError(
        f"{name} was saved by a newer betahat, in format {version}, and this one reads up to "
        f"format {FORMAT_VERSION}; upgrade betahat"
    )


@dataclasses.dataclass
class _Writer:
    names: Mapping[str, str]
    arrays: list[Any] = dataclasses.field(default_factory=list)
    numbers: dict[int, int] = dataclasses.field(default_factory=dict)  # of arrays, by identity

    def encode(self, value: Any) -> Any:
        """Plain JSON where that loses nothing; else an object whose first key names the type."""
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": repr(value)}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, list | range):
            return [self.encode(item) for item in value]
        if isinstance(value, tuple):
            return {"tuple": self.encode(list(value))}
        if isinstance(value, Mapping):
            return {"dict": [self.encode([key, item]) for key, item in value.items()]}
        if isinstance(value, np.ndarray):
            return self._array(value)
        if getattr(value, "format", None) == "csr":
            return {"csr": self.encode([value.data, value.indices, value.indptr, value.shape])}
        if (name := self.names.get(f"{type(value).__module__}:{type(value).__name__}")) is None:
            raise BetahatError(
                f"a {type(value).__name__} can't be saved; use plain numbers, text and lists"
            )
        fields = (field.name for field in dataclasses.fields(value) if field.init)
        return {"record": name, "fields": {key: self.encode(getattr(value, key)) for key in fields}}

    def _array(self, array: Any) -> Any:
        if array.dtype == object:
            return self.encode(array.tolist())
        if self.numbers.setdefault(id(array), len(self.arrays)) == len(self.arrays):
            self.arrays.append(array)
        return {"array": self.numbers[id(array)]}


@dataclasses.dataclass
class _Reader:
    archive: zipfile.ZipFile
    kinds: Kinds
    arrays: dict[int, Any] = dataclasses.field(default_factory=dict)

    def decode(self, value: Any) -> Any:
        match value:
            case list():
                return [self.decode(item) for item in value]
            case {"float": text}:
                return float(text)
            case {"tuple": items}:
                return tuple(self.decode(items))
            case {"dict": pairs}:
                return dict(self.decode(pairs))
            case {"array": number}:
                return self._array(number)
            case {"csr": parts}:
                *arrays, shape = self.decode(parts)
                sparse = import_module("scipy.sparse").csr_array(tuple(arrays), shape=shape)
                sparse.check_format()
                return sparse
            case {"record": name, "fields": fields}:
                module, kind = self.kinds[name].split(":")
                decoded = {key: self.decode(item) for key, item in fields.items()}
                return getattr(import_module(module), kind)(**decoded)
        return value

    def _array(self, number: int) -> Any:
        if number not in self.arrays:
            with self.archive.open(f"{number}.npy") as member:
                self.arrays[number] = np.lib.format.read_array(member, allow_pickle=False)
                member.read()  # the checksum is tested at the member's end
        return self.arrays[number]
