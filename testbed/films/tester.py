"""A scripted tester's keyboard, mouse and view of the screen, on a private X display."""

import math
import os
import random
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray
from PIL import ImageGrab

MOUSE_REPORTS_PER_SECOND = 60
LEFT, MIDDLE, RIGHT, WHEEL_UP, WHEEL_DOWN = 1, 2, 3, 4, 5
# After one round of all the menus, a tour keeps to this many, so that each gets ten visits soon.
TOURED_MENUS = 3

Menu = TypeVar("Menu")


def now_ns() -> int:
    """Reads the clock that a recording's times are on."""
    return time.clock_gettime_ns(time.CLOCK_BOOTTIME)


class Tester:
    """Keys have X11's names, such as `Escape`, `Left` and `a`. Positions are in pixels."""

    def __init__(self, display: str, seed: int) -> None:
        self.display = display
        self.random = random.Random(seed)
        # On a tour, the tester visits the menus in turn, and not at random.
        self.is_on_tour = False
        self.visits = 0
        self.rounds = 0
        # The time at which the tester asked for each screen, and the screen's name.
        self.screens: list[tuple[int, str]] = []
        self.last_press_ns = 0

    def choose_menu(self, menus: Sequence[Menu]) -> Menu:
        if not self.is_on_tour:
            return self.random.choice(menus)
        distinct = list(dict.fromkeys(menus))
        toured = distinct[:TOURED_MENUS]
        later = self.visits - len(distinct)
        self.visits += 1
        self.rounds = (later + 1) // len(toured) + 1 if later >= -1 else 0
        return distinct[later] if later < 0 else toured[later % len(toured)]

    def expect(self, screen: str) -> None:
        """Logs which screen the GUI is from now on. An empty name says that it is not known."""
        self.screens.append((now_ns(), screen))

    def reached(self, screen: str) -> None:
        """Logs that the last press of a key or a button has led to this screen."""
        last_logged_ns = self.screens[-1][0] if self.screens else 0
        self.screens.append((max(self.last_press_ns, last_logged_ns), screen))

    def xdotool(self, *words: object) -> str:
        command = ["xdotool", *map(str, words)]
        environment = {**os.environ, "DISPLAY": self.display}
        return subprocess.check_output(command, env=environment, text=True)

    def look(self) -> NDArray[np.uint8]:
        """Returns what the display shows, at its full size."""
        return np.asarray(ImageGrab.grab(xdisplay=self.display).convert("RGB"))

    def wait(self, shortest: float, longest: float | None = None) -> None:
        time.sleep(self.random.uniform(shortest, longest or shortest))

    def during(self, seconds: float) -> Iterator[None]:
        """Repeats a `for` loop's body until the time has passed."""
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            yield

    def tap(self, *keys: str) -> None:
        for key in keys:
            self.last_press_ns = now_ns()
            self.xdotool("keydown", key, "sleep", self.random.uniform(0.06, 0.12), "keyup", key)
            self.wait(0.08, 0.2)

    @contextmanager
    def holding(self, key_or_button: str | int) -> Iterator[None]:
        device = "key" if isinstance(key_or_button, str) else "mouse"
        self.xdotool(f"{device}down", key_or_button)
        try:
            yield
        finally:
            self.xdotool(f"{device}up", key_or_button)

    def hold(self, key_or_button: str | int, seconds: float) -> None:
        with self.holding(key_or_button):
            self.wait(seconds)

    def move_by(self, right: int, down: int, seconds: float) -> None:
        """Moves the mouse as a hand does: slowly at first, and slowly at the end."""
        reports = max(1, round(seconds * MOUSE_REPORTS_PER_SECOND))
        progress = (1 - np.cos(np.linspace(0, math.pi, reports + 1))) / 2
        path = np.round(np.outer(progress, [right, down])).astype(int)
        words: list[object] = []
        for dx, dy in np.diff(path, axis=0):
            words += ["mousemove_relative", "--", dx, dy, "sleep", 1 / MOUSE_REPORTS_PER_SECOND]
        self.xdotool(*words)

    def move_to(self, x: int, y: int) -> None:
        fields = dict(
            line.split("=") for line in self.xdotool("getmouselocation", "--shell").split()
        )
        self.move_by(x - int(fields["X"]), y - int(fields["Y"]), self.random.uniform(0.2, 0.5))

    def click(self, x: int, y: int, button: int = LEFT) -> None:
        self.move_to(x, y)
        self.wait(0.05, 0.15)
        self.hold(button, 0.08)
        # Most buttons act when the mouse lets go of them.
        self.last_press_ns = now_ns()
