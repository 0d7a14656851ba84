"""A ViZDoom scenario, set up as GameWAM evaluates it."""

import os
import tempfile
from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import vizdoom

from . import Refusal

RATE = 35
LONGEST_EPISODE = 2100
# The engine lays out each size a little differently, so play is collected at this one too.
WIDTH, HEIGHT = 640, 480
STATE = ("POSITION_X", "POSITION_Y", "ANGLE", "HEALTH")
# In the order of the GameWAM authors' action vector, which ends with the turn.
BUTTONS = (
    "ATTACK",
    "MOVE_FORWARD",
    "MOVE_BACKWARD",
    "MOVE_LEFT",
    "MOVE_RIGHT",
    "SPEED",
    "TURN_LEFT",
    "TURN_RIGHT",
)
FASTEST_TURN = 10.0
# ViZDoom lacks the Battle maps. scripts/setup puts these files of Sample Factory's in the cache.
FETCHED = {name: f"vizdoom-maps/{name}_continuous_turning.cfg" for name in ("battle", "battle2")}


@dataclass(frozen=True)
class Action:
    buttons: frozenset[str] = frozenset()
    turn: float = 0.0
    """Degrees to the right."""
    is_slip: bool = False
    """Whether the action is a deliberate mistake."""


class Game:
    def __init__(self, scenario: str, *, with_sectors: bool = False) -> None:
        config = find_config(scenario)
        self.scenario = scenario
        self.known_sectors: list[vizdoom.Sector] = []
        self.name = scenario if scenario in FETCHED else config.stem
        self.task = self.name.replace("_", " ")
        self.doom = doom = vizdoom.DoomGame()
        if not doom.load_config(str(config)):
            raise Refusal(f"{config} is no ViZDoom config; mend the lines that are named above")
        # A scenario that offers no way to walk must not be won by walking.
        offered = {button.name for button in doom.get_available_buttons()}
        self.buttons = [name for name in BUTTONS if name in offered]
        buttons = [*self.buttons, "TURN_LEFT_RIGHT_DELTA"]
        doom.set_available_buttons([getattr(vizdoom.Button, name) for name in buttons])
        doom.set_available_game_variables([getattr(vizdoom.GameVariable, name) for name in STATE])
        doom.set_screen_resolution(getattr(vizdoom.ScreenResolution, f"RES_{WIDTH}X{HEIGHT}"))
        doom.set_screen_format(vizdoom.ScreenFormat.BGRA32)
        doom.set_render_hud(True)
        doom.set_episode_timeout(
            min(doom.get_episode_timeout() or LONGEST_EPISODE, LONGEST_EPISODE)
        )
        # Only a teacher reads the level's objects.
        doom.set_objects_info_enabled(True)
        doom.set_sectors_info_enabled(with_sectors)
        doom.set_window_visible(False)
        doom.set_sound_enabled(False)
        doom.set_audio_buffer_enabled(False)
        doom.set_automap_buffer_enabled(False)
        doom.set_mode(vizdoom.Mode.PLAYER)
        # The engine leaves its settings and a folder wherever it starts.
        self.home = tempfile.TemporaryDirectory()
        try:
            with chdir(self.home.name):
                doom.init()
        except Exception as error:  # The engine's own have no common base.
            raise Refusal(f"ViZDoom cannot start {config}; check its paths: {error}") from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.doom.close()
        self.home.cleanup()

    def reset(self, seed: int) -> None:
        self.doom.set_seed(seed % 2**32)
        self.doom.new_episode()

    def sectors(self) -> list[vizdoom.Sector]:
        """Read the map in a game of its own, since listing its sectors slows every tick."""
        if not self.known_sectors:
            with Game(self.scenario, with_sectors=True) as game:
                state = game.observe()
                assert state is not None
                self.known_sectors = list(state.sectors)
        return self.known_sectors

    def step(self, action: Action) -> float:
        """Plays one tick, and returns its reward."""
        held = [float(name in action.buttons) for name in self.buttons]
        turn = max(-FASTEST_TURN, min(FASTEST_TURN, action.turn))
        return float(self.doom.make_action([*held, turn]))

    def observe(self) -> vizdoom.GameState | None:
        """`None` once the episode is over."""
        return None if self.doom.is_episode_finished() else self.doom.get_state()

    def shown_state(self, state: vizdoom.GameState) -> list[float | None]:
        """What GameWAM's model is told: on the defend maps, only its health."""
        is_defence = self.name.startswith("defend")
        values = variables(state).items()
        return [None if is_defence and name != "HEALTH" else value for name, value in values]


def variables(state: vizdoom.GameState) -> dict[str, float]:
    assert state.game_variables is not None
    return dict(zip(STATE, state.game_variables.tolist(), strict=True))


def find_config(scenario: str) -> Path:
    bundled = {path.stem: path for path in Path(vizdoom.scenarios_path).glob("*.cfg")}
    if scenario in bundled:
        return bundled[scenario]
    if scenario in FETCHED:
        config = Path(os.environ.get("PLAYTRACE_CACHE", ""), FETCHED[scenario])
        if not config.is_file():
            raise Refusal(f"the map {scenario} is not installed; run scripts/setup in a checkout")
        return config.resolve()
    if scenario.endswith(".cfg") and Path(scenario).is_file():
        return Path(scenario).resolve()
    names = ", ".join(sorted([*bundled, *FETCHED]))
    raise Refusal(f"ViZDoom has no scenario {scenario!r}; give a .cfg file, or one of: {names}")
