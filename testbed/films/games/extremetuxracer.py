"""Extreme Tux Racer, a 3D downhill race that is played with keys.

The tester steers, paddles, brakes and jumps on long practice courses. It visits the notice of an
aborted race, the course selection, the main menu, the configuration, the high scores and the help.
It never pauses, because a paused race shows no sign of being paused.

The pixel rule looks for the yellow fish in the top right corner, which only a race shows.
"""

from pathlib import Path

import numpy as np
from PIL import Image

from films.game import Game, Picture
from films.tester import Tester

# The smallest window that the game offers is number 1, which is 800x600.
OPTIONS = """*[fullscreen] 0 [res_type] 1 [framerate] 30 [sound_volume] 0 [music_volume] 0
[detail_level] 1 [forward_clip_distance] 40 [course_detail_level] 10
"""
PRACTICE, CONFIGURATION, HIGH_SCORES, HELP = (400, 305), (400, 348), (400, 391), (400, 434)
BACK, RACE = (260, 530), (538, 530)
SCREEN_NAMES = {CONFIGURATION: "options menu", HIGH_SCORES: "high scores", HELP: "help"}


def prepare(home: Path, _seed: int) -> list[str]:
    (home / ".etr").mkdir()
    (home / ".etr/options").write_text(OPTIONS)
    return ["etr"]


def is_gui(picture: Picture) -> bool:
    fish = picture[8:28, 445:476].astype(np.int16)
    return bool((fish[..., 0] - fish[..., 2] > 100).mean() < 0.1)


def is_racing(tester: Tester) -> bool:
    return not is_gui(np.asarray(Image.fromarray(tester.look()).resize((480, 360))))


def start_race(tester: Tester) -> None:
    for _ in tester.during(60):
        if is_racing(tester):
            return
        tester.tap("Return")
        tester.reached("")
        for _ in tester.during(4):
            if is_racing(tester):
                return
            tester.wait(0.3)
    raise TimeoutError("the race did not start")


def begin(tester: Tester) -> None:
    tester.wait(8)
    for keys in (["Return"], ["Down", "Return"], ["Down"] * 3):
        tester.tap(*keys)
        tester.wait(1.5)
    start_race(tester)


def play(tester: Tester, seconds: float) -> None:
    for _ in tester.during(seconds):
        start_race(tester)
        choice = tester.random.random()
        if choice < 0.1:
            tester.wait(1, 3)
        elif choice < 0.3:
            tester.hold(tester.random.choice(["space", "Down"]), tester.random.uniform(0.3, 0.8))
        else:
            with tester.holding("Up"):
                for key in tester.random.sample(["Left", "Right"], 2):
                    tester.hold(key, tester.random.uniform(0.2, 0.7))
                    tester.wait(0.1, 0.6)


def visit_menu(tester: Tester, seconds: float) -> None:
    menu = tester.choose_menu([None, None, None, CONFIGURATION, HIGH_SCORES, HELP])
    tester.expect("race result")
    for _ in tester.during(10):
        if not is_racing(tester):
            break
        tester.tap("Escape")
        tester.wait(1, 1.5)
    tester.tap("Return")
    tester.reached("course selection")
    tester.wait(0.7)
    if menu is None:
        tester.wait(seconds / 2)
        tester.tap("Down")
        tester.wait(seconds / 2)
    else:
        tester.click(*BACK)
        tester.reached("main menu")
        tester.wait(0.5)
        tester.click(*menu)
        tester.reached(SCREEN_NAMES[menu])
        tester.wait(max(1, seconds / 2))
        tester.tap("Escape")
        tester.reached("main menu")
        tester.wait(0.5)
        tester.click(*PRACTICE)
        tester.reached("course selection")
        tester.wait(0.5)
        tester.click(*RACE)
        tester.reached("")
        tester.wait(1)
    start_race(tester)


GAME = Game(
    genre="racing",
    packages=("extremetuxracer",),
    size=(800, 600),
    prepare=prepare,
    begin=begin,
    play=play,
    visit_menu=visit_menu,
    is_gui=is_gui,
)
