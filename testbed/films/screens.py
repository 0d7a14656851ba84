"""Tells which screen each picture shows, from the pixel rule and the tester's log."""

import bisect
import itertools
import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image

from films.game import Game
from films.tester import Tester, now_ns

GAMEPLAY = "gameplay"
SCREENSHOT_SECONDS = 0.25


def screen_at(log: list[tuple[int, str]], t_ns: int, is_gui: bool) -> str:
    """A GUI picture shows the screen that the tester last asked for."""
    if not is_gui:
        return GAMEPLAY
    later = bisect.bisect(log, t_ns, key=lambda line: line[0])
    return log[later - 1][1] if later else ""


def write_screens(film: Path, log: list[tuple[int, str]]) -> None:
    """Writes `screens.json`, which has the time and the name of each change of screen."""
    truth = json.loads((film / "truth.json").read_text())
    named = ((t_ns, screen_at(log, t_ns, is_gui)) for t_ns, is_gui in truth)
    changes = [next(run) for _, run in itertools.groupby(named, key=lambda line: line[1])]
    (film / "screens.json").write_text(json.dumps(changes))


@contextmanager
def taking_screenshots(game: Game, tester: Tester, size: tuple[int, int], out: Path) -> Iterator[None]:
    """Saves each screen at the display's own size, from the middle of its longest visit.

    `size` is that of a film, which the pixel rule is written for.
    """
    shots: list[tuple[int, Image.Image]] = []
    stop = threading.Event()

    def watch() -> None:
        while not stop.wait(SCREENSHOT_SECONDS):
            shots.append((now_ns(), Image.fromarray(tester.look())))

    def screen_of(shot: tuple[int, Image.Image]) -> str:
        return screen_at(tester.screens, shot[0], game.is_gui(np.asarray(shot[1].resize(size))))

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield
    finally:
        stop.set()
        watcher.join()
    visits = [(screen, list(run)) for screen, run in itertools.groupby(shots, key=screen_of)]
    longest = dict(sorted(visits, key=lambda visit: len(visit[1])))
    out.mkdir(parents=True)
    for screen, run in longest.items():
        if screen not in ("", GAMEPLAY):
            run[len(run) // 2][1].save(out / f"{screen}.png")
