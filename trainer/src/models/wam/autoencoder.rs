//! The frozen autoencoder whose latents GameWAM models: our own, or a pretrained VAE as in the paper.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use playtrace_util::progress::Progress;
use tch::{Device, Kind, Tensor};

use super::{
    config::{AutoencoderConfig, Config},
    window::CELL,
};
use crate::{
    autoencoder::{Codec, LossWeights, PerceptualLoss, PictureLoss},
    nn::{
        Grid, Params, in_batches,
        random::{Purpose, stream},
        tensors::{self, NamedTensors, TensorFile},
        to_bytes, to_pixels,
    },
    pretrained::vae::{self, Vae},
    train::autoencoder::AutoencoderStage,
};

const LOSS_NAMES: [&str; 3] = ["loss", "loss_pixels", "loss_perceptual"];
/// A pretrained VAE is slow, and its latents' moments need no more frames than this.
const PRETRAINED_CALIBRATION_FRAMES: i64 = 256;

pub struct Autoencoder {
    /// A pretrained VAE has no weights here.
    params: Params,
    network: Network,
    /// The activations that one frame takes, roughly.
    activations: i64,
    /// These are `[C, 1, 1]`, and give latents the unit variance that flow matching expects.
    mean: Tensor,
    deviation: Tensor,
}

enum Network {
    Own(Box<Codec>),
    Pretrained(Box<Vae>),
}

impl Autoencoder {
    /// Makes our own autoencoder, untrained.
    pub fn new(config: &Config, seed: u64, device: Device) -> Self {
        let mut params = Params::new(device, stream(seed, Purpose::AutoencoderWeights, 0));
        let codec = Codec::new(&mut params, config.architecture());
        Self::uncalibrated(config, params, codec.activations(), Network::Own(codec.into()))
    }

    fn pretrained(config: &Config, file: TensorFile, device: Device, kind: Kind) -> Result<Self> {
        let AutoencoderConfig { pretrained, channels, .. } = &config.autoencoder;
        let vae = Vae::new(file, device, kind).with_context(|| unusable(pretrained))?;
        ensure!(
            vae.cell == CELL,
            "{}: it does not shrink a picture {CELL} times",
            unusable(pretrained)
        );
        ensure!(
            vae.channels == *channels,
            "{pretrained} has latents of {0} channels; set autoencoder.channels = {0} in --config",
            vae.channels
        );
        let activations = Grid::new(config.picture, 1).count() * vae::ACTIVATIONS_PER_PIXEL;
        let network = Network::Pretrained(vae.into());
        Ok(Self::uncalibrated(config, Params::uninitialised(device), activations, network))
    }

    fn uncalibrated(config: &Config, params: Params, activations: i64, network: Network) -> Self {
        let shape = [config.autoencoder.channels, 1, 1];
        let mean = Tensor::zeros(shape, (Kind::Float, params.device));
        Self { params, network, activations, deviation: mean.ones_like(), mean }
    }

    /// Fetches and opens whatever [`Self::provide`] will need from the hub.
    pub fn check_downloads(config: &Config, progress: &dyn Progress) -> Result<()> {
        let AutoencoderConfig { pretrained, perceptual, encoder, .. } = &config.autoencoder;
        if !pretrained.is_empty() {
            Self::pretrained(config, fetch(pretrained, progress)?, Device::Cpu, Kind::Float)?;
        } else if *perceptual > 0.0 {
            PerceptualLoss::open(encoder, "autoencoder", Device::Cpu, progress)?;
        }
        Ok(())
    }

    /// Trains the autoencoder, or copies the pretrained one, and saves it at `stage.output`.
    pub fn provide(config: &Config, stage: &AutoencoderStage) -> Result<()> {
        let AutoencoderConfig { ref pretrained, perceptual, ref encoder, width, .. } =
            config.autoencoder;
        let (device, progress) = (stage.context.device.device, stage.context.progress);
        if !pretrained.is_empty() {
            let file = fetch(pretrained, progress)?;
            let mut saved = file.all();
            let mut autoencoder = Self::pretrained(config, file, device, Kind::Float)?;
            let spacing = (stage.frames.size()[0] / PRETRAINED_CALIBRATION_FRAMES).max(1);
            autoencoder.calibrate(&stage.frames.slice(0, 0, None, spacing));
            saved.extend(autoencoder.named_tensors());
            return tensors::save(&stage.output, &saved);
        }
        let mut autoencoder = Self::new(config, stage.seed, device);
        if let Network::Own(codec) = &mut autoencoder.network {
            codec.measure_background(&stage.frames);
        }
        let weights = LossWeights { perceptual, encoder, table: "autoencoder", adversarial: 0.0 };
        let loss = PictureLoss::open(weights, &mut autoencoder.params, width, progress)?;
        let losses = |frames: &Tensor, ()| autoencoder.losses(&loss, frames);
        stage.fit("autoencoder", &autoencoder.params, LOSS_NAMES, |_| (), losses)?;
        autoencoder.calibrate(&stage.frames);
        tensors::save(&stage.output, &autoencoder.named_tensors())
    }

    /// Loads a run's autoencoder, whose convolutions then compute in `kind`. Its latents are f32.
    pub fn load(config: &Config, path: &Path, device: Device, kind: Kind) -> Result<Self> {
        let autoencoder = match config.autoencoder.pretrained.is_empty() {
            true => Self::new(config, 0, device),
            false => Self::pretrained(config, TensorFile::open(path)?, device, kind)?,
        };
        TensorFile::open(path)?.load_into(&autoencoder.named_tensors())?;
        autoencoder.freeze(kind);
        Ok(autoencoder)
    }

    pub fn freeze(&self, kind: Kind) {
        self.params.freeze(kind);
    }

    /// Maps bytes `[N, H, W, 3]` to latents `[N, C, H / 8, W / 8]`.
    pub fn encode(&self, frames: &Tensor) -> Tensor {
        (self.encode_raw(frames) - &self.mean) / &self.deviation
    }

    /// Maps latents to bytes on the CPU.
    pub fn decode(&self, latents: &Tensor) -> Tensor {
        in_batches(latents, self.params.device, self.activations, |latents| {
            to_bytes(&self.network.decode(&(latents * &self.deviation + &self.mean)))
        })
    }

    /// Returns the gradient of the squared error, for a comparison of devices. It is that of the
    /// pixels if the autoencoder is pretrained, and else that of the weights.
    pub fn squared_error_gradient(&self, frames: &Tensor) -> Tensor {
        self.params.named.iter().for_each(|(_, weight)| drop(weight.set_requires_grad(true)));
        let real = to_pixels(frames).set_requires_grad(self.params.named.is_empty());
        let error =
            (self.network.decode(&self.network.encode(&real)) - &real).square().mean(Kind::Float);
        match self.network {
            Network::Own(_) => self.params.gradient(&error),
            Network::Pretrained(_) => {
                Tensor::run_backward(&[error], &[real], false, false).remove(0)
            }
        }
    }

    /// Returns the losses of reconstructing bytes `[N, H, W, 3]` on the device.
    fn losses(&self, loss: &PictureLoss, frames: &Tensor) -> [Tensor; 3] {
        let real = to_pixels(frames);
        let fake = self.network.decode(&self.network.encode(&real));
        let [total, pixels, perceptual, ..] = loss.compute(&fake, &real, false);
        [total, pixels, perceptual]
    }

    /// Measures the mean and deviation of latents, once training is over.
    fn calibrate(&mut self, frames: &Tensor) {
        let latents = self.encode_raw(frames);
        let (deviation, mean) = latents.std_mean_dim([0, 2, 3].as_slice(), false, true);
        self.mean = mean.squeeze_dim(0);
        self.deviation = deviation.squeeze_dim(0).clamp_min(1e-3);
    }

    /// Returns latents that are not yet normalised.
    fn encode_raw(&self, frames: &Tensor) -> Tensor {
        in_batches(frames, self.params.device, self.activations, |frames| {
            self.network.encode(&to_pixels(frames))
        })
    }

    fn named_tensors(&self) -> NamedTensors {
        let weights = self.params.named.iter().map(|(name, weight)| (name.as_str(), weight));
        let moments = [("latent.mean", &self.mean), ("latent.deviation", &self.deviation)];
        let own =
            weights.chain(moments).map(|(name, tensor)| (name.into(), tensor.shallow_clone()));
        match &self.network {
            Network::Own(codec) => own.chain(codec.buffers()).collect(),
            Network::Pretrained(_) => own.collect(),
        }
    }
}

impl Network {
    fn encode(&self, pixels: &Tensor) -> Tensor {
        match self {
            Self::Own(codec) => codec.encode(pixels),
            Self::Pretrained(vae) => vae.encode(pixels),
        }
    }

    fn decode(&self, latents: &Tensor) -> Tensor {
        match self {
            Self::Own(codec) => codec.decode(latents),
            Self::Pretrained(vae) => vae.decode(latents),
        }
    }
}

fn fetch(name: &str, progress: &dyn Progress) -> Result<TensorFile> {
    vae::open_weights(name, progress).with_context(|| unusable(name))
}

fn unusable(name: &str) -> String {
    format!(
        "the VAE {name} cannot be used (set autoencoder.pretrained to an AutoencoderKL on Hugging \
         Face or in a folder, or leave it out)"
    )
}

#[cfg(test)]
mod tests {
    use playtrace_torch::Trace;

    use super::*;
    use crate::{
        config::Settings,
        nn::{ActivationCheckpoint, Gradient, random::uniform},
    };

    #[test]
    fn bf16_gives_nearly_the_same_latents_and_the_host_waits_for_neither_them_nor_a_step() {
        let config = Config::preset("tiny").unwrap().with_changes("picture = 16").unwrap();
        let mut autoencoder = Autoencoder::new(&config, 0, Device::Cpu);
        let loss = PictureLoss::random(&mut autoencoder.params);
        let frames = uniform(&mut stream(0, Purpose::Window, 0), &[2, 16, 16, 3]) * 256;
        let frames = frames.to_kind(Kind::Uint8);
        let trace = Trace::begin();
        let loss = ActivationCheckpoint::new(Some(Device::Cpu), false)
            .forward_backward(&Gradient::zeros(&autoencoder.params), |_| {
                autoencoder.losses(&loss, &frames)
            });
        let exact = autoencoder.encode(&frames);
        autoencoder.params.freeze(Kind::BFloat16);
        let rounded = autoencoder.encode(&frames);
        assert_eq!(trace.counts().reads, 0);
        assert_eq!([loss.kind(), rounded.kind()], [Kind::Float; 2]);
        assert!(rounded != exact && rounded.allclose(&exact, 0.0, 5e-2, false));
    }
}
