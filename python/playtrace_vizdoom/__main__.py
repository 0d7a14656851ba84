"""`serve` is what `playtrace play --env vizdoom:SCENARIO` starts; `collect` is for people."""

import argparse
import json
import os
import sys
from pathlib import Path

from . import Refusal

# Far above the seeds that `play` begins at, so that those are unseen.
FIRST_TRAINING_SEED = 1_000_000


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError
    return int(text)


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="vizdoom")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("serve", help="speak the environment protocol").add_argument("scenario")
    collect = commands.add_parser(
        "collect",
        prog="scripts/vizdoom",
        description="Scores a scripted player, and can store its play. Ctrl-C keeps what is done.",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    collect.add_argument("scenario", help="the expert knows battle, battle2 and the defend maps")
    collect.add_argument("--out", type=Path, help="a new folder, for `playtrace curate`")
    collect.add_argument(
        "--policy",
        choices=["expert", "teacher", "random", "wander", "roam"],
        default="expert",
        help="who plays; the expert is the teacher with slips of the hand",
    )
    collect.add_argument(
        "--hide-slips",
        action="store_true",
        help="store the expert's slips without their input, so that no model imitates them",
    )
    collect.add_argument(
        "--maps", nargs="+", default=[], metavar="MAP", help="maps to play in turn, such as MAP01"
    )
    collect.add_argument("--episodes", type=positive, default=50, help="how many to play")
    collect.add_argument("--seed", type=int, default=FIRST_TRAINING_SEED, help="the first")
    return parser.parse_args()


def main() -> None:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit(f"error: {sys.executable} is older than 3.11; set PLAYTRACE_PYTHON to a newer one")
    args = parse()
    if cache := os.environ.get("PLAYTRACE_CACHE"):
        # Where scripts/setup puts ViZDoom. It comes last, so that the user's own wins.
        sys.path.append(str(Path(cache, "python-{}.{}".format(*sys.version_info))))
    # The engine prints to standard output, which must carry nothing but results.
    results = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    try:
        if args.command == "serve":
            from .serve import serve

            serve(args.scenario, results)
        else:
            from .collect import collect

            seeds = range(args.seed, args.seed + args.episodes)
            scores = collect(
                args.scenario, args.policy, seeds, args.maps, args.out, args.hide_slips
            )
            results.write(json.dumps(scores).encode() + b"\n")
    except ModuleNotFoundError as error:
        remedy = f"run scripts/setup, or `{sys.executable} -m pip install {error.name}`"
        sys.exit(f"error: Python lacks {error.name}; {remedy}")
    except (KeyboardInterrupt, BrokenPipeError):
        sys.exit(1)
    except (Refusal, OSError) as refusal:
        sys.exit(f"error: {refusal}")


main()
