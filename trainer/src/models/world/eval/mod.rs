//! WHAM's three measures: consistency, diversity and persistency.

mod diversity;
mod features;
mod frechet;
mod persistency;
mod picture;
mod turning;

use std::{
    cell::OnceCell,
    path::{Path, PathBuf},
    time::Instant,
};

use anyhow::{Context, Result, ensure};
use playtrace_loader::Filter;
use playtrace_schemas::run::{PREDICTIONS_FILE, SCORES_FILE};
use playtrace_util::progress::Progress;
use serde::Serialize;
use tch::{Device, Kind, Tensor};

use super::{
    Fidelity, UNUSABLE_FLAGS, World,
    clips::Clips,
    model::{Dice, Rollout},
    training::open_data,
};
use crate::{
    data::{Data, Lineage},
    models::wam::eval::{digest_of_frames, other_play, save_json},
    nn::{
        random::{Purpose, stream},
        tensors,
    },
};
use features::Features;
pub use features::for_imagenet;

/// Bounds what a batch of rollouts keeps.
const CELLS_AT_A_TIME: i64 = 2048;
const FRAMES_TIMED: i64 = 20;

/// What describes a clip, for the Fréchet distance.
pub enum Encoder {
    /// DINOv2, by its name or folder; by default the small one.
    Dino(Option<String>),
    /// I3D, as TorchScript.
    I3d(PathBuf),
    None,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Beside {
    pub model: f64,
    /// What real play scores, or its frames through the tokenizer: a model can hardly do better.
    pub floor: f64,
    /// What takes no model at all.
    pub baseline: f64,
}

#[derive(Debug, Serialize)]
pub struct Evaluation {
    pub model: String,
    pub step: u64,
    /// What was scored, if not the run's own held-out clips.
    pub corpus: Option<String>,
    /// A hash of the frames that were scored. Only scores with the same one can be compared.
    pub scored_on: String,
    pub clips: i64,
    /// Of each rollout, after its context.
    pub frames: i64,
    pub tokenizer: Fidelity,
    pub psnr: Beside,
    /// Its name is the encoder's, and there is at most one of the two.
    pub encoder: Option<String>,
    pub frechet_distance: Option<Beside>,
    pub fvd: Option<Beside>,
    /// The same with every clip through the tokenizer, whose blur then counts against none.
    pub tokenized_distance: Option<Beside>,
    /// The share of forced turns that the picture follows. `None` if nothing in the play turns.
    pub turns: Option<Beside>,
    pub wasserstein_distance: Option<Beside>,
    /// The share of objects that last a second, pasted into one frame and into five.
    pub persistency_1: Option<Beside>,
    pub persistency_5: Option<Beside>,
    /// One at a time, with a full context, decoded.
    pub frames_per_second: f64,
    pub picture: String,
}

/// What a rollout is told after its context.
enum Told<'a> {
    /// Raw actions, `[clips, frames, slots]`.
    Actions(&'a Tensor),
    /// It draws its own, for so many frames.
    Nothing(i64),
}

struct Trial<'a> {
    world: &'a World,
    clips: Clips,
    context: i64,
    /// The rollouts of still scenes with nothing pasted in.
    control: OnceCell<Tensor>,
    progress: &'a dyn Progress,
}

impl World {
    /// Scores it on the clips that its run holds, or on what it never trained on in `corpus`.
    pub fn evaluate(
        &self,
        corpus: Option<&Path>,
        encoder: &Encoder,
        progress: &dyn Progress,
    ) -> Result<Evaluation> {
        let (_no_gradient, manifest) = (tch::no_grad_guard(), &self.run.manifest);
        let (clips, context) =
            (self.clips(corpus, progress)?, manifest.config.model.context as i64);
        let features = Features::open(encoder, self.model.params.device, progress)?;
        let trial = Trial { world: self, clips, context, control: OnceCell::new(), progress };
        let (prompts, done) = trial.prompts(&trial.clips);
        let (real, forced) = (
            trial.clips.frames.slice(1, context, None, 1),
            trial.clips.actions.slice(1, context - 1, -1, 1),
        );
        let [made, _] = trial.roll("consistency", (&prompts, &done), Told::Actions(&forced));
        let repeated = prompts.narrow(1, -1, 1).expand_as(&real);
        let rivals = [&made, &trial.through_tokenizer(&real), &repeated];
        let distances = features.as_ref().filter(|_| trial.clips.count() > 1).map(|features| {
            progress.stage("describing", 0, 5);
            let described = |clips: &Tensor| features.of(clips).inspect(|_| progress.advance(""));
            let [model, tokenized, still] = rivals.map(described);
            let (rivals, real) = ([model?, tokenized?, still?], described(&real)?);
            let ([model, tokenized, _], still) =
                (&rivals, described(&trial.through_tokenizer(&repeated))?);
            anyhow::Ok((
                Beside::of(rivals.each_ref().map(|it| frechet::distance(it, &real))),
                Beside::of([model, tokenized, &still].map(|it| frechet::distance(it, tokenized))),
            ))
        });
        let (frechet, tokenized_distance) = distances.transpose()?.unzip();
        let is_i3d = matches!(encoder, Encoder::I3d(_));
        let (turns, pastes) = (trial.turns(), [1, 5].map(|edited| trial.pastes(edited)));

        fs_err::create_dir_all(self.run.eval_folder())?;
        let picture = self.run.folder.join(PREDICTIONS_FILE);
        picture::draw(&prompts, [&real, &made], turns.as_ref(), pastes[1].as_ref())
            .save(&picture)?;
        let [persistency_1, persistency_5] = pastes.map(|pastes| Some(pastes?.score));
        let evaluation = Evaluation {
            model: manifest.header.model.clone(),
            step: self.step,
            corpus: corpus.map(|corpus| corpus.display().to_string()),
            scored_on: digest_of_frames(&trial.clips.frames),
            clips: trial.clips.count(),
            frames: real.size()[1],
            tokenizer: self.tokenizer.fidelity(&trial.clips.frames),
            psnr: Beside::of(rivals.map(|frames| psnr(frames, &real))),
            encoder: features.map(|features| features.name),
            frechet_distance: frechet.filter(|_| !is_i3d),
            fvd: frechet.filter(|_| is_i3d),
            tokenized_distance,
            turns: turns.map(|turns| turns.score),
            wasserstein_distance: trial.diversity()?,
            persistency_1,
            persistency_5,
            frames_per_second: trial.speed(),
            picture: picture.display().to_string(),
        };
        save_json(&self.run.folder, &self.run.folder.join(SCORES_FILE), &evaluation)?;
        Ok(evaluation)
    }

    fn clips(&self, corpus: Option<&Path>, progress: &dyn Progress) -> Result<Clips> {
        let (manifest, folder) = (&self.run.manifest, self.run.folder.display());
        let Some(corpus) = corpus else {
            let lineage = Lineage::Begun { record: &manifest.trained_on, run: &self.run.folder };
            let open =
                |corpora: &[PathBuf]| open_data(corpora, &manifest.config, lineage, progress);
            let fingerprint = &manifest.data_fingerprint;
            if let Some(data) =
                Data::after_exclusions(&manifest.header, fingerprint, open, progress)?
            {
                let (dataset, spans) = data.held_out();
                return Clips::collect(manifest, dataset, spans)?
                    .with_context(|| format!("{folder} has no held-out play left; give --corpus"));
            }
            ensure!(
                self.run.held_out().exists(),
                "{folder} has no held-out clips; give --corpus with other play"
            );
            return Clips::load(&self.run.held_out());
        };
        let filter = Filter { unusable_flags: &UNUSABLE_FLAGS, ..Filter::default() };
        let dataset =
            other_play(corpus, &filter, manifest.rate, &manifest.actions.layout, progress)?;
        Clips::collect(manifest, &dataset, &manifest.trained_on.unseen_in(&dataset))?.with_context(|| {
            let steps = manifest.config.frames()[1] * manifest.actions.stride;
            format!("{} has no {steps} consecutive steps that the run did not train on; give other play", corpus.display())
        })
    }
}

impl Beside {
    fn of([model, floor, baseline]: [f64; 3]) -> Self {
        Self { model, floor, baseline }
    }
}

impl Trial<'_> {
    /// The frames of their contexts, and the raw actions after each.
    fn prompts(&self, clips: &Clips) -> (Tensor, Tensor) {
        (clips.frames.narrow(1, 0, self.context), clips.actions.narrow(1, 0, self.context))
    }

    /// At most `most` of those that are gameplay throughout, evenly spread.
    fn gameplay(&self, most: i64) -> Option<Clips> {
        let all = self.clips.is_gameplay.all_dim(1, false).nonzero().flatten(0, -1);
        let (count, taken) = (all.size()[0], all.size()[0].min(most));
        let places: Vec<i64> = (0..taken).map(|nth| nth * count / taken).collect();
        (taken > 0).then(|| self.clips.chosen(&all.index_select(0, &Tensor::from_slice(&places))))
    }

    /// Raw, `[clips, frames, slots]`.
    fn idle(&self, clips: i64, frames: i64) -> Tensor {
        Tensor::from_slice(&self.world.run.manifest.actions.layout.idle())
            .repeat([clips, frames, 1])
    }

    fn through_tokenizer(&self, frames: &Tensor) -> Tensor {
        self.world.tokenizer.decode(&self.world.tokenizer.encode(frames))
    }

    fn tokens(&self, raw: &Tensor) -> Tensor {
        let (actions, values) = (&self.world.run.manifest.actions, tensors::values(raw));
        let tokens: Vec<i64> =
            values.chunks(actions.slots()).flat_map(|raw| actions.tokens(raw)).collect();
        Tensor::from_slice(&tokens).view_as(raw)
    }

    fn dice(&self, purpose: u64, temperature: f64) -> Dice {
        Dice {
            random: stream(self.world.run.manifest.header.seed, Purpose::Evaluation, purpose),
            temperature,
        }
    }

    /// The pictures that follow each prompt, and the tokens of the actions that led to them.
    fn roll(&self, title: &str, (prompts, done): (&Tensor, &Tensor), told: Told) -> [Tensor; 2] {
        let (World { tokenizer, model, run, .. }, config) =
            (self.world, &self.world.run.manifest.config);
        let (frames, forced) = match told {
            Told::Actions(raw) => (raw.size()[1], Some(self.tokens(raw))),
            Told::Nothing(frames) => (frames, None),
        };
        let (at_a_time, count) =
            ((CELLS_AT_A_TIME / config.side().pow(2)).max(1), prompts.size()[0]);
        let (mut for_frames, mut for_actions) =
            (self.dice(0, run.manifest.config.temperature), self.dice(1, 1.0));
        self.progress.stage(title, 0, (count as u64).div_ceil(at_a_time as u64) * frames as u64);
        let (mut pictures, mut actions) = (Vec::new(), Vec::new());
        for first in (0..count).step_by(at_a_time as usize) {
            let own = |all: &Tensor| all.slice(0, first, first + at_a_time, 1);
            let mut rollout =
                Rollout::after(model, &tokenizer.encode(&own(prompts)), &self.tokens(&own(done)));
            let step = |time| {
                let action = match &forced {
                    Some(all) => {
                        let action = own(all).select(1, time);
                        rollout.force(&action);
                        action
                    }
                    None => rollout.act(&mut for_actions).to(Device::Cpu),
                };
                self.progress.advance("");
                (rollout.imagine(&mut for_frames), action)
            };
            let (drawn, taken): (Vec<_>, Vec<_>) = (0..frames).map(step).unzip();
            pictures.push(tokenizer.decode(&Tensor::stack(&drawn, 1)));
            actions.push(Tensor::stack(&taken, 1));
        }
        [pictures, actions].map(|all| Tensor::cat(&all, 0))
    }

    /// By the median frame.
    fn speed(&self) -> f64 {
        let (World { tokenizer, model, run, .. }, (prompts, done)) =
            (self.world, self.prompts(&self.clips));
        let (done, mut dice) =
            (self.tokens(&done.narrow(0, 0, 1)), self.dice(0, run.manifest.config.temperature));
        let mut rollout = Rollout::after(model, &tokenizer.encode(&prompts.narrow(0, 0, 1)), &done);
        let time = |_| {
            let began = Instant::now();
            rollout.force(&done.select(1, -1));
            drop(tokenizer.decode(&rollout.imagine(&mut dice)));
            began.elapsed()
        };
        let mut times: Vec<_> = (0..FRAMES_TIMED).map(time).collect();
        times.sort();
        times[times.len() / 2].as_secs_f64().recip()
    }
}

/// Of the mean squared error over all of some pictures, in bytes.
pub fn psnr(made: &Tensor, real: &Tensor) -> f64 {
    let squares = |(made, real): (&Tensor, &Tensor)| {
        (made.to_kind(Kind::Float) - real).square().sum(Kind::Double).double_value(&[])
    };
    let sum: f64 = made.unbind(0).iter().zip(&real.unbind(0)).map(squares).sum();
    // A perfect copy counts as good to a rounding.
    10.0 * (255.0f64.powi(2) / (sum / real.numel() as f64).max(1.0 / 12.0)).log10()
}

fn share(flags: &Tensor) -> f64 {
    flags.mean(Kind::Double).double_value(&[])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_of_a_tenth_is_twenty_decibels() {
        let real = Tensor::from_slice(&[[100u8, 200]; 3].concat()).view([3, 2]);
        assert!((psnr(&(real.to_kind(Kind::Float) - 25.5), &real) - 20.0).abs() < 1e-9);
    }
}
