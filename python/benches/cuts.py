"""Scores the curator's detection of hard cuts, on videos that are spliced from gameplay.

Random pieces of moving gameplay are joined, each from another recording than the piece before it, and
from each CORPUS in turn. A cut is right only at its exact step. Each recording's first episode is also
curated whole, with its menus, and any cut found there is false. This needs pyarrow, NumPy, and
`playtrace` and `ffmpeg` on the PATH.
"""

import argparse
import json
import random
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy
import numpy.typing
import pyarrow.parquet

RATE = 20
PIECE_SECONDS = 4
WIDTH, HEIGHT = 224, 126
FRAME_BYTES = WIDTH * HEIGHT * 3 // 2
RAW = f"-f rawvideo -pix_fmt yuv420p -s {WIDTH}x{HEIGHT} -r {RATE}".split()
# A piece moves if most of its steps change by so many levels on average.
MIN_MOVING_CHANGE = 1.0


@dataclass
class Footage:
    """An episode's frames at `RATE`, and the frames at which a piece of moving gameplay can start."""

    frames: numpy.typing.NDArray[numpy.uint8]
    starts: list[int]


def run(*command: object, stdin: bytes = b"") -> bytes:
    words = [str(word) for word in command]
    return subprocess.run(words, check=True, input=stdin, stdout=subprocess.PIPE).stdout


def column(corpus: Path, table: str, name: str) -> dict[str, list[Any]]:
    """Returns a column's values for each recording, by the path of the recording's video."""
    manifest = json.loads((corpus / "corpus.json").read_text(encoding="utf-8"))
    paths = {entry["video"]["path"]: entry[table]["path"] for entry in manifest["recordings"]}
    read = pyarrow.parquet.read_table
    return {video: read(corpus / path)[name].to_pylist() for video, path in paths.items()}


def footage(corpus: Path) -> list[Footage]:
    found = []
    rates = column(corpus, "episodes", "rate")
    lengths = column(corpus, "episodes", "steps")
    for video, modes in column(corpus, "steps", "mode").items():
        filters = f"trim=end_frame={lengths[video][0]},fps={RATE},scale={WIDTH}:{HEIGHT}"
        raw = run("ffmpeg", "-v", "error", "-i", corpus / video, "-vf", filters, *RAW, "-")
        frames = numpy.frombuffer(raw, numpy.uint8).reshape(-1, FRAME_BYTES)
        luma = frames[:, : WIDTH * HEIGHT : 5].astype(numpy.int16)
        is_moving = abs(numpy.diff(luma, axis=0)).mean(axis=1) >= MIN_MOVING_CHANGE
        steps = numpy.arange(len(frames)) * rates[video][0] // RATE
        is_gameplay = (numpy.array(modes) == "gameplay").take(steps, mode="clip")
        length = PIECE_SECONDS * RATE
        starts = [
            start
            for start in range(len(frames) - length)
            if is_gameplay[start : start + length].all()
            and is_moving[start : start + length].mean() > 0.5
        ]
        found.append(Footage(frames, starts))
    return found


def cuts_found(videos: list[bytes]) -> list[int]:
    """Encodes and curates raw videos, and returns the step in its video that follows each cut."""
    with tempfile.TemporaryDirectory() as scratch:
        inputs, corpus = Path(scratch, "videos"), Path(scratch, "corpus")
        inputs.mkdir()
        for index, raw in enumerate(videos):
            encoding = ["-preset", "veryfast", "-crf", 26, inputs / f"{index}.mp4"]
            run("ffmpeg", "-v", "error", *RAW, "-i", "-", *encoding, stdin=raw)
        run("playtrace", "curate", inputs, "--out", corpus, "--rate", RATE, "--size", "112x112")
        numbers = column(corpus, "steps", "step").values()
        return [row for own in numbers for row, step in enumerate(own) if step == 0 and row > 0]


def splice(corpora: list[list[Footage]], pieces: int, seed: int) -> bytes:
    draw = random.Random(seed)
    chosen = []
    last = None
    for index in range(pieces):
        choices = [own for own in corpora[index % len(corpora)] if own.starts and own is not last]
        if not choices:
            raise SystemExit("error: too few recordings have moving gameplay; name more corpora")
        last = draw.choice(choices)
        chosen.append(last.frames[draw.choice(last.starts) :][: PIECE_SECONDS * RATE].tobytes())
    return b"".join(chosen)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, nargs="+")
    parser.add_argument("--cuts", type=int, default=60)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--spliced-only", action="store_true")
    args = parser.parse_args()
    corpora = [footage(corpus) for corpus in args.corpus]

    found = cuts_found([splice(corpora, args.cuts + 1, args.seed)])
    right = sum(step % (PIECE_SECONDS * RATE) == 0 for step in found)
    print(f"spliced: {args.cuts} cuts, {len(found)} found, {right} right")
    print(f"precision {right / max(len(found), 1):.2f}, recall {right / args.cuts:.2f}")
    if not args.spliced_only:
        for path, episodes in zip(args.corpus, corpora, strict=True):
            false = len(cuts_found([own.frames.tobytes() for own in episodes]))
            minutes = sum(len(own.frames) for own in episodes) / RATE / 60
            print(
                f"{path}: {false} false cuts in {minutes:.1f} min, {false / minutes:.2f} a minute"
            )


if __name__ == "__main__":
    main()
