"""The walls of a map, which tell a teacher what it can see and how far it can walk."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import vizdoom
from numpy.typing import NDArray

Array = NDArray[np.float64]

# The player's size and the highest step that it can climb, in map units.
PLAYER_HEIGHT = 56.0
EYE_HEIGHT = 41.0
HIGHEST_STEP = 24.0
# A ray that meets no wall goes this far.
FAR = 4096.0


class Walls:
    def __init__(self, sectors: Sequence[vizdoom.Sector]) -> None:
        sides = defaultdict(list)
        for sector in sectors:
            for line in sector.lines:
                sides[line.x1, line.y1, line.x2, line.y2, line.is_blocking].append(sector)
        rows = []
        for (*ends, is_blocking), own in sides.items():
            floors = [sector.floor_height for sector in own]
            # A line with a sector on one side only has no opening.
            top = min(sector.ceiling_height for sector in own) if len(own) > 1 else -FAR
            is_too_high = max(floors) - min(floors) > HIGHEST_STEP
            is_too_low = top - max(floors) < PLAYER_HEIGHT
            rows.append([*ends, max(floors), top, is_blocking or is_too_high or is_too_low])
        self.lines = np.array(rows)
        self.obstacles = self.lines[self.lines[:, 6] > 0]

    def clearances(self, x: float, y: float, headings: Array) -> Array:
        """Return how far the player can walk toward each of the `headings`, in radians."""
        shares = crossings(self.obstacles, x, y, FAR * np.cos(headings), FAR * np.sin(headings))
        return np.asarray(FAR * shares.min(axis=1, initial=1.0))

    def can_reach(self, x: float, y: float, points: Array) -> NDArray[np.bool_]:
        """Return whether the player can walk straight to each of the `points`, [N, 2]."""
        shares = crossings(self.obstacles, x, y, points[:, 0] - x, points[:, 1] - y)
        return np.asarray(np.all(shares == 1, axis=1))

    def can_see(self, feet: tuple[float, float, float], points: Array) -> NDArray[np.bool_]:
        """Return whether a player who stands at `feet` sees each of the `points`, [N, 3]."""
        x, y, floor = feet
        eye = floor + EYE_HEIGHT
        shares = crossings(self.obstacles, x, y, points[:, 0] - x, points[:, 1] - y)
        heights = eye + shares * (points[:, 2:] - eye)
        is_hidden = (heights < self.obstacles[:, 4]) | (heights > self.obstacles[:, 5])
        return np.asarray(~np.any((shares < 1) & is_hidden, axis=1))


def crossings(lines: Array, x: float, y: float, dx: Array, dy: Array) -> Array:
    """Return the share of each ray's length at which it crosses each line, or else 1."""
    start_x, start_y = lines[:, 0] - x, lines[:, 1] - y
    along_x, along_y = lines[:, 2] - lines[:, 0], lines[:, 3] - lines[:, 1]
    determinant = np.outer(dx, along_y) - np.outer(dy, along_x)
    with np.errstate(divide="ignore", invalid="ignore"):
        on_ray = (start_x * along_y - start_y * along_x) / determinant
        on_line = (np.outer(dy, start_x) - np.outer(dx, start_y)) / determinant
    return np.where((on_ray > 0) & (on_ray < 1) & (on_line >= 0) & (on_line <= 1), on_ray, 1.0)
