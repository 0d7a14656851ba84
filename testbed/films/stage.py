"""Starts a game on a private display, in a network that has only loopback."""

import os
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from films.game import Game
from films.tester import Tester

IN_OWN_NETWORK = ["unshare", "--map-root-user", "--net"]
WITH_LOOPBACK = ["sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
AS_NOBODY = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]
WINDOW_TIMEOUT_SECONDS = 120


@contextmanager
def running(game: Game, seed: int) -> Iterator[Tester]:
    """Yields a tester as soon as the game has a window, and ends the game afterwards."""
    width, height = game.size
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        screen = ["-screen", "0", f"{width}x{height}x24"]
        xvfb = ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-noreset", *screen]
        server = stack.enter_context(subprocess.Popen(xvfb, stdout=subprocess.PIPE, text=True))
        stack.callback(server.terminate)
        assert server.stdout
        tester = Tester(f":{server.stdout.readline().strip()}", seed)
        environment = {
            "DISPLAY": tester.display,
            "HOME": str(home),
            "LANG": "C.UTF-8",
            "PATH": f"{os.environ['PATH']}:/usr/games",
            "SDL_AUDIODRIVER": "dummy",
            "ALSOFT_DRIVERS": "null",
            "LP_NUM_THREADS": "1",
        }
        command = [*launcher(game, home), *game.prepare(home, seed)]
        process = subprocess.Popen(
            command, env=environment, cwd=home, stdout=subprocess.DEVNULL, start_new_session=True
        )
        stack.enter_context(process)
        stack.callback(os.killpg, process.pid, signal.SIGKILL)
        focus_window(tester)
        yield tester


def launcher(game: Game, home: Path) -> list[str]:
    """Returns the words before the game's command, which choose its network and its account."""
    if not game.needs_ordinary_user:
        return [*IN_OWN_NETWORK, *WITH_LOOPBACK]
    if os.geteuid() != 0:
        return ["unshare", "--map-current-user", "--keep-caps", "--net", *WITH_LOOPBACK]
    shutil.chown(home, "nobody")
    return ["unshare", "--net", *WITH_LOOPBACK, *AS_NOBODY]


def focus_window(tester: Tester) -> str:
    """Gives the newest window the focus, as a window manager would, and returns its id."""
    for _ in tester.during(WINDOW_TIMEOUT_SECONDS):
        try:
            window = tester.xdotool("search", "--onlyvisible", "--name", "--class", ".").split()[-1]
            tester.xdotool("windowmove", window, 0, 0, "windowfocus", window)
            return window
        except subprocess.CalledProcessError:
            time.sleep(0.5)
    raise TimeoutError("the game opened no window")
