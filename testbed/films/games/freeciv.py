"""Freeciv's SDL client: the tester founds a city, moves units, scrolls the map and ends turns.

The menus are the city dialog, the options, and the reports on research, economy, units, cities and
demographics. The see-through message log at the top belongs to the HUD. The pixel rule looks above
the bottom panels for the title bar of a dialog, which is a long, cream-coloured row of pixels. The
map has no poles, whose ice has much the same colour.
"""

from pathlib import Path

from films.game import Game, Picture, share_of_colour
from films.tester import RIGHT, Tester

SERVER_SETTINGS = """set gameseed {seed}
set mapseed {seed}
set size 1
set landmass 70
set alltemperate enabled
set revealmap start
set aifill 1
set huts 0
set startunits cwwxxxdd
"""
NEW_GAME, START, CLOSE_WELCOME = (545, 308), (590, 457), (508, 192)
LOCAL_OPTIONS, FIRST_CITY = (318, 143), (45, 260)
STEPS = ["KP_1", "KP_2", "KP_4", "KP_6", "KP_8", "KP_9"]
MENUS = ["F4", "F4", "Escape", "Escape", "F2", "F6", "F5", "F6", "F11"]
SCREEN_NAMES = {
    "F4": "list of cities",
    "Escape": "game menu",
    "F2": "units report",
    "F6": "research",
    "F5": "economy report",
    "F11": "demographics",
}
TITLE_BAR = (250, 246, 236)


def prepare(home: Path, seed: int) -> list[str]:
    script = home / "start.serv"
    # Freeciv takes the seed 0 as a request for a random one.
    script.write_text(SERVER_SETTINGS.format(seed=seed + 1))
    command = ["env", "SDL_RENDER_DRIVER=software", "SDL_FRAMEBUFFER_ACCELERATION=0"]
    return [*command, "freeciv-sdl2", "-P", "none", "-A", "none", "-n", "tester", "-r", str(script)]


def close_dialogs(tester: Tester) -> None:
    for _ in range(4):
        if not is_gui(tester.look()):
            return
        tester.tap("Escape")
        tester.wait(0.5)


def begin(tester: Tester) -> None:
    for button in (NEW_GAME, START, CLOSE_WELCOME):
        tester.wait(7)
        tester.click(*button)
    # The units take turns until the settlers have the focus and ask for the city's name.
    for _ in range(10):
        tester.tap("w", "b")
        tester.wait(0.8)
        if is_gui(tester.look()):
            break
    tester.tap("Return")
    tester.wait(2)
    close_dialogs(tester)


def play(tester: Tester, seconds: float) -> None:
    random = tester.random
    for _ in tester.during(seconds):
        action = random.choices(["step", "go", "scroll", "turn", "idle"], [3, 3, 3, 1, 2])[0]
        place = random.randint(120, 520), random.randint(140, 330)
        if action == "step":
            tester.tap(*random.choices(STEPS, k=random.randint(1, 3)))
        elif action == "go":
            tester.tap("g")
            tester.move_to(*place)
            # The pointer picks a destination only while a unit waits for orders.
            if is_unit_waiting(tester.look()):
                tester.click(*place)
        elif action == "scroll":
            tester.click(*place, RIGHT)
        elif action == "turn":
            tester.tap("shift+Return")
        else:
            tester.wait(1, 3)
        tester.wait(0.3, 0.8)
        close_dialogs(tester)


def visit_menu(tester: Tester, seconds: float) -> None:
    menu = tester.choose_menu(MENUS)
    tester.expect(SCREEN_NAMES[menu])
    tester.tap(menu)
    if menu == "F4":
        tester.wait(0.5)
        tester.click(*FIRST_CITY)
    elif menu == "Escape" and tester.random.random() < 0.6:
        tester.click(*LOCAL_OPTIONS)
    is_untouched = tester.random.random() < 0.4
    for _ in tester.during(seconds):
        if not is_untouched:
            tester.move_to(tester.random.randint(200, 440), tester.random.randint(150, 320))
        tester.wait(0.3, 1)
    close_dialogs(tester)


def is_unit_waiting(screen: Picture) -> bool:
    """Tells whether the golden buttons with a unit's orders are shown."""
    return share_of_colour(screen[440:475, 250:430], (200, 160, 10), 40) > 0.05


def is_gui(picture: Picture) -> bool:
    rows = picture[: len(picture) * 7 // 10 : 2]
    return any(share_of_colour(row, TITLE_BAR, 10) > 0.15 for row in rows)


def correct_screen(picture: Picture, logged: str) -> str:
    """A click in the list of cities does not always open the dialog, which fills the window."""
    has_title_on_top = any(share_of_colour(row, TITLE_BAR, 10) > 0.3 for row in picture[:14])
    return "city dialog" if has_title_on_top else logged


GAME = Game(
    genre="turn-based strategy",
    packages=("freeciv-client-sdl", "freeciv-server"),
    size=(640, 480),
    prepare=prepare,
    begin=begin,
    play=play,
    visit_menu=visit_menu,
    is_gui=is_gui,
    correct_screen=correct_screen,
    needs_ordinary_user=True,
)
