"""FreedroidRPG, an isometric role-playing game in which the hero walks to where one clicks.

The tester walks about the first laboratory. It visits the inventory, the character and skill
panels, the quest log, the pause screen, and the game menu with its options. The doctor or a robot
may start a conversation. The pixel rule looks for the pale blue of the panels' frames and of the pause
text, and for the pale blue bar at the bottom, which menus and conversations hide.
"""

import itertools
import math
from pathlib import Path

import numpy as np
from PIL import Image

from films.game import Game, Picture
from films.tester import LEFT, Tester

# Each key opens a screen, which has this area: left, top, right and bottom.
SCREENS = {
    "i": (30, 40, 290, 440),
    "c": (510, 40, 770, 440),
    "s": (510, 40, 770, 440),
    "q": (150, 60, 680, 480),
    "p": (200, 150, 600, 450),
}
SCREEN_NAMES = {
    "i": "inventory",
    "c": "character sheet",
    "s": "skills",
    "q": "quest log",
    "p": "pause screen",
}
MENU_AREA = (300, 150, 500, 420)
OPTIONS_ENTRY = (400, 250)
# The heights of a conversation's first four answers, from the last to the first.
ANSWER_ROWS = (510, 486, 462, 438)


def prepare(home: Path, seed: int) -> list[str]:
    return ["freedroidRPG", "--no_open_gl", "--nosound", "--window", "--resolution=800x600"]


def sees_gui(tester: Tester) -> bool:
    return is_gui(np.asarray(Image.fromarray(tester.look()).resize((480, 360))))


def leave_gui(tester: Tester) -> None:
    """Space closes panels and moves a conversation on. The last answer usually ends one."""
    rows = itertools.cycle(ANSWER_ROWS)
    for _ in tester.during(30):
        if not sees_gui(tester):
            return
        tester.tap("space")
        tester.wait(0.3, 0.5)
        if sees_gui(tester):
            tester.click(tester.random.randint(60, 200), next(rows))
            tester.wait(0.3)


def begin(tester: Tester) -> None:
    tester.wait(8)
    tester.click(400, 172)
    tester.move_to(50, 50)
    # These keys make a new hero named "a", and skip the introduction.
    for key in ("Return", "a", "Return", "Escape"):
        tester.wait(1.5)
        tester.tap(key)
    tester.wait(8)
    for _ in range(5):
        tester.tap("space")
        tester.click(300, ANSWER_ROWS[-1])


def near_hero(tester: Tester) -> tuple[int, int]:
    angle, distance = tester.random.uniform(0, math.tau), tester.random.uniform(90, 260)
    return round(400 + distance * math.cos(angle)), round(300 + 0.6 * distance * math.sin(angle))


def play(tester: Tester, seconds: float) -> None:
    for _ in tester.during(seconds):
        leave_gui(tester)
        match tester.random.choices(["click", "steer", "idle"], [5, 4, 1])[0]:
            case "click":
                tester.move_to(*near_hero(tester))
                tester.hold(LEFT, 0.15)
                tester.wait(0.3, 1)
            case "steer":
                with tester.holding(LEFT):
                    for _ in range(tester.random.randint(1, 3)):
                        tester.move_to(*near_hero(tester))
                        tester.wait(0.3, 0.8)
            case "idle":
                tester.wait(1, 4)


def browse(tester: Tester, seconds: float, area: tuple[int, int, int, int]) -> None:
    left, top, right, bottom = area
    touches = tester.random.random() < 0.7
    for _ in tester.during(seconds):
        tester.wait(0.3, 0.9)
        if touches:
            tester.move_to(tester.random.randint(left, right), tester.random.randint(top, bottom))


def visit_menu(tester: Tester, seconds: float) -> None:
    leave_gui(tester)
    choice = tester.choose_menu([*SCREENS, "menu", "options"])
    tester.expect(SCREEN_NAMES.get(choice, "game menu"))
    key = choice if choice in SCREENS else "Escape"
    tester.tap(key)
    if choice == "options":
        tester.click(*OPTIONS_ENTRY)
        tester.reached("options menu")
    browse(tester, seconds, SCREENS.get(choice, MENU_AREA))
    if choice == "options":
        tester.tap("Escape")
        tester.reached("game menu")
        tester.wait(0.4, 0.8)
    tester.tap(key)
    tester.wait(0.5)


def is_gui(picture: Picture) -> bool:
    red, green, blue = np.moveaxis(picture.astype(int), -1, 0)
    pale_blue = (blue > 150) & (blue - red > 20)
    bottom_bar = pale_blue[333:340, 150:330].mean() > 0.3
    inventory = pale_blue[272:284, 20:170].mean() > 0.4
    right_panel = pale_blue[268:284, 310:460].mean() > 0.25
    quest_log = pale_blue[40:300, 68:76].mean() > 0.4
    # The text is paler than the blue carpet that may lie behind it.
    pause_text = (pale_blue & (green > 165))[124:156, 165:320].mean() > 0.15
    return bool(inventory or right_panel or quest_log or pause_text or not bottom_bar)


GAME = Game(
    genre="click-to-move role-playing game",
    packages=("freedroidrpg",),
    size=(800, 600),
    prepare=prepare,
    begin=begin,
    play=play,
    visit_menu=visit_menu,
    is_gui=is_gui,
)
