"""One diffusion transformer. Tokens are [B, G, T, W]: G groups, each with its own noise level."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

CONDITIONING_WIDTH = 64


def layer_norm(x: Tensor) -> Tensor:
    return F.layer_norm(x, x.shape[-1:], eps=1e-6)


def modulate(x: Tensor, shift: Tensor, scale: Tensor) -> Tensor:
    return torch.addcmul(shift, layer_norm(x), 1 + scale)


def sinusoids(positions: Tensor, count: int) -> Tensor:
    exponents = torch.arange(count // 2, device=positions.device) / (count // 2)
    angles = positions[..., None] * 10_000**-exponents
    return torch.cat([angles.cos(), angles.sin()], -1)


def attend(heads: int, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None) -> Tensor:
    """Compute multi-head attention. All but the mask are [B, N, heads * size]."""
    query, key, value = (x.unflatten(-1, (heads, -1)).transpose(1, 2) for x in (query, key, value))
    return F.scaled_dot_product_attention(query, key, value, mask).transpose(1, 2).flatten(2)


def weights(*shape: int) -> nn.Parameter:
    return nn.Parameter(torch.zeros(shape))


class Mlp(nn.ModuleList):
    def __init__(self, inputs: int, hidden: int, outputs: int) -> None:
        super().__init__([nn.Linear(inputs, hidden), nn.Linear(hidden, outputs)])

    def forward(self, x: Tensor) -> Tensor:
        return self[1](F.gelu(self[0](x)))


@dataclass
class Hidden:
    """Tokens on their way through the layers, with all that the layers read besides."""

    x: Tensor
    time: Tensor
    modulation: Tensor
    angles: Tensor | None
    """[G * T, head_size / 2]: the rotary angles of the queries and keys."""
    conditioning: Tensor | None
    conditioning_mask: Tensor | None


class Layer(nn.Module):
    def __init__(
        self, width: int, feed_forward: int, heads: int, size: int, has_conditioning: bool
    ) -> None:
        super().__init__()
        self.heads, attention = heads, heads * size
        self.offset = weights(6, width)
        self.query_key_value = nn.Linear(width, 3 * attention)
        self.query_gain, self.key_gain = weights(attention), weights(attention)
        self.output = nn.Linear(attention, width)
        self.expand, self.contract = nn.Linear(width, feed_forward), nn.Linear(feed_forward, width)
        self.cross = nn.ModuleDict()
        if has_conditioning:
            self.cross["query"] = nn.Linear(width, attention)
            self.cross["key_value"] = nn.Linear(width, 2 * attention)
            self.cross["output"] = nn.Linear(attention, width)

    def pre_attention(self, hidden: Hidden) -> tuple[Tensor, Tensor, Tensor]:
        shift, scale = (hidden.modulation[:, :, :2] + self.offset[:2]).chunk(2, 2)
        x = self.query_key_value(modulate(hidden.x, shift, scale))
        query, key, value = x.flatten(1, 2).chunk(3, -1)
        angles = hidden.angles
        return (
            self.rotate(query, self.query_gain, angles),
            self.rotate(key, self.key_gain, angles),
            value,
        )

    def rotate(self, x: Tensor, gain: Tensor, angles: Tensor | None) -> Tensor:
        x = F.rms_norm(x, gain.shape, gain.to(x.dtype), 1e-6)
        if angles is None:
            return x
        pairs = x.float().unflatten(-1, (self.heads, -1, 2))
        cos, sin = angles.cos()[:, None], angles.sin()[:, None]
        # Complex numbers are the quicker way in eager mode, but the compiler cannot fuse them.
        if torch.compiler.is_compiling():
            a, b = pairs.unbind(-1)
            rotated = torch.stack([a * cos - b * sin, a * sin + b * cos], -1)
        else:
            rotated = torch.view_as_real(torch.view_as_complex(pairs) * torch.complex(cos, sin))
        return rotated.flatten(2).to(x.dtype)

    def post_attention(self, hidden: Hidden, attended: Tensor) -> Tensor:
        attention_gate, shift, scale, gate = (hidden.modulation[:, :, 2:] + self.offset[2:]).chunk(
            4, 2
        )
        x = torch.addcmul(hidden.x, self.output(attended).view_as(hidden.x), attention_gate)
        if hidden.conditioning is not None:
            key, value = self.cross["key_value"](hidden.conditioning).chunk(2, -1)
            if key.shape[1] == 1:
                x = x + self.cross["output"](value)[:, None]
            else:
                query = self.cross["query"](layer_norm(x)).flatten(1, 2)
                attended = attend(self.heads, query, key, value, hidden.conditioning_mask)
                x = x + self.cross["output"](attended).view_as(x)
        return torch.addcmul(x, self.contract(F.gelu(self.expand(modulate(x, shift, scale)))), gate)


class Dit(nn.Module):
    def __init__(self, layers: list[Layer], group_tokens: int, values: int) -> None:
        super().__init__()
        width = layers[0].output.out_features
        self.input, self.places = nn.Linear(values, width), weights(group_tokens, width)
        self.time = nn.ModuleList([nn.Linear(256, width), nn.Linear(width, width)])
        self.modulation = nn.Linear(width, 6 * width)
        self.context = Mlp(CONDITIONING_WIDTH, width, width) if layers[0].cross else None
        self.layers = nn.ModuleList(layers)

    def embed(self, values: Tensor) -> Tensor:
        return self.input(values) + self.places

    def prepare(
        self,
        x: Tensor,
        sigma: Tensor,
        angles: Tensor | None,
        conditioning: Tensor | None,
        conditioning_mask: Tensor | None = None,
    ) -> Hidden:
        time = self.time[1](F.silu(self.time[0](sinusoids(1000 * sigma, 256))))
        modulation = self.modulation(F.silu(time)).unflatten(-1, (6, -1))
        if conditioning is not None and self.context is not None:
            conditioning = self.context(conditioning)
        return Hidden(x, time[:, :, None], modulation, angles, conditioning, conditioning_mask)
