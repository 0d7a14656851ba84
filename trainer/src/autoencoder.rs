//! The frame autoencoder, which stands in for GameWAM's pretrained video VAE.

use std::path::Path;

use anyhow::Result;
use tch::{Device, Kind, Reduction, Tensor};

use crate::{
    config::AutoencoderConfig,
    params::{Conv, Params},
    random::{Purpose, stream},
    tensors::{self, Named, TensorFile},
};

/// The side, in pixels, of what one cell of a latent stands for.
pub const CELL: i64 = 8;
/// Frames at a time, when there is no gradient.
pub const CHUNK: i64 = 256;

/// Each half is a linear map of cells, which learns the coarse picture in a few steps, plus a
/// convolutional path for the rest. Convolutions run at a quarter and an eighth of the size.
pub struct Autoencoder {
    pub params: Params,
    encoder: Half,
    decoder: Half,
    /// Per channel, `[C, 1, 1]`: they give latents the unit variance that flow matching expects.
    mean: Tensor,
    deviation: Tensor,
}

struct Half {
    linear: Conv,
    entry: Conv,
    first: Residual,
    middle: Conv,
    second: Residual,
    exit: Conv,
}

struct Residual(Conv, Conv);

impl Residual {
    fn new(params: &mut Params, name: &str, width: i64) -> Self {
        let inner = params.conv(&format!("{name}.inner"), width, width, 3, 1.0);
        Self(inner, params.conv(&format!("{name}.outer"), width, width, 1, 0.5))
    }

    fn apply(&self, x: &Tensor) -> Tensor {
        x + self.1.apply(&self.0.apply(&x.silu()).silu())
    }
}

impl Autoencoder {
    pub fn new(config: &AutoencoderConfig, seed: u64, device: Device) -> Self {
        let mut params = Params::new(device, stream(seed, Purpose::AutoencoderWeights, 0));
        let (fine, coarse, channels) = (config.width, 2 * config.width, config.channels);
        let (cell_values, quarter_cell_values) = (3 * CELL * CELL, 3 * CELL * CELL / 4);
        let encoder = Half {
            linear: params.conv("encoder.linear", cell_values, channels, 1, 1.0),
            entry: params.conv("encoder.entry", quarter_cell_values, fine, 1, 1.0),
            first: Residual::new(&mut params, "encoder.first", fine),
            middle: params.conv("encoder.middle", 4 * fine, coarse, 1, 1.0),
            second: Residual::new(&mut params, "encoder.second", coarse),
            exit: params.conv("encoder.exit", coarse, channels, 3, 0.1),
        };
        let decoder = Half {
            linear: params.conv("decoder.linear", channels, cell_values, 1, 0.1),
            entry: params.conv("decoder.entry", channels, coarse, 3, 1.0),
            first: Residual::new(&mut params, "decoder.first", coarse),
            middle: params.conv("decoder.middle", coarse, 4 * fine, 1, 1.0),
            second: Residual::new(&mut params, "decoder.second", fine),
            exit: params.conv("decoder.exit", fine, quarter_cell_values, 3, 0.1),
        };
        let mean = Tensor::zeros([channels, 1, 1], (Kind::Float, device));
        Self { params, encoder, decoder, deviation: mean.ones_like(), mean }
    }

    pub fn load(config: &AutoencoderConfig, path: &Path, device: Device) -> Result<Self> {
        let autoencoder = Self::new(config, 0, device);
        TensorFile::open(path)?.load_into(&autoencoder.stored())?;
        Ok(autoencoder)
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        tensors::save(path, &self.stored())
    }

    /// For frames of bytes, `[N, H, W, 3]`.
    pub fn loss(&self, frames: &Tensor) -> Tensor {
        let pixels = self.to_pixels(frames);
        self.decode_raw(&self.encode_raw(&pixels)).mse_loss(&pixels, Reduction::Mean)
    }

    /// Measures the mean and deviation of latents, once training is over.
    pub fn calibrate(&mut self, frames: &Tensor) {
        let latents = in_chunks(frames, |frames| self.encode_raw(&self.to_pixels(frames)));
        let (deviation, mean) = latents.std_mean_dim([0, 2, 3].as_slice(), false, true);
        (self.mean, self.deviation) =
            (mean.squeeze_dim(0), deviation.squeeze_dim(0).clamp_min(1e-3));
    }

    /// Bytes `[N, H, W, 3]` to latents `[N, C, H/8, W/8]`.
    pub fn encode(&self, frames: &Tensor) -> Tensor {
        in_chunks(frames, |frames| {
            (self.encode_raw(&self.to_pixels(frames)) - &self.mean) / &self.deviation
        })
    }

    /// Latents to bytes, on the CPU.
    pub fn decode(&self, latents: &Tensor) -> Tensor {
        in_chunks(latents, |latents| {
            let pixels = self.decode_raw(&(latents * &self.deviation + &self.mean));
            let bytes = ((pixels + 1.0) * 127.5).round().clamp(0.0, 255.0).to_kind(Kind::Uint8);
            bytes.permute([0, 2, 3, 1]).to(Device::Cpu)
        })
    }

    fn to_pixels(&self, frames: &Tensor) -> Tensor {
        to_pixels(&frames.to(self.params.device))
    }

    fn encode_raw(&self, pixels: &Tensor) -> Tensor {
        let half = &self.encoder;
        let fine = half.first.apply(&half.entry.apply(&pixels.pixel_unshuffle(CELL / 2)));
        let coarse = half.second.apply(&half.middle.apply(&fine.pixel_unshuffle(2)));
        half.exit.apply(&coarse.silu()) + half.linear.apply(&pixels.pixel_unshuffle(CELL))
    }

    fn decode_raw(&self, latents: &Tensor) -> Tensor {
        let half = &self.decoder;
        let coarse = half.first.apply(&half.entry.apply(latents));
        let fine = half.second.apply(&half.middle.apply(&coarse).pixel_shuffle(2));
        half.exit.apply(&fine.silu()).pixel_shuffle(CELL / 2)
            + half.linear.apply(latents).pixel_shuffle(CELL)
    }

    fn stored(&self) -> Named {
        let weights = self.params.named.iter().map(|(name, weight)| (name.as_str(), weight));
        let all =
            weights.chain([("latent.mean", &self.mean), ("latent.deviation", &self.deviation)]);
        all.map(|(name, tensor)| (name.into(), tensor.shallow_clone())).collect()
    }
}

/// Bytes `[N, H, W, 3]` to `[N, 3, H, W]` in [−1, 1].
pub fn to_pixels(frames: &Tensor) -> Tensor {
    frames.permute([0, 3, 1, 2]).to_kind(Kind::Float) / 127.5 - 1.0
}

fn in_chunks(input: &Tensor, map: impl Fn(&Tensor) -> Tensor) -> Tensor {
    tch::no_grad(|| Tensor::cat(&input.split(CHUNK, 0).iter().map(map).collect::<Vec<_>>(), 0))
}

/// RGB rows as bytes `[N, side, side, 3]`.
pub fn frames_from(rgb: &[u8], side: u32) -> Tensor {
    Tensor::from_slice(rgb).view([-1, side.into(), side.into(), 3])
}
