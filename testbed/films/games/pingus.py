"""Pingus: the tester scrolls about the first desert level, picks actions and clicks on the ground.

The menus are the options, the level's result, the level list, the list of level sets and the
level's briefing. All of them are drawn on a green blackboard, and the pixel rule measures how much
of the picture it covers. A wipe between two screens therefore changes its label halfway through.
"""

from pathlib import Path

from films.game import Game, Picture, share_of_colour
from films.tester import RIGHT, Tester

LEVEL_SETS, DESERT, FIRST_LEVEL = (275, 350), (300, 440), (300, 180)
CONFIRM, GIVE_UP = (678, 485), (155, 545)
ACTIONS = [(25, 187), (25, 224), (25, 262)]
FAST_FORWARD = (738, 568)
BLACKBOARD = (30, 85, 40)


def prepare(_home: Path, _seed: int) -> list[str]:
    return ["pingus", "--disable-sound", "--disable-music", "--window", "--fps", "30"]


def click_through(tester: Tester, *buttons: tuple[int, int], screen: str = "") -> None:
    for button in buttons:
        tester.click(*button)
        tester.reached(screen)
        tester.wait(1, 1.3)


def begin(tester: Tester) -> None:
    tester.wait(4)
    click_through(tester, LEVEL_SETS, DESERT, FIRST_LEVEL, CONFIRM)
    tester.wait(3)


def play(tester: Tester, seconds: float) -> None:
    random = tester.random
    for _ in tester.during(seconds):
        action = random.choices(["assign", "drag", "map", "hurry", "idle"], [4, 2, 1, 1, 2])[0]
        if is_gui(tester.look()):
            click_through(tester, CONFIRM)
        elif action == "assign":
            tester.click(*random.choice(ACTIONS))
            for _ in range(random.randint(1, 3)):
                tester.click(random.randint(320, 620), random.randint(265, 295))
        elif action == "drag":
            tester.move_to(random.randint(300, 500), random.randint(200, 400))
            with tester.holding(RIGHT):
                tester.move_by(random.randint(-40, 70), random.randint(-10, 10), 0.6)
        elif action == "map":
            tester.click(random.randint(40, 140), random.randint(555, 570))
        elif action == "hurry":
            click_through(tester, FAST_FORWARD)
            tester.click(*FAST_FORWARD)
        else:
            tester.wait(1, 4)


def read(tester: Tester, seconds: float) -> None:
    if tester.random.random() < 0.4:
        tester.wait(seconds)
        return
    for _ in tester.during(seconds):
        tester.move_to(tester.random.randint(120, 680), tester.random.randint(140, 460))
        tester.wait(0.2, 0.9)


def visit_menu(tester: Tester, seconds: float) -> None:
    menu = tester.choose_menu(["options", "options", "result", "levels"])
    tester.expect("options menu" if menu == "options" else "level result")
    tester.tap("F5" if menu == "options" else "Escape")
    read(tester, seconds)
    if menu == "levels":
        click_through(tester, GIVE_UP, screen="list of levels")
        if tester.random.random() < 0.5:
            tester.tap("Escape")
            tester.reached("list of level sets")
            click_through(tester, DESERT, screen="list of levels")
        click_through(tester, FIRST_LEVEL, screen="level briefing")
    click_through(tester, CONFIRM)


def is_gui(picture: Picture) -> bool:
    return share_of_colour(picture[::2, ::2], BLACKBOARD, 22) > 0.32


GAME = Game(
    genre="pointer puzzle",
    packages=("pingus",),
    size=(800, 600),
    prepare=prepare,
    begin=begin,
    play=play,
    visit_menu=visit_menu,
    is_gui=is_gui,
)
