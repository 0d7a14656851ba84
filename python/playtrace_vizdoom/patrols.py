"""The round that a teacher runs through each Battle map.

The monsters make for the player, so a short round through the middle meets more of them than a
tour of every corner. The way on depends only on the position, which a model is told.
"""

import itertools
import math

import numpy as np

from .walls import Array, Walls

# The corners of each round, as x and y in map units. The last leads back to the first.
CORNERS = {
    "battle": "350 880, 360 1200, 430 1400, 900 1500, 1100 1440, 1180 1300, 1180 980, 1000 800, "
    "950 660, 620 650, 560 480, 280 470, 70 600, 70 830",
    "battle2": "400 760, 420 900, 510 1090, 950 1090, 980 920, 1130 850, 1170 700, 1160 570, "
    "930 550, 910 410, 770 370, 700 480, 560 500, 420 600",
}
SPACING = 40.0
# The player heads for a point up to this many ahead of the nearest one that it can reach.
LOOKAHEAD = 5
# It looks for the round among this many of the nearest points.
CANDIDATES = 32


class Patrol:
    def __init__(self, name: str, walls: Walls) -> None:
        corners = [np.array(pair.split(), float) for pair in CORNERS[name].split(",")]
        legs = [
            np.linspace(start, end, math.ceil(math.dist(start, end) / SPACING), endpoint=False)
            for start, end in itertools.pairwise([*corners, corners[0]])
        ]
        self.points: Array = np.concatenate(legs)
        self.walls = walls

    def goal(self, x: float, y: float) -> Array | None:
        """Return the point to head for, or `None` if walls hide the round."""
        nearest = np.hypot(*(self.points - [x, y]).T).argsort()[:CANDIDATES]
        reachable = nearest[self.walls.can_reach(x, y, self.points[nearest])]
        if not reachable.size:
            return None
        ahead = self.points.take(reachable[0] + np.arange(LOOKAHEAD + 1), axis=0, mode="wrap")
        goal: Array = ahead[self.walls.can_reach(x, y, ahead)][-1]
        return goal
