"""Flow matching: x = (1 - sigma) data + sigma noise, whose velocity is noise - data."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from .model import PLANS, Noisy, Output, Wam

PURE_NOISE_WEIGHT = 2


@dataclass
class Batch:
    tokens: Tensor
    """[B, 5, T, values]: a window's latents."""
    actions: Tensor
    """[B, 4, 8, dimensions], normalised."""
    modes: Tensor
    """[B, 4, 8, 1]: 0 for gameplay, 1 for GUI and -1 for unknown."""
    newest: Tensor | None = None
    """Bytes [B, 3, H, W, 3]: the frame at which each plan begins, for a stem."""
    task: Tensor | None = None
    state: Tensor | None = None
    segments: Tensor | None = None
    """[B, S, 4, T, values]: the cycles before each window, oldest first."""
    cycles: Tensor | None = None
    """[B]: how many of those are real."""


@dataclass
class Chance:
    """All that is random in a training pass. A `uniform` is in [0, 1), and has one per block."""

    action_uniform: Tensor
    action_noise: Tensor
    video_uniform: Tensor
    video_noise: Tensor
    video_plans: Sequence[int]
    keeps: Tensor
    """[B, 2]: 1 where a window keeps its task, and its state."""
    kept_cycles: Tensor | None = None
    """[B]: the cycles of history that each window keeps, or None if no window loses any."""


def shift(uniform: Tensor) -> Tensor:
    return 5 * uniform / (1 + 4 * uniform)


def add_noise(
    data: Tensor, uniform: Tensor, noise: Tensor, plans: Sequence[int]
) -> tuple[Noisy, Tensor]:
    sigma, velocity = shift(uniform), noise - data
    return Noisy(data + sigma[..., None, None] * velocity, sigma, plans), velocity


def loss_weight(sigma: Tensor) -> Tensor:
    return (((-2 * (sigma - 0.5) ** 2).exp() - math.exp(-0.5)) / 0.1895)[..., None, None]


def losses(
    model: Wam, batch: Batch, chance: Chance, continuous: int, video_weight: float = 1
) -> tuple[dict[str, Tensor], Output]:
    """Return the losses, named as in metrics.jsonl, and the model's output.

    The first `continuous` dimensions of an action are axes, and the others are keys.
    """
    video_loss = history_loss = batch.tokens.new_zeros(())
    history = None
    if model.history is not None and batch.segments is not None:
        segments = model.history.pooled(batch.segments)
        history = model.history(segments, batch.cycles)
        history_loss = model.history.loss(history[0], history[1], batch.tokens[:, 0])
        if chance.kept_cycles is not None:
            history = model.history(segments, chance.kept_cycles)
    plans = range(PLANS)
    actions, modes = (
        model.plan_targets(batch.actions, plans),
        model.plan_targets(batch.modes, plans),
    )
    action, action_velocity = add_noise(actions, chance.action_uniform, chance.action_noise, plans)
    video = None
    if chance.video_plans:
        future = model.plan_targets(batch.tokens[:, 1:], chance.video_plans)
        video, velocity = add_noise(
            future, chance.video_uniform, chance.video_noise, chance.video_plans
        )
    task = None if batch.task is None else batch.task * chance.keeps[:, :1]
    state = None if batch.state is None else batch.state * chance.keeps[:, 1:, None]
    output = model(batch.tokens[:, :PLANS], action, video, batch.newest, task, state, history)

    def mean_where_known(errors: Tensor) -> Tensor:
        known = modes >= 0
        return (errors * known).sum() / (known.sum().clamp(min=1) * max(errors.shape[-1], 1))

    routed = torch.where(modes > 0, output.gui, output.gameplay)
    weights = loss_weight(action.sigma)
    if model.weighs_pure_noise:
        weights = weights + PURE_NOISE_WEIGHT * (action.sigma >= 1)[..., None, None]
    errors = (routed - action_velocity).square() * weights
    motion, keys = (
        mean_where_known(errors[..., :continuous]),
        mean_where_known(errors[..., continuous:]),
    )
    mode = mean_where_known(
        F.binary_cross_entropy_with_logits(output.gui_logit, modes.clamp(min=0), reduction="none")
    )
    if video is not None:
        video_loss = ((output.video - velocity).square() * loss_weight(video.sigma)).mean()
    return {
        "loss": video_weight * video_loss + motion + keys + 0.05 * mode + 0.5 * history_loss,
        "loss_video": video_loss,
        "loss_motion": motion,
        "loss_keys": keys,
        "loss_mode": mode,
        "loss_history": history_loss,
    }, output
