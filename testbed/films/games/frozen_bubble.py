"""Frozen Bubble, a puzzle game with a fixed camera that is played with keys alone.

The tester aims and fires in the one-player game. It visits the animated pause screen, the prompt
for a high score's name, the title menu, the high scores and the one-player menu. The panels that
announce a won or a lost level count as GUI too.

The pixel rule looks at the white wall left of the playfield, which the full screens hide, and at
a pale strip at the edge of the playfield, which every wooden panel covers. It also looks for the
penguin at the launcher, which is missing until the wipe from a menu into a level has ended.
"""

from pathlib import Path

import numpy as np
from PIL import Image

from films.game import Game, Picture
from films.tester import Tester


def prepare(_home: Path, _seed: int) -> list[str]:
    return ["frozen-bubble", "--no-sound", "--no-fullscreen"]


def shows_wall(picture: Picture) -> bool:
    return bool(picture[300:350, 10:60, 1].mean() > 185)


def shows_panel(picture: Picture) -> bool:
    red, _, blue = picture[165:215, 117:135].mean(axis=(0, 1))
    return bool(red - blue > 20 or blue < 110)


def shows_gunner(picture: Picture) -> bool:
    return bool((picture[332:354, 322:346, 1] < 90).mean() > 0.05)


def is_gui(picture: Picture) -> bool:
    return not shows_wall(picture) or shows_panel(picture) or not shows_gunner(picture)


def glance(tester: Tester) -> Picture:
    return np.asarray(Image.fromarray(tester.look()).resize((480, 360)))


def start_game(tester: Tester) -> None:
    for _ in tester.during(30):
        if not is_gui(glance(tester)):
            return
        tester.tap("Return")
        tester.reached("")
        tester.wait(1.2, 1.6)
    raise TimeoutError("the level did not start")


def begin(tester: Tester) -> None:
    tester.wait(8)
    start_game(tester)


def play(tester: Tester, seconds: float) -> None:
    for _ in tester.during(seconds):
        if is_gui(glance(tester)):
            tester.wait(1, 2)
            start_game(tester)
        if tester.random.random() < 0.12:
            tester.wait(1, 3)
        for _ in range(tester.random.randint(1, 2)):
            tester.hold(tester.random.choice(["Left", "Right"]), tester.random.uniform(0.05, 0.45))
            tester.wait(0.1, 0.4)
        tester.tap("Up")
        tester.wait(0.4, 0.9)
        if tester.random.random() < 0.3:
            tester.hold("Down", 0.4)


def browse(tester: Tester, seconds: float) -> None:
    """Moves the selection down and back up, or leaves it alone."""
    if tester.random.random() < 0.35:
        tester.wait(seconds)
        return
    for _ in tester.during(seconds):
        steps = tester.random.randint(1, 3)
        for key in ("Down", "Up"):
            tester.tap(*[key] * steps)
            tester.wait(0.2, 0.7)


def visit_menu(tester: Tester, seconds: float) -> None:
    start_game(tester)
    menu = tester.choose_menu(["pause", "pause", "title", "scores"])
    if menu == "pause":
        tester.expect("pause screen")
        tester.tap("Pause")
        tester.wait(seconds)
        tester.tap("Pause")
        tester.wait(0.3)
        return
    # Escape on the title menu would quit the game.
    for _ in tester.during(10):
        if not shows_wall(glance(tester)):
            break
        tester.tap("Escape")
        tester.wait(1, 1.4)
    tester.reached("main menu")
    browse(tester, seconds / 2)
    if menu == "scores":
        tester.tap("Up", "Return")
        tester.reached("high scores")
        tester.wait(1 + seconds / 4)
        tester.tap("Escape")
        tester.reached("main menu")
        tester.wait(0.6)
        tester.tap("Down")
    tester.tap("Return")
    tester.reached("one-player menu")
    tester.wait(0.4)
    browse(tester, seconds / 4)
    start_game(tester)


GAME = Game(
    genre="puzzle",
    packages=("frozen-bubble",),
    size=(640, 480),
    prepare=prepare,
    begin=begin,
    play=play,
    visit_menu=visit_menu,
    is_gui=is_gui,
)
