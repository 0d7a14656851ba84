//! The frame autoencoder, which stands in for GameWAM's pretrained video VAE.

use std::path::Path;

use anyhow::Result;
use tch::{Device, Kind, Reduction, Tensor};

use crate::{
    config::AutoencoderConfig,
    nn::{
        conv::Halves,
        params::Params,
        random::{Purpose, stream},
        tensors::{self, Named, TensorFile},
    },
};

/// Frames at a time, when there is no gradient.
pub const CHUNK: i64 = 256;

pub struct Autoencoder {
    pub params: Params,
    halves: Halves,
    /// Per channel, `[C, 1, 1]`: they give latents the unit variance that flow matching expects.
    mean: Tensor,
    deviation: Tensor,
}

impl Autoencoder {
    pub fn new(config: &AutoencoderConfig, seed: u64, device: Device) -> Self {
        let mut params = Params::new(device, stream(seed, Purpose::AutoencoderWeights, 0));
        let (halves, channels) =
            (Halves::new(&mut params, config.width, config.channels), config.channels);
        let mean = Tensor::zeros([channels, 1, 1], (Kind::Float, device));
        Self { params, halves, deviation: mean.ones_like(), mean }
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
        self.halves.decode(&self.halves.encode(&pixels)).mse_loss(&pixels, Reduction::Mean)
    }

    /// Measures the mean and deviation of latents, once training is over.
    pub fn calibrate(&mut self, frames: &Tensor) {
        let latents = in_chunks(frames, |frames| self.halves.encode(&self.to_pixels(frames)));
        let (deviation, mean) = latents.std_mean_dim([0, 2, 3].as_slice(), false, true);
        (self.mean, self.deviation) =
            (mean.squeeze_dim(0), deviation.squeeze_dim(0).clamp_min(1e-3));
    }

    /// Bytes `[N, H, W, 3]` to latents `[N, C, H/8, W/8]`.
    pub fn encode(&self, frames: &Tensor) -> Tensor {
        in_chunks(frames, |frames| {
            (self.halves.encode(&self.to_pixels(frames)) - &self.mean) / &self.deviation
        })
    }

    /// Latents to bytes, on the CPU.
    pub fn decode(&self, latents: &Tensor) -> Tensor {
        in_chunks(latents, |latents| {
            to_bytes(&self.halves.decode(&(latents * &self.deviation + &self.mean)))
        })
    }

    fn to_pixels(&self, frames: &Tensor) -> Tensor {
        to_pixels(&frames.to(self.params.device))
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

/// The opposite, on the CPU.
pub fn to_bytes(pixels: &Tensor) -> Tensor {
    let bytes = ((pixels + 1.0) * 127.5).round().clamp(0.0, 255.0).to_kind(Kind::Uint8);
    bytes.permute([0, 2, 3, 1]).to(Device::Cpu)
}

pub fn in_chunks(input: &Tensor, map: impl Fn(&Tensor) -> Tensor) -> Tensor {
    tch::no_grad(|| Tensor::cat(&input.split(CHUNK, 0).iter().map(map).collect::<Vec<_>>(), 0))
}

/// RGB rows as bytes `[N, side, side, 3]`.
pub fn frames_from(rgb: &[u8], side: u32) -> Tensor {
    Tensor::from_slice(rgb).view([-1, side.into(), side.into(), 3])
}
