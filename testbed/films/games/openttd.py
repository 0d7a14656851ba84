"""OpenTTD: the tester lays roads and rails, scrolls and zooms on a small random map.

The menus are the map, the town list, the finances, the company window and the game options. The
construction toolbars, and the red notice that follows a failed build, are gameplay. Newspapers go
to the status bar. The pixel rule looks for the flat grey or brown of a window in the upper left
part of the picture, where no toolbar opens.
"""

from pathlib import Path

from films.game import Game, Picture, share_of_colour
from films.tester import LEFT, RIGHT, WHEEL_DOWN, WHEEL_UP, Tester

SETTINGS = """[gui]
refresh_rate = 30
autosave = off
[game_creation]
map_x = 7
map_y = 7
[news_display]
accident = summarized
economy = summarized
general = summarized
new_vehicles = summarized
"""
# Each window's key, and the places in it that the tester may click.
WINDOWS = {
    "F4": [(357, 288), (380, 288), (357, 311), (380, 311), (200, 170), (290, 140)],
    "F5": [(60, 56), (60, 76), (60, 96), (60, 116), (40, 44)],
    "F8": [(66, 338), (204, 338)],
    "F9": [],
    "F2": [(438, 95), (438, 131)],
}
SCREEN_NAMES = {
    "F4": "map",
    "F5": "list of towns",
    "F8": "finances",
    "F9": "company window",
    "F2": "options menu",
}
WINDOW_COLOURS = [(131, 133, 131), (152, 132, 92)]
ROAD_TOOLBAR, RAIL_TOOLBAR = "shift+F8", "shift+F7"


def prepare(home: Path, seed: int) -> list[str]:
    (home / "openttd.cfg").write_text(SETTINGS)
    command = ["openttd", "-c", str(home / "openttd.cfg"), "-r", "800x600", "-v", "sdl"]
    return [*command, "-s", "null", "-m", "null", "-G", str(seed), "-g"]


def begin(tester: Tester) -> None:
    tester.wait(7)
    tester.tap("Escape", "Delete", "F5")
    tester.click(60, 66)
    tester.tap("Delete")
    tester.wait(1)


def drag(tester: Tester, button: int, right: int, down: int) -> None:
    tester.move_to(tester.random.randint(200, 600), tester.random.randint(200, 450))
    with tester.holding(button):
        tester.move_by(right, down, tester.random.uniform(0.4, 0.9))


def play(tester: Tester, seconds: float) -> None:
    random = tester.random
    for _ in tester.during(seconds):
        action = random.choices(["build", "drag", "keys", "zoom", "idle"], [4, 3, 2, 1, 2])[0]
        if action == "build":
            tester.tap(random.choice([ROAD_TOOLBAR, RAIL_TOOLBAR]))
            tester.tap("3")
            for _ in range(random.randint(1, 3)):
                length = random.choice([-1, 1]) * random.randint(25, 70)
                drag(tester, LEFT, 2 * length, random.choice([-1, 1]) * length)
            tester.tap("Delete")
        elif action == "drag":
            drag(tester, RIGHT, random.randint(-180, 180), random.randint(-120, 120))
        elif action == "keys":
            tester.hold(random.choice(["Left", "Right", "Up", "Down"]), random.uniform(0.2, 0.5))
        elif action == "zoom":
            for wheel in (WHEEL_DOWN, WHEEL_UP):
                tester.hold(wheel, 0.02)
                tester.wait(0.5, 1.5)
        else:
            tester.wait(1, 4)


def visit_menu(tester: Tester, seconds: float) -> None:
    key = tester.choose_menu(list(WINDOWS))
    tester.expect(SCREEN_NAMES[key])
    tester.tap(key)
    if tester.random.random() < 0.3:
        tester.wait(seconds)
    else:
        for _ in tester.during(seconds):
            if WINDOWS[key] and tester.random.random() < 0.6:
                tester.click(*tester.random.choice(WINDOWS[key]))
            else:
                tester.move_to(tester.random.randint(30, 300), tester.random.randint(50, 220))
            tester.wait(0.3, 1.2)
    if tester.random.random() < 0.5:
        tester.click(*((174, 62) if key == "F2" else (6, 30)))
        tester.wait(0.2)
    tester.tap("Delete")


def is_gui(picture: Picture) -> bool:
    areas = picture[14:23, 10:110], picture[25:100, 5:110], picture[34:130, 105:180]
    shares = (share_of_colour(area, rgb, 9) for area in areas for rgb in WINDOW_COLOURS)
    return max(shares) > 0.3


GAME = Game(
    genre="transport building",
    packages=("openttd", "openttd-opengfx"),
    size=(800, 600),
    prepare=prepare,
    begin=begin,
    play=play,
    visit_menu=visit_menu,
    is_gui=is_gui,
)
