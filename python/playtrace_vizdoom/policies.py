"""Scripted players: an expert to imitate, a random one to measure against, and two explorers."""

import math
import random
from collections.abc import Callable

import vizdoom

from . import Refusal
from .game import FASTEST_TURN, Action, Game, variables

Policy = Callable[[vizdoom.GameState], Action]

MONSTERS = {"Demon", "DoomImp", "MarineChainsawVzd"}
# How far it shoots, in map units, and how far it turns back to the left, in monsters' radii.
# With 26 bullets, the centre's expert waits until a miss is unlikely. It leaves what it has passed
# for the next time round: a model that cannot choose between left and right does neither.
HABITS = {"defend_the_center": (480.0, 3.0), "defend_the_line": (math.inf, math.inf)}
MONSTER_RADIUS = 16.0
HALF_VIEW = 44.0
SCAN = 4.0
AIM_GAIN = 0.3
# A monster this many degrees aside counts as twice as far, which keeps the expert on its target.
DOUBLING_BEARING = 20.0
# Slips of the hand, so that the data shows how to recover from one.
# A model that has seen too few learns to go on with whatever it is doing.
SLIP_CHANCE = {"scanning": 0.012, "aiming": 0.035}
SLIP_TICKS = (3, 7)
LARGEST_SLIP = 6.0
# How often the wanderer holds each button and turns, how fast at most, and for how long.
WANDERING = {"MOVE_FORWARD": 0.45, "ATTACK": 0.1}
TURNING_CHANCE = 0.6
WANDERING_TURN = 3.5
WANDERING_TICKS = (8, 48)
# The roamer's legs choose one of each pair, or neither, and its aim one of these fastest turns.
STRIDES = (
    ("MOVE_FORWARD", "MOVE_FORWARD", "MOVE_BACKWARD", None),
    ("MOVE_LEFT", "MOVE_RIGHT", None, None),
)
ROAMING_TURNS = (0.0, 0.0, 1.0, 3.0, FASTEST_TURN)
ROAMING_TICKS = (10, 45)
FIRING_CHANCE = 0.1
# Like a person, it gives up after pushing at a wall for this long. A slower walk counts as pushing.
PUSHING_TICKS = 6
SLOWEST_WALK = 1.5


class Expert:
    """Scans until it sees a monster in reach, aims, and fires. It ignores what is out of view."""

    def __init__(self, game: Game, seed: int) -> None:
        if game.name not in HABITS:
            raise Refusal(f"the expert cannot play {game.name}; give one of: {', '.join(HABITS)}")
        self.reach, self.turning_back = HABITS[game.name]
        self.random = random.Random(seed)
        self.slips: list[Action] = []

    def __call__(self, state: vizdoom.GameState) -> Action:
        targets = self.targets(state)
        chance = SLIP_CHANCE["aiming" if targets else "scanning"]
        if not self.slips and self.random.random() < chance:
            slip = Action(turn=self.random.uniform(-LARGEST_SLIP, LARGEST_SLIP))
            self.slips = [slip] * self.random.randint(*SLIP_TICKS)
        if self.slips:
            return self.slips.pop()
        if not targets:
            return Action(turn=SCAN)
        distance, bearing = min(targets, key=lambda t: t[0] * (1 + abs(t[1]) / DOUBLING_BEARING))
        is_aimed = abs(bearing) < radius_at(distance)
        turn = max(-SCAN, min(SCAN, AIM_GAIN * bearing))
        return Action(frozenset(["ATTACK"] if is_aimed else []), turn)

    def targets(self, state: vizdoom.GameState) -> list[tuple[float, float]]:
        """Distances, and bearings in degrees to the right."""
        x, y, angle, _ = variables(state).values()
        offsets = [
            (o.position_x - x, o.position_y - y) for o in state.objects if o.name in MONSTERS
        ]
        places = [
            (math.hypot(dx, dy), (angle - math.degrees(math.atan2(dy, dx)) + 180) % 360 - 180)
            for dx, dy in offsets
        ]
        return [
            (distance, bearing)
            for distance, bearing in places
            if distance < self.reach
            and -min(HALF_VIEW, self.turning_back * radius_at(distance)) < bearing < HALF_VIEW
        ]


def radius_at(distance: float) -> float:
    """A monster's, in degrees."""
    return math.degrees(math.atan2(MONSTER_RADIUS, distance))


def random_player(game: Game, seed: int) -> Policy:
    """Draws each button and the turn anew at every tick."""
    draw = random.Random(seed)
    return lambda _: Action(
        frozenset(name for name in game.buttons if draw.random() < 0.5),
        draw.uniform(-FASTEST_TURN, FASTEST_TURN),
    )


class Wanderer:
    """Walks, turns and stands by chance, so that what follows a picture depends on the action."""

    def __init__(self, game: Game, seed: int) -> None:
        self.buttons = game.buttons
        self.random = random.Random(seed)
        self.plan: list[Action] = []

    def __call__(self, _: vizdoom.GameState) -> Action:
        if not self.plan:
            draw = self.random
            held = {name for name, chance in WANDERING.items() if draw.random() < chance}
            turn = draw.uniform(-WANDERING_TURN, WANDERING_TURN) * (draw.random() < TURNING_CHANCE)
            action = Action(frozenset(held.intersection(self.buttons)), turn)
            self.plan = [action] * draw.randint(*WANDERING_TICKS)
        return self.plan.pop()


class Roamer:
    """Walks and turns independently, so that a model can learn what each control does."""

    def __init__(self, game: Game, seed: int) -> None:
        self.buttons = game.buttons
        self.random = random.Random(seed)
        self.held: frozenset[str] = frozenset()
        self.ticks_left = self.ticks_pushing = 0
        self.position = (0.0, 0.0)
        self.turns: list[float] = []

    def __call__(self, state: vizdoom.GameState) -> Action:
        draw = self.random
        x, y, *_ = variables(state).values()
        is_pushing = self.held - {"ATTACK"} and math.dist((x, y), self.position) < SLOWEST_WALK
        self.ticks_pushing = self.ticks_pushing + 1 if is_pushing else 0
        self.position = (x, y)
        self.ticks_left -= 1
        if self.ticks_left < 0 or self.ticks_pushing > PUSHING_TICKS:
            chosen = {draw.choice(stride) for stride in STRIDES}
            chosen.add("ATTACK" if draw.random() < FIRING_CHANCE else None)
            self.held = frozenset(name for name in self.buttons if name in chosen)
            self.ticks_left, self.ticks_pushing = draw.randint(*ROAMING_TICKS), 0
        if not self.turns:
            peak = draw.uniform(-1, 1) * draw.choice(ROAMING_TURNS)
            ticks = draw.randint(*ROAMING_TICKS)
            self.turns = [peak * math.sin(math.pi * (at + 0.5) / ticks) for at in range(ticks)]
        return Action(self.held, self.turns.pop())


POLICIES: dict[str, Callable[[Game, int], Policy]] = {
    "expert": Expert,
    "random": random_player,
    "wander": Wanderer,
    "roam": Roamer,
}
