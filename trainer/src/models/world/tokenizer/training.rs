//! Fitting the tokenizer, before the model.

use anyhow::Result;
use playtrace_loader::Windows;
use playtrace_torch::upload;
use rand::RngExt;
use tch::{Device, Kind, Reduction, Tensor};

use super::{Perceptual, Tokenizer, critic::Critic, entropy, unit};
use crate::{
    Team,
    data::{Data, pictures},
    models::{
        wam::autoencoder::to_pixels,
        world::{Manifest, config::TokenizerConfig},
    },
    nn::{
        checkpoint::Tape,
        random::{Purpose, stream},
        tensors,
    },
    run::Run,
    train::fit::{Control, Job, Pass},
};

const LOSS_NAMES: [&str; 6] =
    ["loss", "loss_pixels", "loss_perceptual", "loss_codes", "loss_adversarial", "loss_critic"];
/// The weights of pulling codes and the encoder together, and of using all the codes alike.
const NEARNESS: f64 = 0.02;
const COMMITMENT: f64 = 0.25;
const EVENNESS: f64 = 0.002;
/// Turns likeness to the codes into chances of choosing them.
const SHARPNESS: f64 = 30.0;

struct Judges<'a> {
    config: &'a TokenizerConfig,
    perceptual: Option<Perceptual>,
    critic: Option<Critic>,
}

pub fn train(run: &Run<Manifest>, data: &Data, device: Device, control: Control) -> Result<()> {
    let (config, seed) = (&run.manifest.config.tokenizer, run.manifest.header.seed);
    let steps = Windows::within(&data.train, 1).spread(config.frames);
    let frames = pictures(&data.dataset, &steps, run.manifest.config.picture)?;
    let mut tokenizer = Tokenizer::new(config, seed, device);
    let own = tokenizer.params.named.len();
    let perceptual = || Perceptual::open(&config.encoder, device, control.progress);
    let judges = Judges {
        config,
        perceptual: (config.perceptual > 0.0).then(perceptual).transpose()?,
        critic: (config.adversarial > 0.0)
            .then(|| Critic::new(&mut tokenizer.params, config.width)),
    };
    let job = Job {
        title: "tokenizer",
        params: &tokenizer.params,
        team: &Team::alone(),
        training: config.training,
        examples: config.training.batch,
        at_once: config.training.batch,
        averaging: 0.0,
        loss_names: &LOSS_NAMES,
        least_seconds: None,
        checkpoint: run.autoencoder_checkpoint(),
        metrics: run.autoencoder_metrics(),
    };
    let pick = |Pass { step, examples }| {
        let mut random = stream(seed, Purpose::AutoencoderBatch, step);
        Ok((step, examples.map(|_| random.random_range(0..steps.len() as i64)).collect::<Vec<_>>()))
    };
    job.fit(control, pick, |(step, picks), gradient| {
        let real = to_pixels(&upload(&frames.index_select(0, &Tensor::from_slice(&picks)), device));
        let is_late = 2 * step > config.training.steps;
        Tape::default().learn(gradient, |_| judges.losses(&tokenizer, &real, is_late))
    })?;
    tensors::save(&run.autoencoder(), &tokenizer.params.named[..own])?;
    Ok(fs_err::remove_file(run.autoencoder_checkpoint())?)
}

impl Judges<'_> {
    fn losses(&self, tokenizer: &Tokenizer, real: &Tensor, is_late: bool) -> [Tensor; 6] {
        let directions = tokenizer.directions(real);
        let likenesses = tokenizer.likenesses(&directions);
        let codes = Tensor::embedding(
            &unit(&tokenizer.codebook),
            &likenesses.argmax(-1, false),
            -1,
            false,
            false,
        );
        // The gradient goes straight through the choice.
        let made = tokenizer.pixels(&(&directions + (&codes - &directions).detach()));

        let apart = |a: &Tensor, b: &Tensor| {
            (a - b.detach()).square().sum_dim_intlist(-1, false, None).mean(Kind::Float)
        };
        let nearness = apart(&codes, &directions) + COMMITMENT * apart(&directions, &codes);
        let shares = (likenesses * SHARPNESS).softmax(-1, Kind::Float).mean_dim(
            [0, 1].as_slice(),
            false,
            None,
        );
        let unevenness = (self.config.codes as f64).ln() - entropy(&shares);
        let (pixels, codes) =
            (made.mse_loss(real, Reduction::Mean), NEARNESS * nearness + EVENNESS * unevenness);
        let none = || pixels.zeros_like();
        let perceptual = self.perceptual.as_ref().map_or_else(none, |it| it.distance(&made, real));
        let critic = self.critic.as_ref().filter(|_| is_late);
        let [fooling, judging] =
            critic.map_or_else(|| [none(), none()], |it| it.losses(real, &made));
        let adversarial = self.config.adversarial * (&fooling + &judging);
        let all = &pixels + self.config.perceptual * &perceptual + &codes + adversarial;
        [all, pixels, perceptual, codes, fooling, judging]
    }
}
