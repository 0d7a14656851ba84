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

from films.game import Game, Picture
from films.tester import Tester, now_ns
from films.truth import pictures

GAMEPLAY = "gameplay"
SCREENSHOT_SECONDS = 0.25
# A button may act when it is pressed, which is before the time that the log has.
EARLIEST_ANSWER_NS = 200_000_000
LATEST_ANSWER_NS = 500_000_000


def screen_at(game: Game, log: list[tuple[int, str]], t_ns: int, picture: Picture) -> str:
    """A GUI picture shows the screen that the tester last asked for."""
    if not game.is_gui(picture):
        return GAMEPLAY
    later = bisect.bisect(log, t_ns, key=lambda line: line[0])
    return game.correct_screen(picture, log[later - 1][1] if later else "")


def write_screens(game: Game, film: Path, log: list[tuple[int, str]]) -> None:
    """Writes `screens.json`, which has the time and the name of each change of screen."""
    changes: list[tuple[int, str]] = []
    cuts: list[tuple[int, float]] = []
    previous = None
    for t_ns, picture in pictures(film / "recording"):
        screen = screen_at(game, log, t_ns, picture)
        if not changes or changes[-1][1] != screen:
            changes.append((t_ns, screen))
        thumbnail = picture[::8, ::8].astype(int)
        cuts.append((t_ns, 0 if previous is None else np.abs(thumbnail - previous).mean()))
        previous = thumbnail
    (film / "screens.json").write_text(json.dumps(align_with_cuts(changes, cuts)))


def align_with_cuts(
    changes: list[tuple[int, str]], cuts: list[tuple[int, float]]
) -> list[tuple[int, str]]:
    """Moves each change from one menu to another to where the picture changes most around it.

    The log has the time of the input, and a game takes a moment to answer.
    """
    aligned = changes[:1]
    for (t_ns, screen), (next_ns, _) in itertools.pairwise([*changes[1:], (cuts[-1][0] + 1, "")]):
        last_ns, last_screen = aligned[-1]
        start_ns = max(last_ns + 1, t_ns - EARLIEST_ANSWER_NS)
        near = [cut for cut in cuts if start_ns <= cut[0] < min(next_ns, t_ns + LATEST_ANSWER_NS)]
        is_exact = GAMEPLAY in (last_screen, screen) or not near
        aligned.append((t_ns if is_exact else max(near, key=lambda cut: cut[1])[0], screen))
    return aligned


@contextmanager
def taking_screenshots(
    game: Game, tester: Tester, size: tuple[int, int], out: Path
) -> Iterator[None]:
    """Saves each screen at the display's own size, from the middle of its longest visit.

    `size` is that of a film, which the pixel rule is written for.
    """
    shots: list[tuple[int, Image.Image]] = []
    stop = threading.Event()

    def watch() -> None:
        while not stop.wait(SCREENSHOT_SECONDS):
            shots.append((now_ns(), Image.fromarray(tester.look())))

    def screen_of(shot: tuple[int, Image.Image]) -> str:
        return screen_at(game, tester.screens, shot[0], np.asarray(shot[1].resize(size)))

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
