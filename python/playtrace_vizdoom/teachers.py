"""Scripted players that are worth imitating.

A teacher reads true positions from the game, but it acts only on what a model is shown too, and it
remembers nothing. A model can therefore learn it, and it can take over at any moment.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import vizdoom

from .game import Action, Game, variables
from .patrols import Patrol
from .walls import Array, Walls

Policy = Callable[[vizdoom.GameState], Action]

MONSTERS = {"Demon", "DoomImp", "MarineChainsawVzd"}
MONSTER_RADIUS = 16.0
CHEST_HEIGHT = 35.0
HALF_VIEW = 44.0
# In each tick, a teacher turns by this share of the angle to its target, in degrees up to a limit.
AIM_GAIN = 0.3
FASTEST_AIM = 4.0
# A thing this many degrees aside counts as twice as far, which keeps a teacher on its target.
DOUBLING_BEARING = 20.0
FIRING = frozenset({"ATTACK"})
RUNNING = frozenset({"MOVE_FORWARD", "SPEED"})


@dataclass(frozen=True)
class Sighting:
    name: str
    distance: float
    bearing: float
    """Degrees to the right."""
    position: tuple[float, float, float]

    @property
    def radius(self) -> float:
        """The radius of a monster that stood there, in degrees."""
        return math.degrees(math.atan2(MONSTER_RADIUS, self.distance))

    @property
    def remoteness(self) -> float:
        return self.distance * (1 + abs(self.bearing) / DOUBLING_BEARING)


def bearing_of(dx: float, dy: float, angle: float) -> float:
    """Return how many degrees a player who faces `angle` must turn right, to face an offset."""
    return (angle - math.degrees(math.atan2(dy, dx)) + 180) % 360 - 180


def in_view(state: vizdoom.GameState) -> list[Sighting]:
    """Return the objects in the field of view, including any behind a wall."""
    x, y, angle, _ = variables(state).values()
    sightings = []
    for thing in state.objects:
        position = (thing.position_x, thing.position_y, thing.position_z)
        dx, dy = position[0] - x, position[1] - y
        bearing = bearing_of(dx, dy, angle)
        if abs(bearing) < HALF_VIEW and (dx or dy):
            sightings.append(Sighting(thing.name, math.hypot(dx, dy), bearing, position))
    return sightings


def turn_toward(target: Sighting) -> float:
    return max(-FASTEST_AIM, min(FASTEST_AIM, AIM_GAIN * target.bearing))


def shoot_at_nearest(targets: list[Sighting]) -> Action:
    target = min(targets, key=lambda seen: seen.remoteness)
    is_aimed = abs(target.bearing) < target.radius
    return Action(FIRING if is_aimed else frozenset(), turn_toward(target))


def defend_the_center(state: vizdoom.GameState) -> Action:
    """Turn to the right until a monster is so near that none of the 26 bullets is wasted.

    A monster that has been passed waits for the next time round, because a model that cannot
    choose between left and right does neither.
    """
    reach, radii_turned_back = 480.0, 3.0
    targets = [
        seen
        for seen in in_view(state)
        if seen.name in MONSTERS
        and seen.distance < reach
        and seen.bearing > -radii_turned_back * seen.radius
    ]
    return shoot_at_nearest(targets) if targets else Action(turn=FASTEST_AIM)


def defend_the_line(state: vizdoom.GameState) -> Action:
    """Hold the trigger, since bullets never run out, and prefer the imps, which hurt from afar."""
    imp_nearness = 0.3
    targets = [seen for seen in in_view(state) if seen.name in MONSTERS]
    if not targets:
        return Action(turn=FASTEST_AIM)
    target = min(targets, key=lambda it: it.remoteness * imp_nearness ** (it.name == "DoomImp"))
    return Action(FIRING, turn_toward(target))


class Fighter:
    """Runs a round of a maze. It stops to shoot each monster that it sees, and collects items."""

    # How far it shoots, and how far it goes out of its way for each item, in map units.
    REACH = 800.0
    DETOURS = (("Clip", 300.0), ("CustomMedikit", 120.0))
    SOLID = frozenset({"ExplosiveBarrel", "BurningBarrel", "Column", "ShortGreenTorch"})
    # The bearings along which it looks for room, and the least room that it runs into.
    RAYS = np.linspace(-45.0, 45.0, 19)
    LEAST_ROOM = 60.0
    # It steers by this share of the angle to its way in each tick, in degrees up to a limit.
    STEERING_GAIN = 0.18
    FASTEST_STEERING = 6.0
    # It turns to the right for a way that is further round than this, on whichever side.
    BEHIND = 140.0

    def __init__(self, game: Game) -> None:
        self.doom = game.doom
        self.walls = Walls(game.sectors())
        self.patrol = Patrol(game.name, self.walls)

    def __call__(self, state: vizdoom.GameState) -> Action:
        x, y, angle, _ = variables(state).values()
        things = [seen for seen in in_view(state) if seen.distance < self.REACH]
        if targets := self.targets(x, y, things):
            return shoot_at_nearest(targets)

        room = self.room_ahead(x, y, angle, things)
        for name, detour in self.DETOURS:
            items = [
                seen
                for seen in things
                if seen.name == name
                and seen.distance < min(detour, np.interp(seen.bearing, self.RAYS, room))
            ]
            if items:
                return Action(RUNNING, turn_toward(min(items, key=lambda seen: seen.remoteness)))

        goal = self.patrol.goal(x, y)
        if goal is not None:
            return self.steer(bearing_of(goal[0] - x, goal[1] - y, angle), room)
        is_cornered = room.max() <= self.LEAST_ROOM
        return self.steer(180.0 if is_cornered else self.RAYS[room.argmax()], room)

    def targets(self, x: float, y: float, things: list[Sighting]) -> list[Sighting]:
        monsters = [seen for seen in things if seen.name in MONSTERS]
        if not monsters or self.doom.get_game_variable(vizdoom.GameVariable.AMMO2) == 0:
            return []
        feet = (x, y, self.doom.get_game_variable(vizdoom.GameVariable.POSITION_Z))
        chests = np.add([seen.position for seen in monsters], [0, 0, CHEST_HEIGHT])
        is_visible = self.walls.can_see(feet, chests)
        return [seen for seen, own in zip(monsters, is_visible, strict=True) if own]

    def room_ahead(self, x: float, y: float, angle: float, things: list[Sighting]) -> Array:
        """Return how far the player can run along each of `RAYS`, without brushing a corner."""
        room = self.walls.clearances(x, y, np.radians(angle - self.RAYS))
        for seen in things:
            if seen.name in self.SOLID:
                is_behind = np.abs(self.RAYS - seen.bearing) < seen.radius
                room = np.where(is_behind, np.minimum(room, seen.distance), room)
        # The player is as wide as a monster, so a near corner also blocks the rays beside it.
        widths = np.degrees(np.arctan2(MONSTER_RADIUS, room))
        is_blocked = np.abs(self.RAYS[:, None] - self.RAYS) <= widths
        narrowed: Array = np.where(is_blocked, room, np.inf).min(axis=1)
        return narrowed

    def steer(self, way: float, room: Array) -> Action:
        """Run along the open ray that is nearest to the bearing `way`, or else turn on the spot."""
        is_open = room > self.LEAST_ROOM
        if abs(way) > self.RAYS[-1] or not is_open.any():
            is_left = -self.BEHIND < way < 0
            return Action(turn=-self.FASTEST_STEERING if is_left else self.FASTEST_STEERING)
        misses = np.abs(self.RAYS - way)
        if not is_open[misses.argmin()]:
            way = self.RAYS[is_open][misses[is_open].argmin()]
        turn = np.clip(self.STEERING_GAIN * way, -self.FASTEST_STEERING, self.FASTEST_STEERING)
        return Action(RUNNING, float(turn))


TEACHERS: dict[str, Callable[[Game], Policy]] = {
    "defend_the_center": lambda _: defend_the_center,
    "defend_the_line": lambda _: defend_the_line,
    "battle": Fighter,
    "battle2": Fighter,
}
