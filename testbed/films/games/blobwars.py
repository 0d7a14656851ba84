"""Blob Wars: Metal Blob Solid, a platform shooter that is played with keys alone.

The tester runs, jumps and shoots in the third grasslands. It visits the pause screen, the map, the
in-game menu and the options. The pixel rule calls a picture gameplay if the status bar's "Health"
is at full brightness and the black box of the in-game menu is absent.
"""

from pathlib import Path

import numpy as np
from PIL import Image

from films.game import Game, Picture, share_of_colour
from films.tester import Tester

FIRE, JUMP = "Control_L", "Up"


def prepare(home: Path, seed: int) -> list[str]:
    options = ["-window", "-noaudio", "-map", "data/grasslands3"]
    return ["env", "SDL_RENDER_DRIVER=software", "blobwars", *options]


def sees_gui(tester: Tester) -> bool:
    return is_gui(np.asarray(Image.fromarray(tester.look()).resize((480, 360))))


def begin(tester: Tester) -> None:
    for _ in tester.during(60):
        if not sees_gui(tester):
            break
        tester.tap("space", FIRE)
        tester.wait(1)
    # A notice about online medals covers the status bar for a while.
    tester.wait(5)


def play(tester: Tester, seconds: float) -> None:
    for _ in tester.during(seconds):
        if sees_gui(tester):
            # Fire confirms the retry after a death, and then the mission's briefing.
            tester.wait(0.5, 1)
            tester.tap(FIRE)
            continue
        direction = tester.random.choice(["Right", "Right", "Left"])
        action = tester.random.choices(["run", "charge", "jump", "shoot", "idle"], [2, 4, 3, 2, 1])
        match action[0]:
            case "run":
                tester.hold(direction, tester.random.uniform(0.3, 1.2))
            case "charge":
                with tester.holding(FIRE):
                    tester.hold(direction, tester.random.uniform(0.5, 1.8))
            case "jump":
                with tester.holding(direction):
                    tester.hold(JUMP, 0.25)
                    tester.wait(0.3, 0.8)
            case "shoot":
                tester.tap(*[FIRE] * tester.random.randint(2, 5))
            case "idle":
                tester.wait(1, 4)


def browse(tester: Tester, seconds: float) -> None:
    touches = tester.random.random() < 0.7
    for _ in tester.during(seconds):
        tester.wait(0.3, 0.9)
        if touches:
            tester.tap(tester.random.choice(["Down", "Down", "Up"]))


def visit_menu(tester: Tester, seconds: float) -> None:
    if sees_gui(tester):
        return
    match tester.choose_menu(["p", "Tab", "menu", "options"]):
        case "menu":
            tester.expect("game menu")
            tester.tap("Escape")
            browse(tester, seconds)
            tester.tap("Escape")
        case "options":
            tester.expect("game menu")
            tester.tap("Escape")
            tester.wait(0.4, 0.8)
            tester.tap("Down", "Return")
            tester.reached("options menu")
            browse(tester, seconds)
            tester.tap("Escape")
        case key:
            tester.expect("pause screen" if key == "p" else "map")
            tester.tap(key)
            tester.wait(seconds)
            tester.tap(key)
    tester.wait(0.5)


def is_gui(picture: Picture) -> bool:
    has_status_bar = (picture[4:14, 6:38].min(axis=-1) > 150).mean() > 0.04
    has_menu_box = share_of_colour(picture[80:105, 96:384], (0, 0, 0)) > 0.98
    return bool(has_menu_box or not has_status_bar)


GAME = Game(
    genre="platform shooter",
    packages=("blobwars",),
    size=(640, 480),
    prepare=prepare,
    begin=begin,
    play=play,
    visit_menu=visit_menu,
    is_gui=is_gui,
)
