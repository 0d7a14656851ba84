//! Trains the tokenizer, which comes before the world model.

use anyhow::Result;
use tch::{Kind, Reduction, Tensor};

use super::{PerceptualLoss, Tokenizer, discriminator::Discriminator, entropy, l2_normalise};
use crate::{
    models::world::config::TokenizerConfig,
    nn::{tensors, to_pixels},
    train::autoencoder::AutoencoderStage,
};

const LOSS_NAMES: [&str; 6] =
    ["loss", "loss_pixels", "loss_perceptual", "loss_codes", "loss_adversarial", "loss_critic"];
/// The quantisation loss pulls codes toward the encoder, and its commitment term the other way.
const QUANTISATION_WEIGHT: f64 = 0.02;
const COMMITMENT_WEIGHT: f64 = 0.25;
/// The entropy loss encourages using all codes equally often.
const ENTROPY_WEIGHT: f64 = 0.002;
/// This turns cosine similarities to the codes into the logits of choosing them.
const INVERSE_TEMPERATURE: f64 = 30.0;

struct Losses<'a> {
    config: &'a TokenizerConfig,
    perceptual: Option<PerceptualLoss>,
    discriminator: Option<Discriminator>,
}

pub fn train(config: &TokenizerConfig, stage: &AutoencoderStage) -> Result<()> {
    let device = stage.context.device.device;
    let mut tokenizer = Tokenizer::new(config, stage.seed, device);
    // The critic's weights come after these. They are trained too, and are not saved.
    let saved_weights = tokenizer.params.named.len();
    let perceptual = || PerceptualLoss::open(&config.encoder, device, stage.context.progress);
    let losses = Losses {
        config,
        perceptual: (config.perceptual > 0.0).then(perceptual).transpose()?,
        discriminator: (config.adversarial > 0.0)
            .then(|| Discriminator::new(&mut tokenizer.params, config.width)),
    };
    // The adversarial loss begins halfway through training.
    let is_adversarial = |update| 2 * update > config.training.steps;
    let params = &tokenizer.params;
    stage.fit("tokenizer", params, LOSS_NAMES, is_adversarial, |frames, is_adversarial| {
        losses.compute(&tokenizer, &to_pixels(frames), is_adversarial)
    })?;
    tensors::save(&stage.output, &tokenizer.params.named[..saved_weights])
}

impl Losses<'_> {
    fn compute(&self, tokenizer: &Tokenizer, real: &Tensor, is_adversarial: bool) -> [Tensor; 6] {
        let encoded = tokenizer.encode_latents(real);
        let similarities = tokenizer.similarities(&encoded);
        let tokens = similarities.argmax(-1, false);
        let codes =
            Tensor::embedding(&l2_normalise(&tokenizer.codebook), &tokens, -1, false, false);
        // This is the straight-through estimator: the gradient skips the choice of a code.
        let fake = tokenizer.decode_latents(&(&encoded + (&codes - &encoded).detach()));

        let pull = |from: &Tensor, to: &Tensor| {
            (from - to.detach()).square().sum_dim_intlist(-1, false, None).mean(Kind::Float)
        };
        let quantisation = pull(&codes, &encoded) + COMMITMENT_WEIGHT * pull(&encoded, &codes);
        let probabilities = (similarities * INVERSE_TEMPERATURE).softmax(-1, Kind::Float);
        let usage = probabilities.mean_dim([0, 1].as_slice(), false, None);
        let entropy_gap = (self.config.codes as f64).ln() - entropy(&usage);
        let pixels = fake.mse_loss(real, Reduction::Mean);
        let codes = QUANTISATION_WEIGHT * quantisation + ENTROPY_WEIGHT * entropy_gap;

        let zero = || pixels.zeros_like();
        let perceptual =
            self.perceptual.as_ref().map_or_else(zero, |net| net.distance(&fake, real));
        let discriminator = self.discriminator.as_ref().filter(|_| is_adversarial);
        let [generator, discriminator] = discriminator
            .map_or_else(|| [zero(), zero()], |discriminator| discriminator.losses(real, &fake));
        let adversarial = self.config.adversarial * (&generator + &discriminator);
        let total = &pixels + self.config.perceptual * &perceptual + &codes + adversarial;
        [total, pixels, perceptual, codes, generator, discriminator]
    }
}

#[cfg(test)]
mod tests {
    use playtrace_torch::Trace;
    use tch::Device;

    use super::*;
    use crate::{
        config::Settings,
        models::world::config::Config,
        nn::{
            ActivationCheckpoint, Gradient,
            random::{Purpose, stream, uniform},
        },
    };

    #[test]
    fn a_step_in_bf16_has_nearly_the_losses_of_f32_and_the_host_never_waits_in_it() {
        let config = &Config::preset("tiny").unwrap().tokenizer;
        let mut tokenizer = Tokenizer::new(config, 0, Device::Cpu);
        let losses = Losses {
            config,
            perceptual: Some(PerceptualLoss::random(8)),
            discriminator: Some(Discriminator::new(&mut tokenizer.params, 4)),
        };
        let pixels = uniform(&mut stream(0, Purpose::Window, 0), &[4, 3, 32, 32]) * 2 - 1;
        let gradient = Gradient::zeros(&tokenizer.params);
        let [exact, rounded] = [None, Some(Device::Cpu)].map(|autocast| {
            let trace = Trace::begin();
            let losses =
                ActivationCheckpoint::new(autocast, false).forward_backward(&gradient, |_| {
                    let similarities = tokenizer.similarities(&tokenizer.encode_latents(&pixels));
                    assert_eq!(similarities.kind(), Kind::Float);
                    losses.compute(&tokenizer, &pixels, true)
                });
            assert_eq!(trace.counts().reads + trace.counts().uploads, 0);
            losses
        });
        assert!(rounded != exact && rounded.allclose(&exact, 2e-2, 1e-3, false));
    }
}
