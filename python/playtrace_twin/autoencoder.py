"""The autoencoder, which maps frames to latents and back."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def picture_shape(config: dict[str, Any]) -> tuple[int, int]:
    """Return the height and the width of a run's picture. Older runs store a square's side."""
    width, _, height = str(config["picture"]).partition("x")
    return int(height or width), int(width)


def opponent_colours(scales: tuple[float, float, float]) -> Tensor:
    """Return the matrix from RGB to brightness and two axes of colour, each times its scale."""
    axes = F.normalize(torch.tensor([[1.0, 1, 1], [1, 0, -1], [1, -2, 1]]), dim=1)
    return axes * torch.tensor(scales)[:, None]


def conv(inputs: int, outputs: int, side: int) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, side, padding=side // 2)


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.inner, self.outer = conv(width, width, 3), conv(width, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.outer(F.silu(self.inner(F.silu(x))))


class Background(nn.Module):
    """What each pixel usually shows. The network learns only the rest."""

    mean: Tensor
    gain: Tensor
    input: Tensor
    output: Tensor

    def __init__(self, height: int, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(3, height, width))
        self.register_buffer("gain", torch.ones(1, height, width))
        self.register_buffer("input", opponent_colours((2, 4, 4)), persistent=False)
        self.register_buffer("output", opponent_colours((1, 0.25, 0.25)), persistent=False)

    def remove(self, pixels: Tensor) -> Tensor:
        return torch.einsum("oc,nchw->nohw", self.input, pixels - self.mean)

    def restore(self, decoded: Tensor) -> Tensor:
        return torch.einsum("oc,nohw->nchw", self.output, decoded) * self.gain + self.mean


class Autoencoder(nn.Module):
    latent_mean: Tensor
    latent_deviation: Tensor

    def __init__(self, config: dict[str, Any]) -> None:
        """`config` is as in run.json."""
        super().__init__()
        own, shape = config["autoencoder"], picture_shape(config)
        if own.get("pretrained"):
            raise ValueError(f"the twin lacks the VAE {own['pretrained']}; use `playtrace eval`")
        width, channels = own["width"], own["channels"]
        self.suffixes = [f"_{block}" if block else "" for block in range(own.get("blocks", 1))]

        def blocks(name: str, width: int) -> dict[str, nn.Module]:
            return {name + suffix: Residual(width) for suffix in self.suffixes}

        self.encoder = nn.ModuleDict(
            {
                "linear": conv(192, channels, 1),
                "entry": conv(48, width, 1),
                **blocks("first", width),
                "middle": conv(4 * width, 2 * width, 1),
                **blocks("second", 2 * width),
                "exit": conv(2 * width, channels, 3),
            }
        )
        self.decoder = nn.ModuleDict(
            {
                "linear": conv(channels, 192, 1),
                "entry": conv(channels, 2 * width, 3),
                **blocks("first", 2 * width),
                "middle": conv(2 * width, 4 * width, 1),
                **blocks("second", width),
                "exit": conv(width, 48, 3),
            }
        )
        self.background = Background(*shape) if own.get("background") else None
        places = torch.zeros(2 * width, *(side // 8 for side in shape))
        self.decoder_places = nn.Parameter(places) if self.background else None
        self.register_buffer("latent_mean", torch.zeros(channels, 1, 1))
        self.register_buffer("latent_deviation", torch.ones(channels, 1, 1))

    def blocks(self, layers: nn.ModuleDict, name: str, x: Tensor) -> Tensor:
        for suffix in self.suffixes:
            x = layers[name + suffix](x)
        return x

    def encode(self, frames: Tensor) -> Tensor:
        """Map bytes [N, H, W, 3] to latents [N, C, H / 8, W / 8]."""
        layers = self.encoder
        pixels = frames.permute(0, 3, 1, 2) / 127.5 - 1
        if self.background:
            pixels = self.background.remove(pixels)
        x = self.blocks(layers, "first", layers["entry"](F.pixel_unshuffle(pixels, 4)))
        x = self.blocks(layers, "second", layers["middle"](F.pixel_unshuffle(x, 2)))
        x = layers["exit"](F.silu(x)) + layers["linear"](F.pixel_unshuffle(pixels, 8))
        return (x - self.latent_mean) / self.latent_deviation

    def decode(self, latents: Tensor) -> Tensor:
        """Map latents to frames, as floats from 0 to 255."""
        layers = self.decoder
        latents = latents * self.latent_deviation + self.latent_mean
        x = layers["entry"](latents)
        if self.decoder_places is not None:
            x = x + self.decoder_places
        x = layers["middle"](self.blocks(layers, "first", x))
        x = layers["exit"](F.silu(self.blocks(layers, "second", F.pixel_shuffle(x, 2))))
        pixels = F.pixel_shuffle(x, 4) + F.pixel_shuffle(layers["linear"](latents), 8)
        if self.background:
            pixels = self.background.restore(pixels)
        return ((pixels + 1) * 127.5).clamp(0, 255).permute(0, 2, 3, 1)
