"""Writes episodes as LeRobot v2.1, in the GameWAM authors' ViZDoom layout, for `curate`."""

import json
import math
import shutil
import subprocess
from pathlib import Path
from typing import Any

import pyarrow
import pyarrow.parquet
from PIL import Image

from . import Refusal
from .game import BUTTONS, FASTEST_TURN, HEIGHT, RATE, STATE, WIDTH, Action

SHRINKING = 4
STORED_WIDTH, STORED_HEIGHT = WIDTH // SHRINKING, HEIGHT // SHRINKING
CAMERA = "observation.images"
CHUNK = 1000
DATA_PATH = "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet"
VIDEO_PATH = "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4"
VECTORS = {
    "action": ("float32", [*BUTTONS, "TURN_LEFT_RIGHT_DELTA"]),
    "observation.state": ("float32", list(STATE)),
    "observation.state_dim_is_pad": ("bool", [f"{name}_is_pad" for name in STATE]),
}


class Episode:
    """Its video is encoded as it is played."""

    def __init__(self, video: Path, hides_slips: bool) -> None:
        self.hides_slips = hides_slips
        source = f"-f rawvideo -pix_fmt bgra -s {STORED_WIDTH}x{STORED_HEIGHT} -r {RATE} -i -"
        colour = "-vf scale=flags=area:out_color_matrix=bt709 -colorspace bt709 -pix_fmt yuv420p"
        output = f"{colour} -preset ultrafast -crf 10 -threads 1"
        command = ["ffmpeg", "-v", "error", *source.split(), *output.split(), f"file:{video}"]
        self.ffmpeg = subprocess.Popen(command, stdin=subprocess.PIPE)
        self.vectors: dict[str, list[list[float]]] = {name: [] for name in VECTORS}

    def add(self, bgra: bytes, state: list[float | None], action: Action) -> None:
        assert self.ffmpeg.stdin
        # A box filter, as in play. It treats all channels alike, so their order does not matter.
        picture = Image.frombuffer("RGBX", (WIDTH, HEIGHT), bgra, "raw", "RGBX", 0, 1)
        self.ffmpeg.stdin.write(picture.reduce(SHRINKING).tobytes())
        held = [float(name in action.buttons) for name in BUTTONS]
        values = [*held, action.turn / FASTEST_TURN]
        # The curator takes an action that is not a number for a step with no logged input.
        is_hidden = action.is_slip and self.hides_slips
        self.vectors["action"].append([math.nan] * len(values) if is_hidden else values)
        self.vectors["observation.state"].append([value or 0.0 for value in state])
        self.vectors["observation.state_dim_is_pad"].append([value is None for value in state])


class DataSet:
    """Whole after each episode, so a collection that is cut short keeps what it has."""

    def __init__(self, folder: Path, task: str, hides_slips: bool) -> None:
        if shutil.which("ffmpeg") is None:
            raise Refusal("the ffmpeg program was not found; install it, or run scripts/setup")
        if folder.exists() and (folder.is_file() or any(folder.iterdir())):
            raise Refusal(f"{folder} is not empty, and nothing was changed; give a new folder")
        self.folder, self.task, self.hides_slips = folder, task, hides_slips
        self.episodes = self.frames = 0

    def begin(self) -> Episode:
        return Episode(self.path(VIDEO_PATH), self.hides_slips)

    def finish(self, episode: Episode) -> None:
        episode.ffmpeg.communicate()
        if episode.ffmpeg.returncode != 0:
            raise Refusal(f"ffmpeg could not write {self.path(VIDEO_PATH)}; check the free space")
        length = len(episode.vectors["action"])
        columns = {
            name: pyarrow.array(episode.vectors[name], pyarrow.list_(pyarrow.type_for_alias(kind)))
            for name, (kind, _) in VECTORS.items()
        } | {
            "timestamp": pyarrow.array([row / RATE for row in range(length)], pyarrow.float32()),
            "frame_index": pyarrow.array(range(length)),
            "episode_index": pyarrow.array([self.episodes] * length),
            "index": pyarrow.array(range(self.frames, self.frames + length)),
            "task_index": pyarrow.array([0] * length),
        }
        pyarrow.parquet.write_table(pyarrow.table(columns), self.path(DATA_PATH))
        listing = {"episode_index": self.episodes, "tasks": [self.task], "length": length}
        self.episodes, self.frames = self.episodes + 1, self.frames + length
        for name, mode, content in [
            ("episodes.jsonl", "a", listing),
            ("tasks.jsonl", "w", {"task_index": 0, "task": self.task}),
            ("info.json", "w", self.info()),
        ]:
            with self.path(f"meta/{name}").open(mode, encoding="utf-8") as file:
                print(json.dumps(content), file=file)

    def path(self, template: str) -> Path:
        chunk, index = self.episodes // CHUNK, self.episodes
        name = template.format(episode_chunk=chunk, episode_index=index, video_key=CAMERA)
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        return self.folder / name

    def info(self) -> dict[str, Any]:
        counters = ["frame_index", "episode_index", "index", "task_index"]
        features = {
            CAMERA: {"dtype": "video", "shape": [3, STORED_HEIGHT, STORED_WIDTH]},
            "timestamp": {"dtype": "float32", "shape": [1]},
            **{name: {"dtype": "int64", "shape": [1]} for name in counters},
            **{
                name: {"dtype": kind, "shape": [len(names)], "names": names}
                for name, (kind, names) in VECTORS.items()
            },
        }
        return {
            "codebase_version": "v2.1",
            "robot_type": "vizdoom",
            "fps": RATE,
            "total_episodes": self.episodes,
            "total_frames": self.frames,
            "chunks_size": CHUNK,
            "data_path": DATA_PATH,
            "video_path": VIDEO_PATH,
            "features": features,
        }
