"""What the filming script needs to know about one game."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from films.tester import Tester

# A picture is indexed by row, column and RGB channel.
Picture = NDArray[np.uint8]


@dataclass(frozen=True)
class Game:
    genre: str
    # The Debian packages to install.
    packages: tuple[str, ...]
    # The width and height of the display, which the game's window fills.
    size: tuple[int, int]
    # Writes the game's settings into a new home folder, and returns the command that starts it.
    prepare: Callable[[Path, int], list[str]]
    # Goes from the game's start into play. This part is not filmed.
    begin: Callable[[Tester], None]
    # Plays for about the given number of seconds, and opens no menu.
    play: Callable[[Tester, float], None]
    # Opens a menu, stays in it for about the given number of seconds, and returns to play.
    visit_menu: Callable[[Tester, float], None]
    # Tells the true mode of a filmed picture, from its pixels alone.
    is_gui: Callable[[Picture], bool]
    # Moves on to another level. A long take calls this every few minutes.
    next_level: Callable[[Tester], None] | None = None
    # Names a GUI picture's screen, given the name in the tester's log, where that may be wrong.
    correct_screen: Callable[[Picture, str], str] = lambda _picture, logged: logged
    # The game will not run as root, so root starts it under the account `nobody`.
    needs_ordinary_user: bool = False


def share_of_colour(area: Picture, rgb: tuple[int, int, int], tolerance: int = 12) -> float:
    """Returns the share of the pixels whose channels are all within `tolerance` of `rgb`."""
    distance = np.abs(area.astype(np.int16) - np.array(rgb, np.int16)).max(axis=-1)
    return float((distance <= tolerance).mean())
