"""Loading a run's folder, as `playtrace train` writes it."""

import json
from dataclasses import dataclass
from itertools import pairwise
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .autoencoder import Autoencoder
from .files import load_file
from .loss import shift
from .model import BLOCK, Noisy, Wam

NEWEST_VERSION = 6
# A pointer's coordinate also comes as waves with so many periods across the picture.
POINTER_PERIODS = (1, 4)
# Modules and tensors cannot share a name in PyTorch, or nest under a name that they lack.
RENAMED = {
    "video.head.offset": "video_offset",
    "video.head.": "video_head.",
    "video.skips.": "video_skips.",
    "action.head.": "action_head.",
    "latent.": "latent_",
    "decoder.places": "decoder_places",
}


def renamed(name: str) -> str:
    """Return the name that a stored tensor has in the twin."""
    start = next((start for start in RENAMED if name.startswith(start)), "")
    return RENAMED.get(start, "") + name.removeprefix(start)


def pointer_features(cursor: Tensor) -> Tensor:
    """Map positions [..., 2], in fractions of the picture or NaN, to features of the state."""
    fraction = cursor.clamp(0, 1)
    angles = [2 * torch.pi * periods * fraction for periods in POINTER_PERIODS]
    waves = [wave(angle) for angle in angles for wave in (torch.sin, torch.cos)]
    features = torch.stack([torch.ones_like(fraction), 2 * fraction - 1, *waves], -1)
    return torch.where(cursor.isnan().unsqueeze(-1), 0, features).flatten(-2)


@dataclass
class Run:
    manifest: dict[str, Any]
    """All of run.json."""
    autoencoder: Autoencoder
    model: Wam
    tasks: dict[str, Tensor]
    """The vector of each task that the run was trained on."""

    @property
    def continuous(self) -> int:
        """The number of an action's axes: the mouse's and any of a pad. Its keys follow them."""
        return 2 + len(self.manifest["layout"].get("axes", []))

    @property
    def has_pointer(self) -> bool:
        """Whether the model takes the pointer's position, as the last features of its state."""
        return any(slot["coding"] == {"pointer": 0} for slot in self.manifest.get("state", []))

    def tokens(self, frames: Tensor) -> Tensor:
        """Map bytes [B, 1 + 4n, H, W, 3], of every second step, to [B, 1 + n, T, values]."""
        latents = self.autoencoder.encode(frames.flatten(0, 1)).unflatten(0, frames.shape[:2])
        stride = self.manifest["config"]["model"].get("frame_stride", 2) // 2
        kept = [0] * 4 + [frame + -frame % stride for frame in range(1, frames.shape[1])]
        latents = latents[:, kept].unflatten(1, (-1, 4)).flatten(2, 3)
        return F.pixel_unshuffle(latents, 2).flatten(3).transpose(2, 3)

    @torch.no_grad()
    def plan(
        self,
        frames: Tensor,
        task: Tensor | None = None,
        temperature: float = 1,
        cursor: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        """Sample the actions after the 1, 5 or 9 `frames` of a cycle, with no history or state.

        A model of a pointer game also takes the `cursor` of the cycle's 1, 9 or 17 steps so far.
        Return them normalised, [B, steps, dimensions], and whether each step is in a GUI.
        """
        model, latents = self.model, self.tokens(frames)
        count, plans = len(frames), [latents.shape[1] - 1]
        if task is None and "text" in model.context:
            task = latents.new_zeros(count, model.context["text"].state_dict()["weight"].shape[1])
        state = None
        if "state" in model.context:
            features = model.context["state"].state_dict()["weight"].shape[1]
            state = latents.new_zeros(count, BLOCK * plans[0] + 1, features)
            if cursor is not None and self.has_pointer:
                pointer = pointer_features(cursor)
                state[..., -pointer.shape[-1] :] = pointer

        def noise(*shape: int) -> Tensor:
            return temperature * torch.randn(count, model.blocks, *shape, device=frames.device)

        actions, future = noise(BLOCK, model.action.input.in_features), noise(*latents.shape[2:])
        for sigma_now, sigma_next in pairwise(
            shift(torch.linspace(1, 0, 11, device=frames.device))
        ):
            sigma = sigma_now.expand(1, 1)
            video = Noisy(future, sigma, plans) if model.is_joint else None
            output = model(
                latents, Noisy(actions, sigma, plans), video, frames[:, ::4], task, state
            )
            is_gui = output.gui_logit > 0
            actions += (sigma_next - sigma_now) * torch.where(is_gui, output.gui, output.gameplay)
            if output.video is not None:
                future += (sigma_next - sigma_now) * output.video
        return actions.flatten(1, 2), is_gui.flatten(1)


def open_run(folder: str | PathLike[str], device: str = "cpu") -> Run:
    """Load a run. Like `eval` and `play`, this takes the averaged weights if the run has them."""
    path = Path(folder)
    manifest = json.loads((path / "run.json").read_bytes())
    if manifest["version"] > NEWEST_VERSION:
        raise ValueError(f"{path} is of version {manifest['version']}; use a newer playtrace_twin")
    stored = load_file(path / "model.safetensors")
    for name in [name for name in stored if name.startswith("average.")]:
        stored[name.removeprefix("average.")] = stored.pop(name)
    stored = {
        name: tensor for name, tensor in stored.items() if not name.startswith(("adam.", "state."))
    }
    actions, text, state = (
        stored[name].shape[1] if name in stored else 0
        for name in ("action.input.weight", "context.text.weight", "context.state.weight")
    )
    config = manifest["config"]
    model = Wam(config, actions, text, state)
    autoencoder = Autoencoder(config)
    fill(model, stored, device)
    fill(autoencoder, load_file(path / "autoencoder.safetensors"), device)
    tasks = {}
    if text:
        [vectors] = load_file(path / "tasks.safetensors", device).values()
        tasks = dict(zip(manifest["text"]["tasks"], vectors, strict=True))
    return Run(manifest, autoencoder, model, tasks)


def fill(module: nn.Module, stored: dict[str, Tensor], device: str) -> None:
    module.load_state_dict({renamed(name): tensor for name, tensor in stored.items()})
    module.to(device)
