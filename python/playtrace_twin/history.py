"""Hierarchical history: the newest two cycles are seen whole, and a gated memory holds the rest."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .layers import Mlp, attend, layer_norm, weights

RECENT = 2
SLOTS = 8
SEGMENT_TOKENS = 16
WRITE_BINS = (0, 1, 2, 4, 8, 16)


class HistoryEncoder(nn.Module):
    gate_prior: Tensor
    bins: Tensor
    ages: Tensor

    def __init__(self, grid: tuple[int, int], values: int, width: int) -> None:
        super().__init__()
        self.grid = grid
        self.heads = max(count for count in range(1, 9) if width % count == 0)
        self.latents, self.cells = weights(4, 1, width), weights(4, width)
        self.recent, self.evicted = weights(width), weights(width)
        self.slots, self.writes = weights(SLOTS, width), weights(7, 1, width)
        self.pool = nn.Linear(math.prod((side + 1) // 2 for side in grid) * values, width)
        self.age, self.foresight = Mlp(3, width, width), Mlp(width, width, width)
        self.query, self.key_value = nn.Linear(width, width), nn.Linear(width, 2 * width)
        self.output, self.gate = nn.Linear(width, width), nn.Linear(2 * width, width)
        half_lives = torch.tensor([2.0, 4.0]).repeat_interleave(SLOTS // 2)[:, None]
        ages = [[math.log1p(age + 1), math.log1p(age), 1] for age in range(RECENT + 1)]
        self.register_buffer("gate_prior", (1 - 0.5 ** (1 / half_lives)).logit(), persistent=False)
        self.register_buffer("bins", torch.tensor(WRITE_BINS), persistent=False)
        self.register_buffer("ages", torch.tensor(ages), persistent=False)

    def pooled(self, latents: Tensor) -> Tensor:
        """Map [..., T, values] to [..., 4, W], with one token for each quarter of the picture."""
        rows, columns = self.grid
        grid = F.pad(latents.unflatten(-2, self.grid), (0, 0, 0, columns % 2, 0, rows % 2))
        halves = grid.unflatten(-2, (2, -1)).unflatten(-4, (2, -1))
        return self.pool(halves.transpose(-4, -3).flatten(-3).flatten(-3, -2))

    def forward(self, segments: Tensor, counts: Tensor) -> tuple[Tensor, Tensor]:
        """Encode pooled `segments`, [B, S, 4, 4, W], of which the newest `counts` are real.

        Return 40 tokens for each window, and whether each holds anything.
        """
        positions = self.latents + self.cells + self.age(self.ages)[:, None, None]
        evicted = layer_norm(segments[:, :-RECENT] + positions[RECENT] + self.evicted).flatten(2, 3)
        recent = layer_norm(
            segments[:, -RECENT:] + positions[:RECENT].flip(0) + self.recent
        ).flatten(1, 3)
        memory = torch.zeros_like(self.slots).expand(len(counts), -1, -1)
        for index, key_value in enumerate(self.key_value(evicted).unbind(1)):
            key, value = key_value.chunk(2, -1)
            query = self.query(layer_norm(memory + self.slots))
            candidate = self.output(attend(self.heads, query, key, value, None)).float()
            gate = (self.gate(torch.cat([memory, candidate], -1)) + self.gate_prior).sigmoid()
            is_real = counts >= segments.shape[1] - index
            memory = torch.where(
                is_real[:, None, None], layer_norm(memory.lerp(candidate, gate)), memory
            )
        memory = memory + self.slots + self.writes[torch.bucketize(counts - RECENT, self.bins)]
        filled = [(counts > RECENT)[:, None].expand(-1, SLOTS)]
        filled += [(counts > age)[:, None].expand(-1, SEGMENT_TOKENS) for age in (1, 0)]
        return torch.cat([memory, recent], 1), torch.cat(filled, 1)

    def loss(self, tokens: Tensor, filled: Tensor, first: Tensor) -> Tensor:
        """Score how well history predicts the cycle's `first` latent, where there is any."""
        target = self.pooled(first).mean(1).detach().float()
        mean = (tokens * filled[..., None]).sum(1) / filled.sum(1, keepdim=True).clamp(min=1)
        predicted = self.foresight(layer_norm(mean)).float()
        errors = (
            0.1 * (predicted - target).square().mean(1)
            + 1
            - F.cosine_similarity(predicted, target, 1, 1e-6)
        )
        return (errors * filled.any(1)).sum() / filled.any(1).sum().clamp(min=1)
