"""Scores `label` on video that has been scaled and encoded again, as a video site would do it.

Each recording of CORPUS, which the run must not have trained on, becomes a plain video. The videos are
curated and labelled, and their inferred input is compared with the log. Curate CORPUS with `--size` at
the footage's own size. This needs pyarrow, NumPy, and `playtrace` and `ffmpeg` on the PATH.
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy
import pyarrow.parquet

Row = dict[str, Any]

MOVEMENT_KEYS = ("KeyW", "KeyA", "KeyS", "KeyD")
# A site's small renditions have at most this frame rate, and about so many bits for each pixel.
MAX_FPS = 30
BITS_PER_PIXEL = 0.08


def run(*command: object) -> str:
    return subprocess.run(
        [str(word) for word in command], check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def entries(corpus: Path) -> list[Row]:
    manifest = json.loads((corpus / "corpus.json").read_text(encoding="utf-8"))
    return list(manifest["recordings"])


def steps(corpus: Path, entry: Row) -> list[Row]:
    return list(pyarrow.parquet.read_table(corpus / entry["steps"]["path"]).to_pylist())


def upload(corpus: Path, entry: Row, height: int, video: Path) -> None:
    episode = pyarrow.parquet.read_table(corpus / entry["episodes"]["path"]).to_pylist()[0]
    width = 2 * round(height * episode["width"] / episode["height"] / 2)
    fps = min(entry["rate"], MAX_FPS)
    bits = round(BITS_PER_PIXEL * width * height * fps)
    # Rounding up gives each new frame the last picture at or before its time, as a capture does.
    filters = f"fps={fps}:round=up,scale={width}:{height}"
    encoding = f"-vf {filters} -c:v libx264 -preset veryfast -b:v {bits}".split()
    run("ffmpeg", "-v", "error", "-i", corpus / entry["video"]["path"], *encoding, video)


def paired_steps(corpus: Path, labelled: Path) -> list[tuple[Row, Row]]:
    """Pairs each logged step of gameplay with its video's step, whether or not that was labelled."""
    logged = {entry["id"]: steps(corpus, entry) for entry in entries(corpus)}
    pairs = []
    for entry in entries(labelled):
        log = logged[Path(entry["source"]).stem]
        for step in steps(labelled, entry):
            frame = round(step["t_ns"] * entry["rate"] / 1e9)
            if frame < len(log) and log[frame]["mode"] == "gameplay":
                pairs.append((log[frame], step))
    return pairs


def print_scores(pairs: list[tuple[Row, Row]]) -> None:
    filled = sum("inferred_input" in step["flags"] for _, step in pairs)
    print(f"{len(pairs)} steps of gameplay, of which {filled} were labelled")
    for axis in ("mouse_dx", "mouse_dy"):
        logged, inferred = numpy.array([[step[axis] for step in pair] for pair in pairs]).T
        if logged.any():
            scale = abs(inferred).sum() / abs(logged).sum()
            print(f"{axis}: r {numpy.corrcoef(logged, inferred)[0, 1]:.3f}, scale {scale:.2f}")
    held = [[{*step["keys"], *step["buttons"]} for step in pair] for pair in pairs]
    f1s = {}
    for key in sorted({key for logged_keys, _ in held for key in logged_keys}):
        logged, inferred = numpy.array([[key in keys for keys in pair] for pair in held]).T
        f1s[key] = 2 * (logged & inferred).sum() / (logged.sum() + inferred.sum())
    print("F1:", ", ".join(f"{key} {f1:.3f}" for key, f1 in f1s.items()))
    if movement := [f1s[key] for key in MOVEMENT_KEYS if key in f1s]:
        print(f"macro F1 of the movement keys: {numpy.mean(movement):.3f}")

    confidences = numpy.array([step["input_confidence"] or 0.0 for _, step in pairs])
    is_right = numpy.array([logged_keys == inferred_keys for logged_keys, inferred_keys in held])
    for low in (0.0, 0.25, 0.5, 0.75):
        chosen = (low < confidences) & (confidences <= low + 0.25)
        if chosen.any():
            right = f"every key is right in {is_right[chosen].mean():.0%}"
            print(f"confidence {low}-{low + 0.25}: {chosen.sum()} steps, and {right}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("run", type=Path, help="a run of --model idm")
    parser.add_argument("--height", type=int, default=240, help="of the site's video")
    args = parser.parse_args()
    rate = entries(args.corpus)[0]["rate"]
    with tempfile.TemporaryDirectory() as scratch:
        videos, labelled = Path(scratch, "videos"), Path(scratch, "corpus")
        videos.mkdir()
        for entry in entries(args.corpus):
            upload(args.corpus, entry, args.height, videos / f"{entry['id']}.mp4")
        run("playtrace", "curate", videos, "--out", labelled, "--rate", rate)
        print(run("playtrace", "label", labelled, "--with", args.run), end="")
        print_scores(paired_steps(args.corpus, labelled))


if __name__ == "__main__":
    main()
