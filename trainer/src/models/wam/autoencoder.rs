//! The frame autoencoder, which stands in for GameWAM's pretrained video VAE.

use std::path::Path;

use anyhow::Result;
use tch::{Device, Kind, Reduction, Tensor};

use super::config::AutoencoderConfig;
use crate::nn::{
    CELL, Decoder, Encoder, Params, activations_per_cell, in_batches,
    random::{Purpose, stream},
    tensors::{self, NamedTensors, TensorFile},
    to_bytes, to_pixels,
};

pub struct Autoencoder {
    pub params: Params,
    encoder: Encoder,
    decoder: Decoder,
    width: i64,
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
        Self { params, encoder, decoder, width: config.width, deviation: mean.ones_like(), mean }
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

    /// Returns the mean squared error of reconstructing bytes `[N, H, W, 3]` on the device.
    pub fn loss(&self, frames: &Tensor) -> Tensor {
        let pixels = to_pixels(frames);
        self.decoder.forward(&self.encoder.forward(&pixels)).mse_loss(&pixels, Reduction::Mean)
    }

    /// Measures the mean and deviation of latents, once training is over.
    pub fn calibrate(&mut self, frames: &Tensor) {
        let latents = self.encode_raw(frames);
        let (deviation, mean) = latents.std_mean_dim([0, 2, 3].as_slice(), false, true);
        self.mean = mean.squeeze_dim(0);
        self.deviation = deviation.squeeze_dim(0).clamp_min(1e-3);
    }

    /// Maps bytes `[N, H, W, 3]` to latents `[N, C, H / 8, W / 8]`.
    pub fn encode(&self, frames: &Tensor) -> Tensor {
        (self.encode_raw(frames) - &self.mean) / &self.deviation
    }

    /// Maps latents to bytes on the CPU.
    pub fn decode(&self, latents: &Tensor) -> Tensor {
        in_batches(latents, self.params.device, self.activations(latents.size()[2]), |latents| {
            to_bytes(&self.decoder.forward(&(latents * &self.deviation + &self.mean)))
        })
    }

    /// Returns latents that are not yet normalised.
    fn encode_raw(&self, frames: &Tensor) -> Tensor {
        let activations = self.activations(frames.size()[1] / CELL);
        in_batches(frames, self.params.device, activations, |frames| {
            self.encoder.forward(&to_pixels(frames))
        })
    }

    /// Estimates the activations for one frame, whose `side` is in cells.
    fn activations(&self, side: i64) -> i64 {
        side * side * activations_per_cell(self.width)
    }

    fn named_tensors(&self) -> NamedTensors {
        let weights = self.params.named.iter().map(|(name, weight)| (name.as_str(), weight));
        let moments = [("latent.mean", &self.mean), ("latent.deviation", &self.deviation)];
        weights.chain(moments).map(|(name, tensor)| (name.into(), tensor.shallow_clone())).collect()
    }
}

#[cfg(test)]
mod tests {
    use playtrace_torch::Trace;

    use super::*;
    use crate::{
        config::Settings,
        models::wam::config::Config,
        nn::{ActivationCheckpoint, Gradient, random::uniform},
    };

    #[test]
    fn bf16_gives_nearly_the_same_latents_and_the_host_waits_for_neither_them_nor_a_step() {
        let config = Config::preset("tiny").unwrap().autoencoder;
        let autoencoder = Autoencoder::new(&config, 0, Device::Cpu);
        let frames = uniform(&mut stream(0, Purpose::Window, 0), &[2, 16, 16, 3]) * 256;
        let frames = frames.to_kind(Kind::Uint8);
        let trace = Trace::begin();
        let loss = ActivationCheckpoint::new(Some(Device::Cpu), false)
            .forward_backward(&Gradient::zeros(&autoencoder.params), |_| {
                [autoencoder.loss(&frames)]
            });
        let exact = autoencoder.encode(&frames);
        autoencoder.params.freeze(Kind::BFloat16);
        let rounded = autoencoder.encode(&frames);
        assert_eq!(trace.counts().reads, 0);
        assert_eq!([loss.kind(), rounded.kind()], [Kind::Float; 2]);
        assert!(rounded != exact && rounded.allclose(&exact, 0.0, 2e-2, false));
    }
}
