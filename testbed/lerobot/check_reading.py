"""Compares `curate` with LeRobot's loader, on data sets from LeRobot's writer: PLAYTRACE_BIN FORMAT.

Each data set follows from its seed. Every picture has its number burnt in, and every row has a
`mouse_dx` of its own, by which it is found again in the corpus.
"""

import json
import random
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from numpy.typing import NDArray

SEEDS = {"lerobot-v2.1": range(30), "lerobot-v3": range(30, 60)}
BITS, WIDTH, HEIGHT = 10, 160, 64
NAMES = ["mouse_dx", "mouse_dy", "KeyW"]
TASKS = ["chop a tree", "open the chest", "count “up” in the café", "valid"]
CAMERAS = ["observation.images.wrist", "observation.images.top", "observation.images.a_depth"]
# The cameras' pictures of one row differ by this number.
CAMERA_OFFSET = 300

# A row's picture number, `mouse_dy`, whether `KeyW` is held, and task, by its `mouse_dx`.
Rows = dict[float, tuple[int, float, bool, str]]


@dataclass
class Traits:
    fps: float
    action_key: str
    names: object
    cameras: list[str]
    given_camera: str | None
    changes_task: bool
    filters_rows: bool
    has_small_files: bool
    deletes_episode: bool

    @staticmethod
    def draw(rng: random.Random, is_v3: bool) -> "Traits":
        cameras = CAMERAS[: rng.randint(1, 3)]
        return Traits(
            fps=rng.choice([10, 15, 20, 30, 30, 50]),
            action_key=rng.choice(["action", "action", "actions"]),
            names=rng.choice([NAMES, [NAMES], {"mouse": NAMES[:2], "keys": NAMES[2:]}]),
            cameras=cameras,
            given_camera=rng.choice([None, rng.choice(cameras)]),
            changes_task=rng.random() < 0.5,
            filters_rows=rng.random() < 0.4,
            has_small_files=is_v3 and rng.random() < 0.5,
            deletes_episode=is_v3 and rng.random() < 0.25,
        )

    def camera(self) -> str:
        return self.given_camera or min(name for name in self.cameras if "depth" not in name)


def picture(number: int) -> NDArray[np.uint8]:
    stripes = np.array([255 * (number >> bit & 1) for bit in range(BITS)], np.uint8)
    return np.broadcast_to(stripes.repeat(WIDTH // BITS)[:, None], (HEIGHT, WIDTH, 3)).copy()


def burnt_number(row: NDArray[Any]) -> int:
    """From one row of a picture's pixels, whose levels are from 0 to 1."""
    stripes = [row[(2 * bit + 1) * len(row) // (2 * BITS)] for bit in range(BITS)]
    return sum(int(level > 0.5) << bit for bit, level in enumerate(stripes))


def write(root: Path, traits: Traits, rng: random.Random, is_v3: bool) -> Path:
    """Returns the data set's folder."""
    video = {
        "dtype": "video",
        "shape": (HEIGHT, WIDTH, 3),
        "names": ["height", "width", "channels"],
    }
    features: dict[str, Any] = {camera: dict(video) for camera in traits.cameras}
    features[traits.action_key] = {"dtype": "float32", "shape": (3,), "names": traits.names}
    dataset = LeRobotDataset.create("local/made", traits.fps, features, root=root)
    if traits.has_small_files:
        dataset.meta.update_chunk_settings(
            chunks_size=2, data_files_size_in_mb=0.004, video_files_size_in_mb=0.008
        )
    number = 0
    for _ in range(rng.randint(2, 5)):
        task = rng.choice(TASKS)
        for _ in range(rng.randint(8, 40)):
            if traits.changes_task and rng.random() < 0.08:
                task = rng.choice(TASKS)
            action = np.array([number, rng.uniform(-9, 9), rng.randint(0, 1)], np.float32)
            frame: dict[str, Any] = {traits.action_key: action}
            for place, camera in enumerate(traits.cameras):
                frame[camera] = picture(number + CAMERA_OFFSET * place)
            if is_v3:
                dataset.add_frame({**frame, "task": task})
            else:
                dataset.add_frame(frame, task)
            number += 1
        dataset.save_episode()
    if is_v3:
        dataset.finalize()
    if traits.deletes_episode:
        from lerobot.datasets.dataset_tools import delete_episodes

        whole, root = LeRobotDataset("local/made", root), root.with_name("edited")
        delete_episodes(whole, [rng.randrange(whole.num_episodes)], root, "local/edited")
    if traits.filters_rows:
        filter_rows(root, rng)
    return root


def filter_rows(root: Path, rng: random.Random) -> None:
    """Drops a fifth of the rows and no frames, and mends the counts, as a filter of idle rows does."""
    lengths: Counter[int] = Counter()
    for path in sorted(root.glob("data/*/*.parquet")):
        table = pq.read_table(path)
        table = table.filter(pa.array([rng.random() > 0.2 for _ in range(len(table))]))
        indices = pa.array(range(lengths.total(), lengths.total() + len(table)), pa.int64())
        table = table.set_column(table.column_names.index("index"), "index", indices)
        lengths.update(table["episode_index"].to_pylist())
        pq.write_table(table, path)

    def mended(episode: dict[str, Any]) -> dict[str, Any]:
        index = episode["episode_index"]
        first = sum(lengths[before] for before in range(index))
        span = {"dataset_from_index": first, "dataset_to_index": first + lengths[index]}
        return (
            episode | {"length": lengths[index]} | (span if span.keys() <= episode.keys() else {})
        )

    for path in root.glob("meta/episodes/*/*.parquet"):
        table = pq.read_table(path)
        pq.write_table(
            pa.Table.from_pylist(list(map(mended, table.to_pylist())), table.schema), path
        )
    for path in root.glob("meta/episodes.jsonl"):
        episodes = map(json.loads, path.read_text().splitlines())
        path.write_text("".join(json.dumps(mended(episode)) + "\n" for episode in episodes))
    info = root / "meta/info.json"
    info.write_text(json.dumps(json.loads(info.read_text()) | {"total_frames": lengths.total()}))


def by_lerobot(root: Path, traits: Traits, is_v3: bool) -> Rows:
    # Release 0.3 refuses a gap between rows that is longer than its tolerance.
    has_gaps = traits.filters_rows and not is_v3
    dataset = LeRobotDataset("local/made", root, tolerance_s=10 if has_gaps else 1e-4)
    rows: Rows = {}
    for index in range(len(dataset)):
        item = dataset[index]
        dx, dy, key = item[traits.action_key].tolist()
        rows[dx] = (burnt_number(item[traits.camera()][0, 4].numpy()), dy, key > 0.5, item["task"])
    return rows


def by_playtrace(root: Path, traits: Traits, tools: Path) -> Rows:
    corpus = root.with_name("corpus")
    camera = ["--camera", traits.given_camera] if traits.given_camera else []
    curate = [str(tools / "playtrace"), "curate", str(root), "--out", str(corpus), *camera]
    done = subprocess.run(curate, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert traits.filters_rows or "warning" not in done.stderr, done.stderr
    steps = pq.read_table(corpus / "steps").to_pylist()
    rows: Rows = {}
    for episode in pq.read_table(corpus / "episodes").to_pylist():
        decode = ["ffmpeg", "-v", "error", "-i", str(corpus / episode["video"]), "-f", "rawvideo"]
        grey = np.frombuffer(subprocess.check_output([*decode, "-pix_fmt", "gray", "-"]), np.uint8)
        frames = grey.reshape(-1, episode["height"], episode["width"])[episode["video_start"] :]
        for step in (step for step in steps if step["episode_id"] == episode["episode_id"]):
            number = burnt_number(frames[step["step"], 4] / 255)
            rows[step["mouse_dx"]] = (
                number,
                step["mouse_dy"],
                "KeyW" in step["keys"],
                episode["task"],
            )
    assert len(rows) == len(steps)
    return rows


def main() -> None:
    tools, form = Path(sys.argv[1]), sys.argv[2]
    is_v3 = form == "lerobot-v3"
    seen: Counter[str] = Counter()
    for seed in SEEDS[form]:
        rng = random.Random(seed)
        traits = Traits.draw(rng, is_v3)
        with tempfile.TemporaryDirectory() as scratch:
            root = write(Path(scratch) / "made", traits, rng, is_v3)
            theirs, ours = by_lerobot(root, traits, is_v3), by_playtrace(root, traits, tools)
            seen["with several files"] += is_v3 and len(list(root.glob("data/*/*"))) > 1
        differing = {dx for dx in theirs.keys() | ours.keys() if theirs.get(dx) != ours.get(dx)}
        shown = [(dx, theirs.get(dx), ours.get(dx)) for dx in sorted(differing)[:3]]
        assert theirs and not differing, f"seed {seed}, {traits}: {shown}"
        seen["rows"] += len(theirs)
        seen["with several cameras"] += len(traits.cameras) > 1
        seen["with changing tasks"] += traits.changes_task
        seen["with filtered rows"] += traits.filters_rows
        seen["with a deleted episode"] += traits.deletes_episode
    print(f"{form}: every row of {len(SEEDS[form])} data sets agrees with LeRobot's: {dict(seen)}")


if __name__ == "__main__":
    main()
