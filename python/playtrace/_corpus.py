"""A corpus's tables, as Arrow."""

import json
from collections.abc import Iterable
from functools import cached_property
from typing import Any, Literal, Unpack

import pyarrow as pa

from . import _native
from ._arguments import PathLike, absolute, names_or_none
from ._filters import Filters, selection

TableName = Literal["episodes", "steps", "clips"]


class Corpus:
    """A corpus or a subset (`CORPUS@NAME`), on a disk or at `s3://`.

    With filters, its tables have only the chosen steps, and the episodes and clips of those. Each
    file is checked against its checksum as it is read, and Arrow gets the decoded buffers
    themselves. Once the corpus has changed, open it again.
    """

    def __init__(self, path: PathLike, **filters: Unpack[Filters]) -> None:
        self.__setstate__((absolute(path), selection(filters)))

    @cached_property
    def manifest(self) -> dict[str, Any]:
        """The content of `corpus.json`, with only the chosen recordings and their steps' `stats`."""
        manifest: dict[str, Any] = json.loads(self._corpus.manifest())
        return manifest

    def table(self, name: TableName, columns: Iterable[str] | None = None) -> pa.Table:
        """All of its rows, by recording and then in order."""
        try:
            return self.batches(name, columns).read_all()
        except pa.ArrowInvalid as error:
            raise _native.Error(str(error).removeprefix("External error: ")) from None

    def batches(
        self, name: TableName, columns: Iterable[str] | None = None
    ) -> pa.RecordBatchReader:
        """The same rows, with one recording in memory at a time. Damage raises `ArrowInvalid`."""
        stream = self._corpus.stream(name, names_or_none(columns))
        return pa.RecordBatchReader.from_stream(stream)

    def __fspath__(self) -> str:
        if self._selection:
            raise _native.Error(
                f"{self!r} has filters, which its path would lose; give the path and the filters "
                "themselves, or freeze them with `playtrace subset`"
            )
        return self.path

    def __getstate__(self) -> tuple[str, dict[str, Any]]:
        return self.path, self._selection

    def __setstate__(self, state: tuple[str, dict[str, Any]]) -> None:
        self.path, self._selection = state
        self._corpus = _native.Corpus(self.path, json.dumps(self._selection))

    def __repr__(self) -> str:
        filters = "".join(f", {name}={given!r}" for name, given in self._selection.items())
        return f"Corpus({self.path!r}{filters})"
