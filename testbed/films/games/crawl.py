"""Dungeon Crawl Stone Soup, a turn-based roguelike, played with the arrow keys.

A minotaur fighter walks, fights and explores. Wizard mode keeps it alive and sends it to other
branches of the dungeon. The tester visits the inventory and its item descriptions, the skills, the
character sheet, the help, the dungeon overview, the mutations and the list of known items. Every
menu dims the rest of the window, so the pixel rule looks at whether the character's name in the top
right corner is still bright yellow.
"""

from pathlib import Path

import numpy as np
from PIL import Image

from films.game import Game, Picture
from films.tester import Tester

SETTINGS = """
tile_full_screen = false
tile_window_width = 800
tile_window_height = 600
tile_skip_title = true
show_more = false
force_more_message =
weapon = war axe
"""
ARROWS = ["Left", "Right", "Up", "Down"]
# The key that opens each menu, and the keys that work it.
MENUS = {
    "i": ["Down", "Down", "Up", "a"],
    "m": ["a", "c", "f", "h", "asterisk"],
    "percent": [],
    "question": ["question", "Down", "Next"],
    "ctrl+o": [],
    "A": [],
    "backslash": ["Down", "Down", "Up", "Next"],
}
SCREEN_NAMES = {
    "i": "inventory",
    "m": "skills",
    "percent": "character sheet",
    "question": "help",
    "ctrl+o": "dungeon overview",
    "A": "mutations",
    "backslash": "known items",
}
# Wizard mode's letters for the Lair, the Orcish Mines, the Shoals, the Elven Halls and the Crypt.
BRANCHES = ["L", "O", "A", "E", "C"]


def prepare(home: Path, seed: int) -> list[str]:
    (home / "settings").write_text(SETTINGS)
    character = ["-name", "Tester", "-species", "Mi", "-background", "Fi"]
    return ["crawl-tiles", "-rc", str(home / "settings"), "-seed", str(seed), *character]


def is_gui(picture: Picture) -> bool:
    name = picture[:6, 293:330]
    return int(name[..., :2].min(axis=-1).max()) < 150


def shows_menu(tester: Tester) -> bool:
    return is_gui(np.asarray(Image.fromarray(tester.look()).resize((480, 360))))


def close_menus(tester: Tester) -> None:
    while shows_menu(tester):
        tester.tap("Escape")
        tester.wait(0.3)


def begin(tester: Tester) -> None:
    while shows_menu(tester):
        tester.wait(1)
    tester.wait(3)
    # At the top level, the game never stops to ask which attribute to raise.
    tester.xdotool("type", "--delay", 100, "&yes\r")
    tester.wait(1)
    tester.tap("Escape", "ampersand", "ctrl+t")
    for lua in ('debug.disable("death")', 'debug.disable("confirmations")', "you.set_xl(27, true)"):
        tester.xdotool("type", "--delay", 60, lua + "\r")
    tester.wait(2)
    tester.tap("Escape", "o")
    tester.wait(2)


def walk(tester: Tester) -> None:
    """Steps in one direction, and stops early at a wall."""
    arrow = tester.random.choice(ARROWS)
    for _ in range(tester.random.randint(2, 8)):
        before = tester.look()[100:, :480]
        tester.tap(arrow)
        if (before != tester.look()[100:, :480]).mean() < 0.02:
            return


def play(tester: Tester, seconds: float) -> None:
    for _ in tester.during(seconds):
        choice = tester.random.random()
        if choice < 0.72:
            walk(tester)
        elif choice < 0.82:
            tester.tap(*["Tab"] * tester.random.randint(2, 4))
        elif choice < 0.92:
            tester.tap("o")
            tester.wait(0.5, 1.2)
        elif choice < 0.96:
            # This runs north-west, or answers a question that would block all other keys.
            tester.tap("Y")
        else:
            tester.wait(1, 4)
        close_menus(tester)


def visit_menu(tester: Tester, seconds: float) -> None:
    opener = tester.choose_menu(["i", *MENUS])
    tester.expect(SCREEN_NAMES[opener])
    keys = MENUS[opener] if tester.random.random() < 0.65 else []
    tester.tap(opener)
    tester.wait(0.6, 1)
    for _ in tester.during(seconds - 0.8):
        if keys and shows_menu(tester):
            key = tester.random.choice(keys)
            if (opener, key) == ("i", "a"):
                tester.expect("item description")
            tester.tap(key)
        tester.wait(0.2, 0.9)
    close_menus(tester)


def next_level(tester: Tester) -> None:
    branch = BRANCHES.pop(0)
    BRANCHES.append(branch)
    tester.tap("ampersand", "asciitilde", branch, "1", "Return")
    tester.wait(3)
    close_menus(tester)


GAME = Game(
    genre="turn-based roguelike",
    packages=("crawl-tiles",),
    size=(800, 600),
    prepare=prepare,
    begin=begin,
    play=play,
    visit_menu=visit_menu,
    is_gui=is_gui,
    next_level=next_level,
)
