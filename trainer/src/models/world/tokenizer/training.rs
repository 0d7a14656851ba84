//! Trains the tokenizer, which comes before the world model.

use anyhow::Result;
use tch::{Kind, Tensor};

use super::{Tokenizer, entropy, l2_normalise};
use crate::{
    autoencoder::{LossWeights, PictureLoss},
    models::world::config::{Config, TokenizerConfig},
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

pub fn train(config: &Config, stage: &AutoencoderStage) -> Result<()> {
    let TokenizerConfig { perceptual, ref encoder, adversarial, width, training, .. } =
        config.tokenizer;
    let mut tokenizer = Tokenizer::new(config, stage.seed, stage.context.device.device);
    tokenizer.codec.measure_background(&stage.frames);
    // The critic's weights come after these. They are trained too, and are not saved.
    let saved_weights = tokenizer.params.named.len();
    let weights = LossWeights { perceptual, encoder, table: "tokenizer", adversarial };
    let loss = PictureLoss::open(weights, &mut tokenizer.params, width, stage.context.progress)?;
    // The adversarial loss begins halfway through training.
    let is_adversarial = |update| 2 * update > training.steps;
    let params = &tokenizer.params;
    stage.fit("tokenizer", params, LOSS_NAMES, is_adversarial, |frames, is_adversarial| {
        tokenizer.losses(&loss, &to_pixels(frames), is_adversarial)
    })?;
    let mut saved = tokenizer.codec.buffers();
    saved.extend(tokenizer.params.named.drain(..saved_weights));
    tensors::save(&stage.output, &saved)
}

impl Tokenizer {
    fn losses(&self, loss: &PictureLoss, real: &Tensor, is_adversarial: bool) -> [Tensor; 6] {
        let encoded = self.encode_latents(real);
        let similarities = self.similarities(&encoded);
        let tokens = similarities.argmax(-1, false);
        let codes = Tensor::embedding(&l2_normalise(&self.codebook), &tokens, -1, false, false);
        // This is the straight-through estimator: the gradient skips the choice of a code.
        let fake = self.decode_latents(&(&encoded + (&codes - &encoded).detach()));

        let pull = |from: &Tensor, to: &Tensor| {
            (from - to.detach()).square().sum_dim_intlist(-1, false, None).mean(Kind::Float)
        };
        let quantisation = pull(&codes, &encoded) + COMMITMENT_WEIGHT * pull(&encoded, &codes);
        let probabilities = (similarities * INVERSE_TEMPERATURE).softmax(-1, Kind::Float);
        let usage = probabilities.mean_dim([0, 1].as_slice(), false, None);
        let entropy_gap = (self.codebook.size()[0] as f64).ln() - entropy(&usage);
        let codes = QUANTISATION_WEIGHT * quantisation + ENTROPY_WEIGHT * entropy_gap;

        let [picture, pixels, perceptual, generator, discriminator] =
            loss.compute(&fake, real, is_adversarial);
        [picture + &codes, pixels, perceptual, codes, generator, discriminator]
    }
}

#[cfg(test)]
mod tests {
    use playtrace_torch::Trace;
    use tch::Device;

    use super::*;
    use crate::{
        config::Settings,
        nn::{
            ActivationCheckpoint, Gradient,
            random::{Purpose, stream, uniform},
        },
    };

    #[test]
    fn a_step_in_bf16_has_nearly_the_losses_of_f32_and_the_host_never_waits_in_it() {
        let config = &Config::preset("tiny").unwrap().with_changes("picture = 32").unwrap();
        let mut tokenizer = Tokenizer::new(config, 0, Device::Cpu);
        let loss = PictureLoss::random(&mut tokenizer.params);
        let pixels = uniform(&mut stream(0, Purpose::Window, 0), &[4, 3, 32, 32]) * 2 - 1;
        let gradient = Gradient::zeros(&tokenizer.params);
        let [exact, rounded] = [None, Some(Device::Cpu)].map(|autocast| {
            let trace = Trace::begin();
            let losses =
                ActivationCheckpoint::new(autocast, false).forward_backward(&gradient, |_| {
                    let similarities = tokenizer.similarities(&tokenizer.encode_latents(&pixels));
                    assert_eq!(similarities.kind(), Kind::Float);
                    tokenizer.losses(&loss, &pixels, true)
                });
            assert_eq!(trace.counts().reads + trace.counts().uploads, 0);
            losses
        });
        assert!(rounded != exact && rounded.allclose(&exact, 2e-2, 1e-3, false));
    }
}
