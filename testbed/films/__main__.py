"""Films one take of one game: `python3 -m films GAME TAKE --seed N --out FOLDER`."""

import argparse
import importlib
import os
import signal
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from films.game import Game
from films.screens import taking_screenshots, write_screens
from films.stage import focus_window, running
from films.tester import Tester
from films.truth import write_truth

FILM_WIDTH = 480
LEVEL_SECONDS = 240
# This take saves a screenshot of each screen, and records nothing.
SCREENSHOTS = "screenshots"


@dataclass(frozen=True)
class Take:
    """The tester alternates between play and menus, for random times within these ranges."""

    seconds: float
    play_seconds: tuple[float, float]
    menu_seconds: tuple[float, float] | None
    # A tour visits the menus in turn, and ends early after this many rounds.
    rounds: int | None = None


TAKES = {
    "mixed": Take(100, play_seconds=(4, 14), menu_seconds=(1, 6)),
    "no-menu": Take(60, play_seconds=(4, 14), menu_seconds=None),
    "mostly-menus": Take(70, play_seconds=(2, 4), menu_seconds=(6, 14)),
    "long": Take(1200, play_seconds=(15, 70), menu_seconds=(1, 8)),
    "tour": Take(200, play_seconds=(0.5, 1), menu_seconds=(0.6, 1.2), rounds=10),
    SCREENSHOTS: Take(90, play_seconds=(0.5, 2), menu_seconds=(1.5, 2), rounds=1),
}


def perform(game: Game, take: Take, tester: Tester) -> None:
    level_start = time.monotonic()
    tester.is_on_tour = take.rounds is not None
    for _ in tester.during(take.seconds):
        game.play(tester, tester.random.uniform(*take.play_seconds))
        if take.menu_seconds:
            game.visit_menu(tester, tester.random.uniform(*take.menu_seconds))
            tester.expect("")
        if tester.rounds == take.rounds:
            break
        if game.next_level and time.monotonic() - level_start > LEVEL_SECONDS:
            game.next_level(tester)
            level_start = time.monotonic()
    game.play(tester, 2)


def film_size(game: Game) -> tuple[int, int]:
    width, height = game.size
    return FILM_WIDTH, FILM_WIDTH * height // width // 2 * 2


def take_screenshots(game: Game, arguments: argparse.Namespace) -> None:
    with running(game, arguments.seed) as tester:
        game.begin(tester)
        with taking_screenshots(game, tester, film_size(game), arguments.out):
            perform(game, TAKES[SCREENSHOTS], tester)


def record(game: Game, arguments: argparse.Namespace) -> list[tuple[int, str]]:
    """Returns the tester's log of screens."""
    recording = arguments.out / "recording"
    size = "x".join(map(str, film_size(game)))
    with running(game, arguments.seed) as tester:
        game.begin(tester)
        command = [arguments.playtrace, "record", "--window", focus_window(tester)]
        command += ["--game", arguments.game, "--size", size, "--out", recording]
        with subprocess.Popen(command, env={**os.environ, "DISPLAY": tester.display}) as recorder:
            try:
                while not (recording / "recording.json").exists() and recorder.poll() is None:
                    time.sleep(0.1)
                perform(game, TAKES[arguments.take], tester)
            finally:
                recorder.send_signal(signal.SIGINT)
    if recorder.returncode != 0:
        raise SystemExit("the recorder failed")
    return tester.screens


def main() -> None:
    games = sorted(path.stem for path in Path(__file__).parent.glob("games/[!_]*.py"))
    parser = argparse.ArgumentParser(prog="films", description=__doc__)
    parser.add_argument("game", choices=games)
    parser.add_argument("take", choices=TAKES)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, required=True, help="a new folder for the film")
    parser.add_argument("--playtrace", default="playtrace", help="the executable that records")
    parser.add_argument("--truth-only", action="store_true", help="apply the pixel rule again")
    arguments = parser.parse_args()
    game: Game = importlib.import_module(f"films.games.{arguments.game}").GAME
    if arguments.take == SCREENSHOTS:
        take_screenshots(game, arguments)
        return
    log = None if arguments.truth_only else record(game, arguments)
    share = write_truth(game, arguments.out)
    if log is not None:
        write_screens(game, arguments.out, log)
    print(f"{share:.0%} of the pictures are GUI. Check {arguments.out / 'sheet.png'}.")


main()
