"""The environment protocol of docs/playing.md, over standard input and output."""

import json
import sys
from typing import Any, BinaryIO

from .game import HEIGHT, RATE, STATE, WIDTH, Action, Game
from .teachers import TEACHERS

# As in playtrace's `doom` profile, so that a model needs no word of ViZDoom's own.
DEGREES_PER_COUNT = 360 * 8 / 65536
# The first control of each is the one that a corpus of ViZDoom has.
BINDINGS = {
    "ATTACK": ("ControlLeft", "ControlRight", "left"),
    "MOVE_FORWARD": ("KeyW", "ArrowUp"),
    "MOVE_BACKWARD": ("KeyS", "ArrowDown"),
    "MOVE_LEFT": ("KeyA", "Comma"),
    "MOVE_RIGHT": ("KeyD", "Period"),
    "SPEED": ("ShiftLeft", "ShiftRight"),
    "TURN_LEFT": ("ArrowLeft",),
    "TURN_RIGHT": ("ArrowRight",),
}


def serve(scenario: str, replies: BinaryIO) -> None:
    def reply(message: dict[str, Any], bgra: bytes | memoryview = b"") -> None:
        replies.write(json.dumps(message).encode() + b"\n")
        replies.write(bgra)
        replies.flush()

    with Game(scenario) as game:
        teacher = TEACHERS[game.name](game) if game.name in TEACHERS else None
        picture = {"width": WIDTH, "height": HEIGHT}
        about = {"game": "doom", "task": game.task, "state": STATE, "teacher": teacher is not None}
        reply({"protocol": 1, "rate": RATE, **picture, **about})
        for line in sys.stdin.buffer:
            request, reward = json.loads(line), 0.0
            if "reset" in request:
                game.reset(request["reset"])
            else:
                reward = game.step(action_of(request["step"]))
            state = game.observe()
            if state is None:
                reply({"reward": reward, "done": True})
            else:
                shown = {"state": game.shown_state(state), "mode": "gameplay"}
                message: dict[str, Any] = {"reward": reward, "done": False, **shown}
                if teacher and request.get("advice"):
                    message["advice"] = step_of(teacher(state))
                reply(message, state.screen_buffer.data if request["picture"] else b"")


def action_of(step: dict[str, Any]) -> Action:
    held = set(step["held"])
    buttons = frozenset(name for name, controls in BINDINGS.items() if held & set(controls))
    return Action(buttons, step["mouse"][0] * DEGREES_PER_COUNT)


def step_of(action: Action) -> dict[str, Any]:
    held = [BINDINGS[name][0] for name in sorted(action.buttons)]
    return {"held": held, "mouse": [action.turn / DEGREES_PER_COUNT, 0]}
