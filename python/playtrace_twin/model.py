"""GameWAM's forward pass over a window, with every token in one softmax under the block mask."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .autoencoder import picture_shape
from .history import HistoryEncoder
from .layers import (
    CONDITIONING_WIDTH,
    Dit,
    Hidden,
    Layer,
    Mlp,
    attend,
    layer_norm,
    modulate,
    sinusoids,
    weights,
)

PLANS = 3
BLOCK = 8
HISTORY, CLEAN_LATENT, NOISY_VIDEO, NOISY_ACTION = range(4)


@dataclass
class Noisy:
    """The blocks of some plans side by side, [B, blocks, T, values], at the levels [B, blocks]."""

    values: Tensor
    sigma: Tensor
    plans: Sequence[int] = (0, 1, 2)


@dataclass
class Output:
    """The velocities, shaped like the noisy inputs. A step whose logit is above 0 is in a GUI."""

    video: Tensor | None
    gameplay: Tensor
    gui: Tensor
    gui_logit: Tensor


def rope_angles(positions: Tensor, pairs: int) -> Tensor:
    return positions[..., None] * 10_000 ** -(torch.arange(pairs) / pairs)


def newest_frame(latents: Tensor) -> Tensor:
    return latents.chunk(4, -1)[-1].repeat(1, 1, 1, 4)


class Wam(nn.Module):
    video_angles: Tensor
    action_angles: Tensor

    def __init__(self, config: dict[str, Any], actions: int, text: int, state: int) -> None:
        """`config` is as in run.json. The others are numbers of dimensions, and 0 for none."""
        super().__init__()
        model = config["model"]
        rows, columns = (side // 16 for side in picture_shape(config))
        values, width = 16 * config["autoencoder"]["channels"], model["video"]["width"]
        self.heads, size = model["heads"], model["head_size"]
        self.blocks = model.get("plan", 16) // BLOCK
        self.is_joint = model.get("mask") == "joint"

        def dit(name: str, group_tokens: int, values: int) -> Dit:
            sizes = model[name]["width"], model[name]["feed_forward"], self.heads, size
            return Dit(
                [Layer(*sizes, text + state > 0) for _ in range(model["layers"])],
                group_tokens,
                values,
            )

        self.video = dit("video", rows * columns, 2 * values)
        self.action = dit("action", BLOCK, actions)
        self.video_head, self.video_skips = nn.Linear(width, values), nn.Linear(width, 2)
        self.video_offset = weights(2, width)
        action_width = model["action"]["width"]
        modes = ["gameplay", "gui"] if model.get("per_mode_heads", True) else ["gameplay"]
        self.action_head = nn.ModuleDict({mode: nn.Linear(action_width, actions) for mode in modes})
        hidden = max(action_width // 4, 4)
        self.router = nn.ModuleDict(
            {"hidden": nn.Linear(action_width, hidden), "logit": nn.Linear(hidden, 1)}
        )
        input_sizes = {"text": text, "state": state}
        self.context = nn.ModuleDict(
            {name: nn.Linear(n, CONDITIONING_WIDTH) for name, n in input_sizes.items() if n}
        )
        self.stem = nn.ModuleList()
        if stem := model.get("stem", 0):
            self.stem.append(nn.Conv2d(3, stem, 4, 2, 1))
            self.stem.append(nn.Conv2d(stem, 2 * stem, 4, 2, 1))
            self.stem.append(nn.Conv2d(2 * stem, width, 4, 4))
        self.glance = nn.ModuleDict()
        if glance := model.get("glance", 0):
            self.glance["picture"] = nn.Linear(rows * columns * width, glance)
            self.glance["output"] = Mlp(glance, glance, action_width)
            if state:
                self.glance["state"] = nn.Linear(state, glance)
        self.weighs_pure_noise = config.get("loss", {}).get("pure_noise", 0) > 0
        has_history = config.get("history", {}).get("memory", "none") != "none"
        self.history = HistoryEncoder((rows, columns), values, width) if has_history else None

        pairs, spatial = size // 2, size // 6
        time, row, column = torch.cartesian_prod(*(torch.arange(n) for n in (5, rows, columns))).T
        angles = (
            rope_angles(time, pairs - 2 * spatial),
            rope_angles(row, spatial),
            rope_angles(column, spatial),
        )
        self.register_buffer("video_angles", torch.cat(angles, -1).unflatten(0, (5, -1)), False)
        self.register_buffer(
            "action_angles", rope_angles(torch.arange(32).view(4, BLOCK), pairs), False
        )

    def plan_targets(self, blocks: Tensor, plans: Sequence[int], dimension: int = 1) -> Tensor:
        """Take the blocks of each plan from a window's four, side by side."""
        return torch.cat([blocks.narrow(dimension, plan, self.blocks) for plan in plans], dimension)

    def glances(self, stem_tokens: Tensor, state: Tensor | None, plans: Sequence[int]) -> Tensor:
        """Return what the newest frame and state add to each block's actions, [B, blocks, 1, W]."""
        x = layer_norm(self.glance["picture"](stem_tokens.relu().flatten(2)))
        if state is not None:
            x = x + self.glance["state"](state[:, ::BLOCK])
        each: Tensor = self.glance["output"](F.gelu(x))[:, :, None]
        return torch.stack([each[:, plan] for plan in plans for _ in range(self.blocks)], 1)

    def forward(
        self,
        latents: Tensor,
        action: Noisy,
        video: Noisy | None = None,
        newest: Tensor | None = None,
        task: Tensor | None = None,
        state: Tensor | None = None,
        recall: tuple[Tensor, Tensor] | None = None,
    ) -> Output:
        """`latents` are a window's first three, or fewer. Plan p sees only those up to p."""
        parts = []
        if task is not None:
            task = self.context["text"](task)[:, None]
            parts.append(task)
        if state is not None:
            steps = torch.arange(state.shape[1], device=state.device)
            parts.append(
                layer_norm(self.context["state"](state) + sinusoids(steps, CONDITIONING_WIDTH))
            )
        conditioning = torch.cat(parts, 1) if parts else None

        def token_plans(plans: Sequence[int], x: Tensor) -> Tensor:
            each = x.shape[1] * x.shape[2] // len(plans)
            return torch.cat([torch.full((each,), plan, device=x.device) for plan in plans])

        def embed_noisy(
            dit: Dit, noisy: Noisy, values: Tensor, angles: Tensor, added: Tensor | None = None
        ) -> Hidden:
            mask = None
            if conditioning is not None and state is not None:
                step = torch.arange(conditioning.shape[1], device=state.device) - int(
                    task is not None
                )
                mask = step <= BLOCK * token_plans(noisy.plans, values)[:, None]
            angles = self.plan_targets(angles, noisy.plans, 0).flatten(0, 1)
            tokens = dit.embed(values) if added is None else dit.embed(values) + added
            return dit.prepare(tokens, noisy.sigma, angles, conditioning, mask)

        anchors = newest_frame(latents)
        clean = latents.new_zeros(1, 1)
        x = self.video.embed(torch.cat([latents, anchors], -1))
        glances = None
        if newest is not None and self.stem:
            stem_tokens = self.stem_features(newest)
            x = x + stem_tokens
            glances = self.glances(stem_tokens, state, action.plans) if self.glance else None
        groups: dict[int, tuple[Hidden, Sequence[int]]] = {}
        if recall is not None:
            groups[HISTORY] = self.video.prepare(recall[0][:, None], clean, None, task), [-1]
        angles = self.video_angles[: x.shape[1]].flatten(0, 1)
        groups[CLEAN_LATENT] = self.video.prepare(x, clean, angles, task), range(x.shape[1])
        groups[NOISY_ACTION] = (
            embed_noisy(self.action, action, action.values, self.action_angles, glances),
            action.plans,
        )
        if video is not None:
            anchors = torch.stack(
                [anchors[:, plan] for plan in video.plans for _ in range(self.blocks)], 1
            )
            values = torch.cat([video.values, anchors], -1)
            groups[NOISY_VIDEO] = (
                embed_noisy(self.video, video, values, self.video_angles[1:]),
                video.plans,
            )

        plans = [token_plans(plans, tokens.x) for tokens, plans in groups.values()]
        roles = torch.cat(
            [torch.full_like(each, role) for role, each in zip(groups, plans, strict=True)]
        )
        mask = self.block_mask(roles, torch.cat(plans), None if recall is None else recall[1])
        self.transform({role: tokens for role, (tokens, _) in groups.items()}, mask)

        x, velocity = groups[NOISY_ACTION][0].x, None
        if video is not None:
            tokens = groups[NOISY_VIDEO][0]
            features = modulate(tokens.x, *(tokens.time + self.video_offset).chunk(2, 2))
            keep_noise, keep_anchor = (1 + self.video_skips(features).float()).chunk(2, -1)
            velocity = self.video_head(features) + video.values * keep_noise - anchors * keep_anchor
        heads = [head(x).float() for head in self.action_head.values()]
        logit = self.router["logit"](layer_norm(F.gelu(self.router["hidden"](x))))
        return Output(velocity, heads[0], heads[-1], logit.float())

    def block_mask(self, roles: Tensor, plans: Tensor, filled: Tensor | None) -> Tensor:
        """Return the mask to add to the scores. Even empty history sees itself, or kernels fail."""
        is_clean = roles <= CLEAN_LATENT
        is_own = (plans[:, None] == plans) & ~is_clean[:, None]
        if not self.is_joint:
            is_own &= roles[:, None] == roles
        sees = torch.where(is_clean, plans <= plans[:, None], is_own)
        if filled is not None:
            sees = (
                sees & F.pad(filled, (0, len(roles) - filled.shape[1]), value=True)[:, None, None]
            )
            sees = sees | torch.eye(len(roles), dtype=torch.bool, device=roles.device)
        return torch.where(sees, 0.0, -1e9)

    def transform(self, groups: dict[int, Hidden], mask: Tensor) -> None:
        for video, action in zip(self.video.layers, self.action.layers, strict=True):
            assert isinstance(video, Layer) and isinstance(action, Layer)
            pairs = [
                (action if role == NOISY_ACTION else video, hidden)
                for role, hidden in groups.items()
            ]
            projected = [layer.pre_attention(tokens) for layer, tokens in pairs]
            query, key, value = (torch.cat(parts, 1) for parts in zip(*projected, strict=True))
            lengths = [query.shape[1] for query, _, _ in projected]
            attended = torch.split(attend(self.heads, query, key, value, mask), lengths, 1)
            for role, (layer, tokens), part in zip(groups, pairs, attended, strict=True):
                if role > CLEAN_LATENT or video is not self.video.layers[-1]:
                    tokens.x = layer.post_attention(tokens, part)

    def stem_features(self, frames: Tensor) -> Tensor:
        """Map bytes [B, PLANS, H, W, 3] to [B, PLANS, T, W]."""
        x = frames.flatten(0, 1).permute(0, 3, 1, 2).float()
        x = x - x.mean((2, 3), keepdim=True)
        x = x / (x.square().mean((1, 2, 3), keepdim=True).sqrt() + 0.05 * 127.5)
        x = self.stem[2](self.stem[1](self.stem[0](x).relu_()).relu_())
        return x.flatten(2).transpose(1, 2).reshape(*frames.shape[:2], -1, x.shape[1])
