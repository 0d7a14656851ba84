//! The frame autoencoder, which stands in for GameWAM's pretrained video VAE.

use std::path::Path;

use anyhow::Result;
use tch::{Device, Kind, Reduction, Tensor};

use super::config::AutoencoderConfig;
use crate::nn::{
    Decoder, Encoder, Params, in_chunks,
    random::{Purpose, stream},
    tensors::{self, NamedTensors, TensorFile},
    to_bytes, to_pixels,
};

pub struct Autoencoder {
    pub params: Params,
    encoder: Encoder,
    decoder: Decoder,
    /// These are `[C, 1, 1]`, and give latents the unit variance that flow matching expects.
    mean: Tensor,
    deviation: Tensor,
}

impl Autoencoder {
    pub fn new(config: &AutoencoderConfig, seed: u64, device: Device) -> Self {
        let mut params = Params::new(device, stream(seed, Purpose::AutoencoderWeights, 0));
        let encoder = Encoder::new(&mut params, config.width, config.channels);
        let decoder = Decoder::new(&mut params, config.width, config.channels);
        let mean = Tensor::zeros([config.channels, 1, 1], (Kind::Float, device));
        Self { params, encoder, decoder, deviation: mean.ones_like(), mean }
    }

    /// Loads a trained autoencoder, whose convolutions then compute in `kind`. Its latents are f32.
    pub fn load(
        config: &AutoencoderConfig,
        path: &Path,
        device: Device,
        kind: Kind,
    ) -> Result<Self> {
        let autoencoder = Self::new(config, 0, device);
        TensorFile::open(path)?.load_into(&autoencoder.named_tensors())?;
        autoencoder.params.freeze(kind);
        Ok(autoencoder)
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        tensors::save(path, &self.named_tensors())
    }

    /// Returns the mean squared error of reconstructing frames of bytes, `[N, H, W, 3]`.
    pub fn loss(&self, frames: &Tensor) -> Tensor {
        let pixels = self.to_pixels(frames);
        self.decoder.forward(&self.encoder.forward(&pixels)).mse_loss(&pixels, Reduction::Mean)
    }

    /// Measures the mean and deviation of latents, once training is over.
    pub fn calibrate(&mut self, frames: &Tensor) {
        let latents = in_chunks(frames, |frames| self.encoder.forward(&self.to_pixels(frames)));
        let (deviation, mean) = latents.std_mean_dim([0, 2, 3].as_slice(), false, true);
        self.mean = mean.squeeze_dim(0);
        self.deviation = deviation.squeeze_dim(0).clamp_min(1e-3);
    }

    /// Maps bytes `[N, H, W, 3]` to latents `[N, C, H / 8, W / 8]`.
    pub fn encode(&self, frames: &Tensor) -> Tensor {
        in_chunks(frames, |frames| {
            (self.encoder.forward(&self.to_pixels(frames)) - &self.mean) / &self.deviation
        })
    }

    /// Maps latents to bytes on the CPU.
    pub fn decode(&self, latents: &Tensor) -> Tensor {
        in_chunks(latents, |latents| {
            to_bytes(&self.decoder.forward(&(latents * &self.deviation + &self.mean)))
        })
    }

    fn to_pixels(&self, frames: &Tensor) -> Tensor {
        to_pixels(&frames.to(self.params.device))
    }

    fn named_tensors(&self) -> NamedTensors {
        let weights = self.params.named.iter().map(|(name, weight)| (name.as_str(), weight));
        let moments = [("latent.mean", &self.mean), ("latent.deviation", &self.deviation)];
        weights.chain(moments).map(|(name, tensor)| (name.into(), tensor.shallow_clone())).collect()
    }
}
