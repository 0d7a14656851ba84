"""Plays episodes with a scripted player, scores them, and can store them."""

import math
import statistics
import sys
from pathlib import Path

from .game import Game
from .lerobot import DataSet
from .policies import POLICIES


def collect(
    scenario: str, policy: str, seeds: range, maps: list[str], out: Path | None, hides_slips: bool
) -> dict[str, object]:
    with Game(scenario) as game:
        data = DataSet(out, game.task, hides_slips) if out else None
        rewards = []
        for index, seed in enumerate(seeds):
            if maps:
                game.doom.set_doom_map(maps[index % len(maps)])
            rewards.append(play(game, policy, seed, data))
            print(f"seed {seed}: reward {rewards[-1]:g}", file=sys.stderr)
    error = statistics.stdev(rewards) / math.sqrt(len(rewards)) if len(rewards) > 1 else None
    return {"mean_reward": statistics.mean(rewards), "standard_error": error, "rewards": rewards}


def play(game: Game, policy: str, seed: int, data: DataSet | None) -> float:
    player = POLICIES[policy](game, seed)
    game.reset(seed)
    episode, reward = data.begin() if data else None, 0.0
    while (state := game.observe()) is not None:
        action = player(state)
        if episode:
            episode.add(state.screen_buffer.tobytes(), game.shown_state(state), action)
        reward += game.step(action)
    if data and episode:
        data.finish(episode)
    return reward
