"""Windows as a PyTorch data set."""

import os
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import distributed
from torch.utils.data import IterableDataset, get_worker_info

from ._native import Error
from ._windows import Windows

__all__ = ["WindowDataset"]


class WindowDataset(IterableDataset[dict[str, Any]]):
    """Shuffles windows, and shares them among ranks and DataLoader workers with no sampler.

    No window comes twice in an epoch. All ranks get the same number, so up to `ranks - 1` are left
    out of each. Unless `rank` and `ranks` are given, they are those of `torch.distributed`, or else
    `RANK` and `WORLD_SIZE`. Workers take whole batches, so `batch_size` is to be the DataLoader's.
    """

    def __init__(
        self,
        windows: Windows,
        batch_size: int = 1,
        *,
        seed: int = 0,
        rank: int | None = None,
        ranks: int | None = None,
    ) -> None:
        if batch_size < 1:
            raise Error("batch_size counts windows; give 1 or more")
        self.windows = windows
        self._batch_size = batch_size
        self._seed = seed
        self._given = None
        if rank is not None or ranks is not None:
            if rank is None or ranks is None or not 0 <= rank < ranks:
                raise Error(f"there is no rank {rank} of {ranks}; give both, with rank from 0")
            self._given = rank, ranks
        with torch.inference_mode(False):
            self._start = torch.zeros(2, dtype=torch.int64, device="cpu")
        self._share()

    def set_epoch(self, epoch: int, batches_done: int = 0) -> None:
        """Call it before each pass, on every rank, for a new order, or to go on within one."""
        self._start[0], self._start[1] = epoch, batches_done

    def __len__(self) -> int:
        return len(self.windows) // self._place()[1]

    def __iter__(self) -> Iterator[dict[str, Any]]:
        (rank, ranks), info = self._place(), get_worker_info()
        worker, workers = (info.id, info.num_workers) if info else (0, 1)
        (epoch, done), size, count = self._start.tolist(), self._batch_size, len(self)
        firsts = range((done + worker) * size, count, workers * size)
        own = (nth for first in firsts for nth in range(first, min(first + size, count)))
        for window in self.windows._at((rank + ranks * nth for nth in own), self._seed, epoch):
            yield {
                name: torch.from_numpy(value) if isinstance(value, np.ndarray) else value
                for name, value in window.items()
            }

    def _place(self) -> tuple[int, int]:
        if self._given:
            return self._given
        if distributed.is_available() and distributed.is_initialized():
            return distributed.get_rank(), distributed.get_world_size()
        return int(os.environ.get("RANK", "0")), int(os.environ.get("WORLD_SIZE", "1"))

    def __getstate__(self) -> dict[str, Any]:
        # A worker that is spawned is in no process group. One who is sent it may be in their own.
        is_grouped = distributed.is_available() and distributed.is_initialized()
        return {**self.__dict__, "_given": self._place() if is_grouped else self._given}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._share()

    def _share(self) -> None:
        """So that persistent workers see it change."""
        self._start.share_memory_()  # type: ignore[no-untyped-call]
