"""The autoencoder, which maps frames to latents and back."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def conv(inputs: int, outputs: int, side: int) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, side, padding=side // 2)


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.inner, self.outer = conv(width, width, 3), conv(width, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.outer(F.silu(self.inner(F.silu(x))))


class Autoencoder(nn.Module):
    latent_mean: Tensor
    latent_deviation: Tensor

    def __init__(self, width: int, channels: int) -> None:
        super().__init__()
        self.encoder = nn.ModuleDict(
            {
                "linear": conv(192, channels, 1),
                "entry": conv(48, width, 1),
                "first": Residual(width),
                "middle": conv(4 * width, 2 * width, 1),
                "second": Residual(2 * width),
                "exit": conv(2 * width, channels, 3),
            }
        )
        self.decoder = nn.ModuleDict(
            {
                "linear": conv(channels, 192, 1),
                "entry": conv(channels, 2 * width, 3),
                "first": Residual(2 * width),
                "middle": conv(2 * width, 4 * width, 1),
                "second": Residual(width),
                "exit": conv(width, 48, 3),
            }
        )
        self.register_buffer("latent_mean", torch.zeros(channels, 1, 1))
        self.register_buffer("latent_deviation", torch.ones(channels, 1, 1))

    def encode(self, frames: Tensor) -> Tensor:
        """Map bytes [N, H, W, 3] to latents [N, C, H / 8, W / 8]."""
        layers = self.encoder
        pixels = frames.permute(0, 3, 1, 2) / 127.5 - 1
        x = layers["first"](layers["entry"](F.pixel_unshuffle(pixels, 4)))
        x = layers["second"](layers["middle"](F.pixel_unshuffle(x, 2)))
        x = layers["exit"](F.silu(x)) + layers["linear"](F.pixel_unshuffle(pixels, 8))
        return (x - self.latent_mean) / self.latent_deviation

    def decode(self, latents: Tensor) -> Tensor:
        """Map latents to frames, as floats from 0 to 255."""
        layers = self.decoder
        latents = latents * self.latent_deviation + self.latent_mean
        x = layers["middle"](layers["first"](layers["entry"](latents)))
        x = layers["exit"](F.silu(layers["second"](F.pixel_shuffle(x, 2))))
        pixels = F.pixel_shuffle(x, 4) + F.pixel_shuffle(layers["linear"](latents), 8)
        return ((pixels + 1) * 127.5).clamp(0, 255).permute(0, 2, 3, 1)
