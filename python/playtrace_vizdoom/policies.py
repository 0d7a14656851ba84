"""The players of `collect`: a teacher with or without slips, a random one, and two explorers."""

import math
import random
from collections.abc import Callable

import vizdoom

from . import Refusal
from .game import FASTEST_TURN, Action, Game, variables
from .teachers import FIRING, TEACHERS, Policy

# Slips of the hand, so that the data shows how to recover from one.
# A model that has seen too few learns to go on with whatever it is doing.
SLIP_CHANCE = 0.022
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


def teacher(game: Game, _: int) -> Policy:
    if game.name not in TEACHERS:
        raise Refusal(f"the expert cannot play {game.name}; give one of: {', '.join(TEACHERS)}")
    return TEACHERS[game.name](game)


class Expert:
    """Plays as the map's teacher does, but now and then turns at random."""

    def __init__(self, game: Game, seed: int) -> None:
        self.teacher = teacher(game, seed)
        self.random = random.Random(seed)
        self.slips: list[Action] = []

    def __call__(self, state: vizdoom.GameState) -> Action:
        if self.slips:
            return self.slips.pop()
        action = self.teacher(state)
        if self.random.random() < SLIP_CHANCE:
            turn = self.random.uniform(-LARGEST_SLIP, LARGEST_SLIP)
            slip = Action(action.buttons - FIRING, turn, is_slip=True)
            self.slips = [slip] * self.random.randint(*SLIP_TICKS)
        return action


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
    "teacher": teacher,
    "random": random_player,
    "wander": Wanderer,
    "roam": Roamer,
}
