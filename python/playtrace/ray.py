"""Curate on a Ray cluster. Every node needs this package, and the same view of the paths."""

import argparse
import json
import logging
import os
import sys
from collections.abc import Iterable
from typing import Any, Literal

import ray

from . import _native
from ._arguments import PathLike, absolute, all_absolute, whole

__all__ = ["curate"]

_log = logging.getLogger("playtrace")
# Shares are uneven, and small ones even out.
_PARTS_FOR_EACH_WORKER = 4
_WORKERS_TO_COME = 16
_RETRIES = 3


def _curate_part(options: str, part: str) -> str:
    return _native.curate_part(options, part)


def _merge(options: str, parts: int) -> str:
    return _native.merge(options, parts)


def curate(
    inputs: PathLike | Iterable[PathLike],
    out: PathLike,
    *,
    parts: int | None = None,
    cpus: int = 2,
    rate: int | None = None,
    size: str | None = None,
    game: PathLike | None = None,
    tester: str | None = None,
    task: str | None = None,
    camera: str | None = None,
    infer_modes: bool | None = None,
    fix_sync: bool | None = None,
    model_play: bool = False,
    split_by: Literal["recording", "tester"] | None = None,
    clips: int | None = None,
) -> dict[str, Any]:
    """Does what `playtrace curate` does, as `parts` tasks of `cpus` cores each, and then a merge.

    Returns what `curate --json` prints. An input that fails is in its `failed`, and stops no other.
    """
    if cpus < 1 or (parts is not None and parts < 1):
        raise _native.Error("parts and cpus are counts; give 1 or more")
    if not ray.is_initialized():
        ray.init()
    nodes = ray.nodes()  # type: ignore[no-untyped-call]
    cores = [int(node["Resources"].get("CPU", 0)) for node in nodes if node["Alive"]]
    # A task that no node can hold would wait for ever. With no cores yet, nodes are to come.
    cpus = min(cpus, max(cores) or cpus)
    parts = whole(parts) or _PARTS_FOR_EACH_WORKER * (sum(cores) // cpus or _WORKERS_TO_COME)
    game = None if game is None else os.fspath(game)
    options = {
        "inputs": all_absolute(inputs),
        "out": absolute(out),
        "jobs": whole(cpus),
        "rate": whole(rate),
        "size": size,
        "game": absolute(game) if game and game.lower().endswith(".toml") else game,
        "tester": tester,
        "task": task,
        "camera": camera,
        "infer_modes": infer_modes,
        "fix_sync": fix_sync,
        "model_play": model_play,
        "split_by": split_by,
        "clip_budget": whole(clips),
    }
    remote = ray.remote(num_cpus=cpus, max_retries=_RETRIES, retry_exceptions=True)
    curate_part = remote(_curate_part)
    labels = [f"{number}/{parts}" for number in range(1, parts + 1)]
    tasks = {curate_part.remote(json.dumps(options), label): label for label in labels}
    try:
        _wait_for(tasks)
    except KeyboardInterrupt:
        for running in tasks:
            ray.cancel(running, force=True)
        raise
    report: dict[str, Any] = json.loads(_result(remote(_merge).remote(json.dumps(options), parts)))
    return report


def _wait_for(parts: dict["ray.ObjectRef[str]", str]) -> None:
    """A part that keeps failing leaves its inputs for the merge to name, unless all do."""
    running = list(parts)
    errors: list[_native.Error] = []
    while running:
        [done], running = ray.wait(running)
        try:
            _result(done)
            _log.info("parts ended: %d of %d", len(parts) - len(running), len(parts))
        except _native.Error as error:
            if str(error) not in map(str, errors):
                _log.warning("part %s failed: %s", parts[done], error)
            errors.append(error)
    if len(errors) == len(parts):
        raise errors[0]


def _result(task: "ray.ObjectRef[str]") -> str:
    try:
        return ray.get(task)
    except ray.exceptions.RayError as error:
        raise _native.Error(str(getattr(error, "cause", error))) from None


def _main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m playtrace.ray",
        description=__doc__,
        epilog="The other options are those of `playtrace curate`. RAY_ADDRESS names the cluster.",
        argument_default=argparse.SUPPRESS,
    )
    parser.add_argument("inputs", nargs="+", metavar="INPUT")
    parser.add_argument("--out", required=True, metavar="CORPUS")
    parser.add_argument("--parts", type=int, help="tasks [default: four for each that can run]")
    parser.add_argument("--cpus", type=int, help="cores for each task [default: 2]")
    parser.add_argument("--size", metavar="WxH")
    parser.add_argument("--split-by", choices=["recording", "tester"])
    texts = dict.fromkeys(["game", "tester", "task", "camera"], str)
    for name, kind in {"rate": int, "clips": int, **texts}.items():
        parser.add_argument(f"--{name}", type=kind)
    for name in ["--infer-modes", "--fix-sync"]:
        parser.add_argument(name, action=argparse.BooleanOptionalAction)
    parser.add_argument("--model-play", action="store_true")
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    try:
        report = curate(**vars(parser.parse_args()))
    except _native.Error as error:
        sys.exit(f"error: {error}")
    print(json.dumps(report, indent=2))
    for failure in report["failed"]:
        print(f"error: {failure['input']}: {failure['cause']}", file=sys.stderr)
    sys.exit(bool(report["failed"]))


if __name__ == "__main__":
    _main()
