"""LeRobot's loader on playtrace's footage. loading.rs drives it, a line of JSON at a time."""

import json
import sys
import time
from pathlib import Path

import av
import numpy as np
import torch
from lerobot.datasets.lerobot_dataset import LeRobotDataset

PICTURE = "observation.images.screen"
NAME = "local/footage"


def convert(videos: list[str], root: Path, rate: int, shape: tuple[int, ...]) -> None:
    """An episode for each video, encoded with LeRobot's defaults."""
    features = {
        PICTURE: {"dtype": "video", "shape": shape, "names": ["height", "width", "channels"]},
        "action": {"dtype": "float32", "shape": (2,), "names": None},
    }
    dataset = LeRobotDataset.create(NAME, rate, features, root)
    for video in videos:
        with av.open(video) as container:
            for frame in container.decode(video=0):
                rgb = frame.to_ndarray(format="rgb24")
                dataset.add_frame({PICTURE: rgb, "action": np.zeros(2, np.float32), "task": "play"})
        dataset.save_episode()
    dataset.finalize()


def main() -> None:
    torch.set_num_threads(1)
    footage = json.loads(input())
    root, rate = Path(footage["root"]), footage["rate"]
    convert(footage["videos"], root, rate, tuple(footage["shape"]))
    for line in sys.stdin:
        asked = json.loads(line)
        times = {PICTURE: [step / rate for step in asked["steps"]]}
        dataset = LeRobotDataset(
            NAME, root, delta_timestamps=times, video_backend=asked["backend"], return_uint8=True
        )
        # The first opens the video, which LeRobot then keeps open.
        dataset[0]
        loader = torch.utils.data.DataLoader(dataset, asked["batch"], sampler=asked["starts"])
        began = time.process_time()
        frames = sum(batch[PICTURE].shape[:2].numel() for batch in loader)
        print(f"frames a second: {frames / (time.process_time() - began)}", flush=True)


if __name__ == "__main__":
    main()
