"""Has the installed LeRobot load an export of numbered recordings: PLAYTRACE_BIN FORMAT."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import pyarrow.parquet
import torch
from lerobot.datasets.lerobot_dataset import LeRobotDataset

CAMERA = "observation.images.screen"
EPISODES = 50
BITS = 10
FIRST_FRAME_NS, FRAME_NS = 10**12, 50 * 10**6
TASK = "count “up” in the café"


def burnt_number(picture: torch.Tensor) -> int:
    width = picture.shape[-1]
    stripes = [picture[0, 4, (2 * bit + 1) * width // (2 * BITS)] for bit in range(BITS)]
    return sum(int(level > 0.5) << bit for bit, level in enumerate(stripes))


def make_corpus(tools: Path, folder: Path) -> list[list[dict[str, Any]]]:
    """Exclusions cut it into episodes, few of which start on a key frame. Returns their steps."""

    def run(*command: object) -> None:
        subprocess.run(list(map(str, command)), cwd=folder, check=True, capture_output=True)

    run(tools / "playtrace-bench", "studio-recordings", "made")
    # A rate whose steps are no round fraction of a second.
    curate = ["curate", "made/numbered", "--out", "corpus", "--rate", 30, "--task", TASK]
    run(tools / "playtrace", *curate)
    for number in range(EPISODES - 2):
        episode, step = f"numbered-000{number % 2}", 9 * (number // 2) + 5
        exclusion = ["--episode", episode, "--steps", step, "--exclude"]
        run(tools / "playtrace", "correct", "corpus", *exclusion)
    episodes: list[list[dict[str, Any]]] = [[]]
    for row in pyarrow.parquet.read_table(folder / "corpus/steps").to_pylist():
        if episodes[-1] and (row["step"] == 0 or "excluded" in row["flags"]):
            episodes.append([])
        if "excluded" not in row["flags"]:
            episodes[-1].append(row)
    return episodes


def check(root: Path, backend: str, episodes: list[list[dict[str, Any]]]) -> None:
    dataset = LeRobotDataset("local/numbered", root, video_backend=backend)
    assert dataset.num_episodes == len(episodes) == EPISODES
    names, first = dataset.features["action"]["names"], 0
    for number, steps in enumerate(episodes):
        for place in (0, len(steps) - 1):
            item, step = dataset[first + place], steps[place]
            action = dict(zip(names, item["action"].tolist(), strict=True))
            assert (item["episode_index"], item["frame_index"]) == (number, place)
            assert burnt_number(item[CAMERA]) == (step["frame_t_ns"] - FIRST_FRAME_NS) // FRAME_NS
            assert action["mouse_dx"] == step["mouse_dx"]
            assert action["KeyW"] == ("KeyW" in step["keys"])
            assert action["axis_left_x"] == step["pad_axes"][0]
            assert item["task"] == TASK
        first += len(steps)
    assert len(dataset) == first
    turns = torch.tensor([step["mouse_dx"] for steps in episodes for step in steps])
    stats = dataset.meta.stats
    assert abs(stats["action"]["mean"][0] - turns.mean()) < 1e-2
    assert abs(stats["action"]["std"][0] - turns.std(correction=0)) < 1e-2
    assert stats[CAMERA]["mean"].shape == (3, 1, 1)

    ahead = {name: [0, 1 / 30] for name in (CAMERA, "action")}
    windows = LeRobotDataset("local/numbered", root, delta_timestamps=ahead, video_backend=backend)
    batch = next(iter(torch.utils.data.DataLoader(windows, 4)))
    assert batch[CAMERA].shape == (4, 2, 3, 224, 224)


def main() -> None:
    tools, form = Path(sys.argv[1]), sys.argv[2]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        episodes = make_corpus(tools, folder)
        export = [str(tools / "playtrace"), "export", "corpus", "--format", form, "--json"]
        report = json.loads(subprocess.check_output([*export, "--out", "raw"], cwd=folder))
        for backend in ("torchcodec", "pyav"):
            check(folder / "raw", backend, episodes)
            print(f"{form} with {backend}: both ends of {report['episodes']} episodes are right")


if __name__ == "__main__":
    main()
