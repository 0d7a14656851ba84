#!/usr/bin/env python3
"""The made-up pointer game, as an environment. The reward is the last distance to the target.

Its picture has no cursor. With `BLIND` set, it does not say where the pointer is either.
"""

import json
import math
import os
import random
import sys

STEPS, SIDE, WINDOW = 40, 48, 400
out = sys.stdout.buffer
out.write(json.dumps({"protocol": 1, "rate": 20, "width": SIDE, "height": SIDE}).encode() + b"\n")
out.flush()
for line in sys.stdin:
    request = json.loads(line)
    if "reset" in request:
        step, chance = 0, random.Random(request["reset"])
        pointer = [chance.random(), chance.random()]
        target = [chance.choice([1 / 6, 5 / 6]), 1 / 2]
    else:
        step += 1
        moves = zip(pointer, request["step"]["mouse"], strict=True)
        pointer = [min(max(at + counts / WINDOW, 0), 1) for at, counts in moves]
    done = step == STEPS
    reply = {"reward": math.dist(pointer, target) * done, "done": done}
    told = {} if "BLIND" in os.environ else {"pointer": pointer}
    out.write(json.dumps(reply | told).encode() + b"\n")
    if request["picture"] and not done:
        row = [255 if abs(x / SIDE - target[0]) < 1 / 6 else 60 for x in range(SIDE)]
        out.write(bytes(shade for shade in row for _ in range(4)) * SIDE)
    out.flush()
