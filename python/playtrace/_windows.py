"""Runs of consecutive steps, with their pictures, as NumPy."""

import json
import operator
from collections.abc import Iterable, Iterator
from typing import Any, Literal, NotRequired, TypedDict, Unpack

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._arguments import PathLike, all_absolute, names, names_or_none, whole
from ._filters import Filters, selection


class Window(TypedDict):
    """Each step's action is what the player did after seeing its frame."""

    frames: NDArray[np.uint8]
    """`[frames, height, width, 3]`, RGB."""
    audio: NotRequired[NDArray[np.float32]]
    """`[samples, 2]` at 48 kHz, from the first step's start to the last one's end."""
    has_audio: NotRequired[bool]
    """False if the recording has no sound, so that `audio` is only zeros."""
    keys: NDArray[np.bool_]
    """`[steps, len(windows.key_slots)]`: keys, buttons and the wheel."""
    mouse: NDArray[np.float32]
    """`[steps, 2]`: raw counts, right and down."""
    has_mouse: NDArray[np.bool_]
    """`[steps]`: false where the input is missing, or the source has only the pointer's travel."""
    has_input: NDArray[np.bool_]
    """`[steps]`: false where the input is missing, and so only looks idle."""
    is_inferred: NDArray[np.bool_]
    """`[steps]`: true where a model inferred the input from the pictures."""
    input_confidence: NDArray[np.float32]
    """`[steps]`: that model's confidence from 0 to 1, and NaN where the input is not inferred."""
    cursor: NDArray[np.float32]
    """`[steps, 2]`: the pointer's position in fractions of the picture, NaN where there is none."""
    pad_axes: NDArray[np.float32]
    """`[steps, len(windows.pad_slots)]`, 0 without a pad."""
    state: NDArray[np.float32]
    """`[steps, len(windows.state_slots)]`, NaN where unknown."""
    mode: NDArray[np.int64]
    """`[steps]`: 0 for gameplay, 1 for GUI, and -1 where it is unknown."""
    episode_id: str
    step: int
    """The first, as numbered in the steps table."""
    task: str
    """The task of the first step: that of its span if it has one, or else that of the episode."""


class Windows:
    """Every window of `length` steps in some corpora or subsets, by index.

    None crosses the end of an episode, or a step that is left out: one that the filters do not
    choose, that is excluded, or that has no logged input or is known to be wrong, unless
    `keep_flags` names that flag. The filter `splits` takes the place of `split`. A window has the
    picture of every `frame_step`th step, stretched to `height` and `width`. The columns of its
    arrays are all that these steps have, unless `key_slots`, `pad_slots` and `state_slots` name
    them. With `audio=True`, a window also has its steps' sound.
    """

    def __init__(
        self,
        corpora: PathLike | Iterable[PathLike],
        length: int,
        *,
        split: Literal["train", "val", "test"] | None = "train",
        height: int | None = None,
        width: int | None = None,
        frame_step: int = 1,
        audio: bool = False,
        keep_flags: Iterable[str] = (),
        key_slots: Iterable[str] | None = None,
        pad_slots: Iterable[str] | None = None,
        state_slots: Iterable[str] | None = None,
        **filters: Unpack[Filters],
    ) -> None:
        if length < 1 or frame_step < 1:
            raise _native.Error("length and frame_step count steps; give 1 or more")
        paths = all_absolute(corpora)
        if not paths:
            raise _native.Error("corpora is empty, and so would every window be; name some")
        chosen = selection(filters)
        self._choice: dict[str, Any] = {
            "corpora": paths,
            "filters": json.dumps({**chosen, "keep_flags": names(keep_flags)}),
            "length": whole(length),
            "frame_step": whole(frame_step),
            "audio": bool(audio),
            "height": whole(height),
            "width": whole(width),
            "split": None if "splits" in chosen else split,
            "key_slots": names_or_none(key_slots),
            "pad_slots": names_or_none(pad_slots),
            "state_slots": names_or_none(state_slots),
        }
        self._windows = _native.Windows(self._choice)

    @property
    def key_slots(self) -> list[str]:
        """The names of the columns of a window's `keys`. They are the same for every split."""
        return self._windows.key_slots

    @property
    def pad_slots(self) -> list[str]:
        return self._windows.pad_slots

    @property
    def state_slots(self) -> list[str]:
        return self._windows.state_slots

    @property
    def left_out(self) -> dict[str, int]:
        """The number of steps of all splits that were left out, by their flag."""
        return self._windows.left_out

    @property
    def rate(self) -> int:
        """Steps a second."""
        return self._windows.rate

    def __len__(self) -> int:
        return len(self._windows)

    def __getitem__(self, index: int) -> Window:
        return self._windows.window(range(len(self))[operator.index(index)])

    def __iter__(self) -> Iterator[Window]:
        return map(self._windows.window, range(len(self)))

    def shuffled(self, seed: int = 0, epoch: int = 0) -> Iterator[Window]:
        """Each window once, in an order that the seed and epoch fix."""
        return self._at(range(len(self)), seed, epoch)

    def _at(self, places: Iterable[int], seed: int, epoch: int) -> Iterator[Window]:
        order = _native.Order(len(self), seed, epoch)
        return (self._windows.window(order.at(place)) for place in places)

    def __getstate__(self) -> tuple[dict[str, Any], str]:
        return self._choice, self._windows.fingerprint

    def __setstate__(self, state: tuple[dict[str, Any], str]) -> None:
        self._choice, fingerprint = state
        self._windows = _native.Windows(self._choice)
        if self._windows.fingerprint != fingerprint:
            corpora = ", ".join(state[0]["corpora"])
            raise _native.Error(f"{corpora} has changed since it was opened; open it again")
