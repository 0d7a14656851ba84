"""Times small changes and queries in a corpus of many recordings: `many.py CORPUS`.

The corpus is one that was curated from `playtrace-bench many-recordings`. It grows a little.
"""

import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import duckdb

RUNS = 5
COUNT = """
    SELECT game, mode, count(*) FROM read_parquet($steps)
    JOIN read_parquet($episodes) USING (episode_id) GROUP BY ALL
"""


def measure(*arguments: str | Path) -> tuple[float, float]:
    """Runs playtrace, and returns its CPU seconds and its peak megabytes."""
    child = subprocess.Popen(["playtrace", *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status != 0:
        raise SystemExit(f"playtrace {arguments} failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000


def report(name: str, run: Callable[[int], tuple[float, float]]) -> None:
    seconds, megabytes = zip(*map(run, range(RUNS)), strict=True)
    median = statistics.median(seconds)
    print(f"{name:<28}{median:>8.2f}{max(seconds):>8.2f}{max(megabytes):>9.0f}", flush=True)


def main(corpus: Path, scratch: Path) -> None:
    first = len(json.loads((corpus / "corpus.json").read_bytes())["recordings"])
    write = ["playtrace-bench", "many-recordings", "--first", str(first), "--count", str(RUNS)]
    subprocess.run([*write, "--out", scratch], check=True)
    added = sorted(scratch.iterdir())

    def correct(run: int, *change: str) -> tuple[float, float]:
        return measure("correct", corpus, "--episode", added[run].name, *change)

    def count(_run: int) -> tuple[float, float]:
        globs = {table: f"{corpus}/{table}/*.parquet" for table in ("steps", "episodes")}
        started = time.process_time()
        duckdb.connect().execute(COUNT, globs).fetchall()
        seconds = time.process_time() - started
        return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000

    print(f"{first} recordings, CPU seconds  median    most  peak MB")
    report("add one recording", lambda run: measure("curate", added[run], "--out", corpus))
    report("exclude a span", lambda run: correct(run, "--steps", "0-4", "--exclude"))
    report(
        "confirm a span's mode", lambda run: correct(run, "--steps", "5-20", "--mode", "gameplay")
    )
    report("list testers", lambda _run: measure("list", corpus, "testers"))
    report("DuckDB count", count)


with tempfile.TemporaryDirectory() as folder:
    main(Path(sys.argv[1]), Path(folder))
