#!/usr/bin/env python3
"""The made-up game of the test recordings, as an environment. It notes each step's input."""

import json
import sys
from pathlib import Path

STEPS = 60
out = sys.stdout.buffer
out.write(b'{"protocol": 1, "rate": 20, "width": 6, "height": 4}\r\n')
out.flush()
with Path("inputs.jsonl").open("w") as inputs:
    for line in sys.stdin:
        request = json.loads(line)
        if "reset" in request:
            step, seed = 0, request["reset"]
        else:
            step += 1
            print(json.dumps(request["step"]), file=inputs, flush=True)
        done = step == STEPS
        out.write(json.dumps({"reward": seed * done, "done": done}).encode() + b"\n")
        if request["picture"] and not done:
            out.write(bytes([12 + 4 * step] * 6 * 4 * 4))
        out.flush()
