"""Seven Kingdoms: Ancient Adversaries, a real-time strategy game that is played with the mouse.

The tester selects peasants, sends them about, scrolls and clicks on the minimap. It visits the
eight reports, the game menu, the options and the save dialog. All of these are pale, so the pixel
rule looks at how much of the middle of the world view is pale.
"""

from pathlib import Path

import numpy as np
from PIL import Image

from films.game import Game, Picture
from films.tester import LEFT, RIGHT, Tester

# Each area is given by its left, top, right and bottom edges.
WORLD = (60, 110, 520, 540)
MINIMAP = (600, 70, 775, 245)
SCREEN_EDGES = [(0, 320), (799, 300), (520, 0), (300, 599)]
MENU_BUTTON, OPTIONS_BUTTON, CONTINUE_BUTTON = (755, 26), (288, 236), (288, 474)


def prepare(home: Path, seed: int) -> list[str]:
    return ["env", "SDL_RENDER_DRIVER=software", "7kaa", "-noaudio", "-win"]


def begin(tester: Tester) -> None:
    single_player, new_game, start, village = (400, 235), (400, 285), (275, 560), (340, 370)
    for button in (single_player, new_game, start, village):
        tester.wait(3)
        tester.click(*button)
    tester.tap(*["r"] * 6)
    # The view scrolls at the screen's edges only while the game holds the mouse, as in full screen.
    tester.tap("ctrl+g")


def spot(tester: Tester, area: tuple[int, int, int, int]) -> tuple[int, int]:
    left, top, right, bottom = area
    return tester.random.randint(left, right), tester.random.randint(top, bottom)


def play(tester: Tester, seconds: float) -> None:
    for _ in tester.during(seconds):
        actions = ["command", "inspect", "scroll", "minimap", "home", "idle"]
        match tester.random.choices(actions, [4, 2, 3, 1, 2, 1])[0]:
            case "command":
                tester.move_to(*spot(tester, (20, 80, 120, 200)))
                with tester.holding(LEFT):
                    tester.move_to(*spot(tester, (440, 470, 550, 570)))
                tester.click(*spot(tester, WORLD), RIGHT)
            case "inspect":
                tester.click(*spot(tester, WORLD))
            case "scroll":
                tester.move_to(*tester.random.choice(SCREEN_EDGES))
                tester.wait(0.3, 1)
                tester.move_to(*spot(tester, WORLD))
            case "minimap":
                tester.click(*spot(tester, MINIMAP))
                tester.move_to(*spot(tester, WORLD))
                tester.wait(0.5, 1.2)
                tester.tap("k")
            case "home":
                tester.tap("k")
            case "idle":
                tester.wait(1, 4)
        tester.wait(0.1, 0.5)


def browse(tester: Tester, seconds: float, area: tuple[int, int, int, int]) -> None:
    touches = tester.random.random() < 0.7
    for _ in tester.during(seconds):
        tester.wait(0.3, 0.9)
        if touches:
            tester.move_to(*spot(tester, area))


def visit_menu(tester: Tester, seconds: float) -> None:
    match tester.choose_menu(["menu", "options", "save", "report", "tabs"]):
        case "report":
            tester.expect("report")
            tester.tap(f"F{tester.random.randint(1, 8)}")
            browse(tester, seconds, WORLD)
            tester.tap("Escape")
        case "tabs":
            tester.expect("report")
            for tab in tester.random.sample(range(4), 2):
                tester.click(38 + 62 * tab, 15)
                # A mouse that rests on a tab brings up its help text, which blocks the keys.
                tester.move_to(*spot(tester, WORLD))
                browse(tester, seconds / 2, WORLD)
            tester.tap("Escape")
        case "menu":
            tester.expect("game menu")
            tester.click(*MENU_BUTTON)
            browse(tester, seconds, (210, 220, 370, 480))
            tester.click(*CONTINUE_BUTTON)
        case "options":
            tester.expect("game menu")
            tester.tap("F10")
            tester.click(*OPTIONS_BUTTON)
            tester.reached("options menu")
            browse(tester, seconds, (80, 110, 720, 480))
            tester.click(500, 540)
        case "save":
            tester.expect("save game dialog")
            tester.tap("s")
            browse(tester, seconds, (130, 160, 640, 440))
            tester.click(600, 481)
    for _ in range(5):
        tester.wait(0.4)
        if not is_gui(np.asarray(Image.fromarray(tester.look()).resize((480, 360)))):
            break
        tester.tap("Escape")


def is_gui(picture: Picture) -> bool:
    return bool((picture[85:300, 75:270].min(axis=-1) > 125).mean() > 0.5)


GAME = Game(
    genre="real-time strategy",
    packages=("7kaa",),
    size=(800, 600),
    prepare=prepare,
    begin=begin,
    play=play,
    visit_menu=visit_menu,
    is_gui=is_gui,
)
