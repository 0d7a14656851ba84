"""Kobo Deluxe, a scrolling shooter that is played with keys alone and has no cursor.

The tester flies about and fires. It visits the pause screen, the game menu and the pages of the
options, and sometimes starts a new game from the title screen, whose menus lie over a moving
background. The "Get ready" prompt stops the world until a key is pressed, so it counts as GUI. The
pixel rule looks for a line of the dark golden letters that all these screens use, and for the title
screen's empty radar.
"""

from pathlib import Path

import numpy as np
from PIL import Image

from films.game import Game, Picture
from films.tester import Tester

FIRE = "Control_L"
ARROWS = ["Up", "Right", "Down", "Left"]


def prepare(home: Path, seed: int) -> list[str]:
    # The cheat mode gives unlimited ships.
    return ["kobodl", "-nosound", "-nomusic", "-maxfps", "30", "-cheat", "-scores", str(home)]


def rows_with_letters(picture: Picture) -> list[int]:
    red, green, blue = picture[20:340, 90:300].astype(np.int16).transpose(2, 0, 1)
    is_gold = (red > 90) & (red < 215) & (blue < 0.4 * red)
    is_gold &= (green > 0.6 * red) & (green < 0.9 * red)
    # Explosions have this colour too, but only in thin rims.
    is_letter = is_gold[:-2] & is_gold[1:-1] & is_gold[2:]
    return [20 + int(row) for row in np.flatnonzero(is_letter.sum(axis=1) > 19)]


def is_gui(picture: Picture) -> bool:
    is_radar_empty = int(picture[95:270, 385:455, 1].max()) < 120
    return is_radar_empty or bool(rows_with_letters(picture))


def correct_screen(picture: Picture, logged: str) -> str:
    """Leaving any menu pauses the game, and the pause screen has one word, in the middle."""
    rows = rows_with_letters(picture)
    return "pause screen" if not logged and rows and 135 <= rows[0] <= rows[-1] < 175 else logged


def shows_menu(tester: Tester) -> bool:
    return is_gui(np.asarray(Image.fromarray(tester.look()).resize((480, 360))))


def begin(tester: Tester) -> None:
    tester.wait(8)
    # This accepts the player's name, if the game asks for one. A spare Return only pauses.
    for key in ["space", *["Return"] * 5, FIRE]:
        tester.tap(key)
        tester.wait(0.7)


def play(tester: Tester, seconds: float) -> None:
    for _ in tester.during(seconds):
        choice = tester.random.random()
        arrow = tester.random.choice(ARROWS)
        if choice < 0.55:
            with tester.holding(FIRE):
                tester.hold(arrow, tester.random.uniform(0.3, 1.2))
        elif choice < 0.75:
            with tester.holding(arrow):
                tester.hold(ARROWS[ARROWS.index(arrow) - 1], tester.random.uniform(0.3, 0.9))
        elif choice < 0.93:
            tester.tap(arrow, FIRE, FIRE)
        else:
            tester.wait(1, 3)


def browse(tester: Tester, seconds: float) -> None:
    """Leaves the selection where it was."""
    if tester.random.random() < 0.35:
        tester.wait(seconds)
        return
    for _ in tester.during(seconds):
        steps = tester.random.randint(1, 3)
        for key in ["Down"] * steps + ["Up"] * steps:
            tester.tap(key)
            tester.wait(0.05, 0.35)


def visit_menu(tester: Tester, seconds: float) -> None:
    while shows_menu(tester):
        tester.tap(FIRE)
    menu = tester.choose_menu(["pause", "game", "options", "options", "title"])
    tester.expect("pause screen" if menu == "pause" else "game menu")
    tester.tap("p" if menu == "pause" else "Escape")
    if menu == "pause":
        tester.wait(seconds)
    elif menu == "game":
        browse(tester, seconds)
        tester.tap("Escape")
        tester.reached("")
    elif menu == "options":
        tester.tap("Down", "Return")
        tester.reached("")
        tester.tap(*["Down"] * tester.random.randint(0, 3), "Return")
        tester.reached("options menu")
        browse(tester, seconds)
        for parent in ("", "game menu", ""):
            tester.tap("Escape")
            tester.reached(parent)
    else:
        tester.tap("Down", "Down", "Return")
        tester.reached("")
        tester.tap("Up", "Return")
        tester.wait(1, 2)
        for key in ("space", "Return"):
            tester.tap(key)
            browse(tester, seconds / 2)
        tester.tap("Return")
    tester.reached("")
    tester.wait(0.4, 0.7)
    tester.tap(FIRE)


GAME = Game(
    genre="scrolling shooter",
    packages=("kobodeluxe",),
    size=(640, 480),
    prepare=prepare,
    begin=begin,
    play=play,
    visit_menu=visit_menu,
    is_gui=is_gui,
    correct_screen=correct_screen,
)
