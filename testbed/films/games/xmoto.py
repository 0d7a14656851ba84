"""X-Moto, a motocross game seen from the side, which is played with keys alone.

The tester rides to and fro in the first tutorial level, whose hints lie over the world during play.
It visits the pause menu, the help and the options, where the game draws a cursor, and tries again
after a crash or a finish. The pixel rule looks for the red buttons of the menus, and at the white
frame of the small map, which the menus dim or cover and the crash screen hides.
"""

from pathlib import Path

import numpy as np
from PIL import Image

from films.game import Game, Picture, share_of_colour
from films.tester import Tester

BUTTON_RED = (170, 0, 0)
SCREEN_NAMES = {"Escape": "pause screen", "F1": "help", "ctrl+o": "options menu"}
OPTION_TABS = [(150, 100), (215, 100), (275, 100), (350, 100), (60, 100)]


def prepare(home: Path, seed: int) -> list[str]:
    window = ["--windowed", "--resolution", "640x480"]
    return ["xmoto", "--nowww", "--nosound", *window, "--profile", "Tester", "--level", "tut1"]


def is_gui(picture: Picture) -> bool:
    has_map = picture[298:303, 2:34, 0].max(axis=0).mean() > 180
    return not has_map or share_of_colour(picture[40:, 170:], BUTTON_RED, 25) > 0.008


def shows_menu(tester: Tester) -> bool:
    return is_gui(np.asarray(Image.fromarray(tester.look()).resize((480, 360))))


def begin(tester: Tester) -> None:
    tester.wait(10)
    while shows_menu(tester):
        tester.wait(1)


def try_again_if_ended(tester: Tester) -> None:
    while shows_menu(tester):
        tester.wait(0.8, 1.6)
        tester.tap("Return")
        tester.wait(1)


def play(tester: Tester, seconds: float) -> None:
    for _ in tester.during(seconds):
        choice = tester.random.random()
        if choice < 0.68:
            tester.hold("Up", tester.random.uniform(0.3, 1))
            tester.wait(0.1, 0.4)
        elif choice < 0.76:
            tester.tap(tester.random.choice(["Left", "Right"]))
        elif choice < 0.92:
            tester.hold("Down", tester.random.uniform(0.4, 0.9))
            tester.tap("space")
        else:
            tester.hold("Down", 0.5)
            tester.wait(1, 3)
        try_again_if_ended(tester)


def visit_menu(tester: Tester, seconds: float) -> None:
    tester.hold("Down", 0.4)
    try_again_if_ended(tester)
    opener = tester.choose_menu(["Escape", "Escape", "F1", "ctrl+o"])
    tester.expect(SCREEN_NAMES[opener])
    is_worked = tester.random.random() < 0.65
    tester.tap(opener)
    for _ in tester.during(seconds):
        tester.wait(0.4, 1)
        if is_worked and opener == "ctrl+o":
            tester.click(*tester.random.choice(OPTION_TABS))
        elif is_worked and opener == "Escape":
            steps = tester.random.randint(1, 2)
            tester.tap(*["Down"] * steps, *["Up"] * steps)
    if opener == "ctrl+o":
        tester.click(557, 420)
    else:
        # If the rider has just crashed, Escape in the menu would leave the level.
        tester.tap("Return" if opener == "Escape" else "Escape")
    tester.wait(0.5)


GAME = Game(
    genre="motocross platformer",
    packages=("xmoto",),
    size=(640, 480),
    prepare=prepare,
    begin=begin,
    play=play,
    visit_menu=visit_menu,
    is_gui=is_gui,
)
