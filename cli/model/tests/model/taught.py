#!/usr/bin/env python3
"""A simulator with a teacher, which holds F and moves the mouse by the number of the step."""

import json
import sys
from pathlib import Path

STEPS = 150
out = sys.stdout.buffer
greeting = {"protocol": 1, "rate": 20, "width": 16, "height": 16, "state": ["step"]}
out.write(json.dumps({**greeting, "game": "lessons", "task": "learn", "teacher": True}).encode())
out.write(b"\n")
out.flush()
with Path("inputs.jsonl").open("w") as inputs:
    for line in sys.stdin:
        request = json.loads(line)
        if "reset" in request:
            step = 0
        else:
            step += 1
            print(json.dumps(request["step"]), file=inputs, flush=True)
        reply = {"reward": 0, "done": step == STEPS, "state": [step], "mode": "gameplay"}
        if request.get("advice"):
            reply["advice"] = {"held": ["KeyF", "right"], "mouse": [step, 0]}
        out.write(json.dumps(reply).encode() + b"\n")
        if request["picture"] and not reply["done"]:
            out.write(bytes([40 + step] * 16 * 16 * 4))
        out.flush()
