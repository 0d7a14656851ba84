"""SuperTux, a side-scrolling platformer that is played with keys.

The tester runs and jumps through daylight levels of the first world, which it picks from a level
list. It visits the pause menu, the options and the keyboard setup, with keys or the mouse. Between
levels it passes the title screen's menus and the level's title card.

The pixel rule looks for the bright coin of the pause statistics on a dimmed world, for the title
screen's frame of ice, and for the level's name on the black title card.
"""

import itertools
import shutil
from pathlib import Path

import numpy as np
from PIL import Image

from films.game import Game, Picture, share_of_colour
from films.tester import Tester

WORLD = Path("/usr/share/games/supertux2/levels/world1")
LEVELS = [
    "welcome_antarctica",
    "journey_begins",
    "somewhat_smaller_bath",
    "frosted_fields",
    "via_nostalgica",
]
LEVEL_ORDER = itertools.cycle(range(len(LEVELS)))
# Each of these menus opens from the one before.
MENUS = ["pause screen", "options menu", "keyboard setup"]
# The colours of the title screen's frame, by row and column.
FRAME = {
    (60, 4): (173, 225, 241),
    (60, 466): (226, 254, 255),
    (150, 4): (160, 217, 233),
    (150, 466): (49, 136, 155),
    (310, 100): (218, 250, 253),
    (310, 380): (219, 252, 255),
}


def prepare(home: Path, _seed: int) -> list[str]:
    levels = home / ".local/share/supertux2/levels/antarctica"
    levels.mkdir(parents=True)
    (levels / "info").write_text('(supertux-level-subset (title "Antarctica") (levelset #t))')
    for number, name in enumerate(LEVELS):
        shutil.copy(WORLD / f"{name}.stl", levels / f"{number}.stl")
    software = "env SDL_RENDER_DRIVER=software SDL_FRAMEBUFFER_ACCELERATION=0"
    options = "--window --geometry 640x480 --renderer sdl --disable-sound --disable-music"
    return f"{software} supertux2 {options}".split()


def is_paused(picture: Picture) -> bool:
    has_coin = share_of_colour(picture[247:254, 427:434], (240, 205, 60), 50) > 0.5
    return has_coin and bool((picture[:, :20, 1] > 215).mean() < 0.002)


def is_title_screen(picture: Picture) -> bool:
    """The screen fades in, so the frame may have any brightness."""
    seen = np.array([picture[y : y + 10, x : x + 10].mean(axis=(0, 1)) for y, x in FRAME])
    frame = np.array(list(FRAME.values()))
    brightness = seen.sum() / frame.sum()
    return bool(brightness > 0.08 and np.abs(seen - brightness * frame).max() < 4 + 10 * brightness)


def is_title_card(picture: Picture) -> bool:
    is_black_around = max(picture[:100].mean(), picture[280:].mean()) < 0.5
    return bool(is_black_around and picture[140:240, 160:320].max() > 6)


def is_gui(picture: Picture) -> bool:
    return is_paused(picture) or is_title_screen(picture) or is_title_card(picture)


def glance(tester: Tester) -> Picture:
    return np.asarray(Image.fromarray(tester.look()).resize((480, 360)))


def resume(tester: Tester) -> None:
    """Returns to play from any screen. From the title screen, it starts the next level."""
    for _ in tester.during(30):
        picture = glance(tester)
        if is_title_screen(picture):
            tester.wait(1)
            for downs in (0, 1, 0, next(LEVEL_ORDER)):
                tester.tap(*["Down"] * downs, "Return")
                tester.wait(0.7, 1.2)
            tester.wait(1.5)
        elif is_gui(picture):
            tester.tap("Escape" if is_paused(picture) else "space")
            tester.wait(0.4)
        else:
            return
    raise TimeoutError("the game did not return to play")


def begin(tester: Tester) -> None:
    tester.wait(7)
    resume(tester)


def play(tester: Tester, seconds: float) -> None:
    for _ in tester.during(seconds):
        resume(tester)
        choice = tester.random.random()
        if choice < 0.12:
            tester.wait(1, 4)
        elif choice < 0.18:
            tester.hold("Down", 0.5)
        else:
            with tester.holding("Left" if choice < 0.33 else "Right"):
                for _ in range(tester.random.randint(1, 3)):
                    tester.wait(0.1, 0.5)
                    tester.hold("space", tester.random.uniform(0.15, 0.6))


def pause(tester: Tester) -> None:
    for _ in tester.during(15):
        resume(tester)
        tester.tap("Escape")
        tester.reached(MENUS[0])
        tester.wait(0.4)
        if is_paused(glance(tester)):
            return
        tester.reached("")
        tester.wait(1)
    raise TimeoutError("the game did not pause")


def visit_menu(tester: Tester, seconds: float) -> None:
    pause(tester)
    depth = tester.choose_menu([0, 0, 1, 2])
    if depth > 0:
        tester.tap("Down", "Down", "Return")
        tester.reached(MENUS[1])
        tester.wait(0.4, 0.8)
    if depth > 1:
        tester.tap(*["Down"] * 11, "Return")
        tester.reached(MENUS[2])
    manner = tester.random.choice(["idle", "keys", "mouse"])
    for _ in tester.during(seconds):
        if manner == "keys":
            tester.tap(tester.random.choice(["Down", "Down", "Up"]))
        elif manner == "mouse":
            tester.move_to(tester.random.randint(200, 440), tester.random.randint(150, 320))
        tester.wait(0.2, 0.7)
    for parent in reversed(MENUS[:depth]):
        tester.tap("Escape")
        tester.reached(parent)
        tester.wait(0.4)
    resume(tester)


def next_level(tester: Tester) -> None:
    pause(tester)
    tester.tap("Up", "Return")
    tester.wait(2)
    resume(tester)


GAME = Game(
    genre="platformer",
    packages=("supertux",),
    size=(640, 480),
    prepare=prepare,
    begin=begin,
    play=play,
    visit_menu=visit_menu,
    is_gui=is_gui,
    next_level=next_level,
)
