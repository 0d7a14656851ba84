//! The loss of a reconstructed picture.

use anyhow::Result;
use playtrace_util::progress::Progress;
use tch::{Kind, Tensor};

use super::{discriminator::Discriminator, perceptual::PerceptualLoss};
use crate::nn::{OpponentColours, Params};

/// The weights of the absolute error in brightness and in each axis of colour. A faint cast of colour
/// costs little squared error, and yet it is among the first things that one sees.
const ERROR_WEIGHTS: [f32; 3] = [0.3, 0.6, 0.6];

#[derive(Clone, Copy)]
pub struct LossWeights<'a> {
    pub perceptual: f64,
    /// The ResNet-18 of the perceptual loss.
    pub encoder: &'a str,
    /// The table of the settings that these are from, for an error's remedy.
    pub table: &'a str,
    pub adversarial: f64,
}

pub struct PictureLoss {
    colours: OpponentColours,
    /// Each of these comes with its weight.
    perceptual: Option<(PerceptualLoss, f64)>,
    discriminator: Option<(Discriminator, f64)>,
}

impl PictureLoss {
    /// Any discriminator's weights are added to `params`, and have the autoencoder's `width`.
    pub fn open(
        LossWeights { perceptual, encoder, table, adversarial }: LossWeights,
        params: &mut Params,
        width: i64,
        progress: &dyn Progress,
    ) -> Result<Self> {
        let network = (perceptual > 0.0)
            .then(|| PerceptualLoss::open(encoder, table, params.device, progress));
        Ok(Self {
            colours: OpponentColours::new(ERROR_WEIGHTS, params.device),
            perceptual: network.transpose()?.map(|network| (network, perceptual)),
            discriminator: (adversarial > 0.0)
                .then(|| (Discriminator::new(params, width), adversarial)),
        })
    }

    /// Makes a loss with every part, from random weights, so that a test needs no download.
    #[cfg(test)]
    pub fn random(params: &mut Params) -> Self {
        Self {
            colours: OpponentColours::new(ERROR_WEIGHTS, params.device),
            perceptual: Some((PerceptualLoss::random(8), 0.02)),
            discriminator: Some((Discriminator::new(params, 4), 0.01)),
        }
    }

    /// Returns the whole loss, and then the pixels', the perceptual, the generator's and the
    /// discriminator's. The last two are 0 unless this update `is_adversarial`.
    pub fn compute(&self, fake: &Tensor, real: &Tensor, is_adversarial: bool) -> [Tensor; 5] {
        let pixels = self.colours.of_rgb(&(fake - real)).abs().mean(Kind::Float);
        let [mut perceptual, mut generator, mut discriminator] =
            [(); 3].map(|()| pixels.zeros_like());
        let mut total = pixels.copy();
        if let Some((network, weight)) = &self.perceptual {
            perceptual = network.distance(fake, real);
            total += *weight * &perceptual;
        }
        if let Some((network, weight)) = self.discriminator.as_ref().filter(|_| is_adversarial) {
            [generator, discriminator] = network.losses(real, fake);
            total += *weight * (&generator + &discriminator);
        }
        [total, pixels, perceptual, generator, discriminator]
    }
}
