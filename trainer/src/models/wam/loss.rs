//! What training lowers.

use playtrace_loader::MOTION_AXES;
use rand::{RngExt, SeedableRng};
use tch::{Kind, Reduction, Tensor};

use super::{
    Batch, Chance, Output, Wam,
    chance::Blur,
    flow::{blurred, weight},
    history::Recall,
    window::{ACTIONS, BLOCK, PLANS},
};
use crate::{
    config::Config,
    nn::{checkpoint::Tape, random::Random, tensors},
};

pub const LOSS_NAMES: [&str; 6] =
    ["loss", "loss_video", "loss_motion", "loss_keys", "loss_mode", "loss_history"];

const MODE_LOSS_WEIGHT: f64 = 0.05;
const HISTORY_LOSS_WEIGHT: f64 = 0.5;

/// What the losses of an update are means over. Each pass divides by these, so that their losses
/// add up to those of one pass with all its windows.
#[derive(Clone, Copy, Default)]
pub struct Totals {
    windows: f64,
    with_history: f64,
    /// Of known mode, and counted for each plan that has them.
    steps: f64,
}

impl Totals {
    /// Counts a window with so many `cycles` of history.
    pub fn count(&mut self, config: &Config, cycles: usize, has_mode: impl Fn(usize) -> bool) {
        let steps = (0..PLANS).flat_map(|plan| plan * BLOCK..plan * BLOCK + config.model.plan);
        self.steps += steps.filter(|&step| has_mode(step)).count() as f64;
        self.with_history += f64::from(cycles > 0);
        self.windows += 1.0;
    }
}

impl Wam {
    /// In the order of [`LOSS_NAMES`]. Each part is a mean over its own dimensions, so that two
    /// axes of motion weigh as much as twenty keys. Steps of unknown mode teach no action, and those
    /// of unknown motion teach nothing of the mouse.
    pub fn losses<'a>(
        &'a self,
        batch: &Batch,
        drawn: (&Chance, Totals),
        tape: &mut Tape<'a>,
    ) -> [Tensor; 6] {
        self.losses_and_output(batch, drawn, tape).0
    }

    pub fn losses_and_output<'a>(
        &'a self,
        batch: &Batch,
        (chance, totals): (&Chance, Totals),
        tape: &mut Tape<'a>,
    ) -> ([Tensor; 6], Output) {
        let (recall, history) = self.recall_and_its_loss(batch, &chance.cycles);
        let all_plans: Vec<usize> = (0..PLANS).collect();
        let noised = |blocks: &Tensor, plans: &[usize], Blur { uniform, noise }: &Blur| {
            blurred(&self.of_plans(blocks, plans), uniform, noise)
        };
        let (action, velocity) = noised(&batch.actions, &all_plans, &chance.action);
        let (plans, future) = (&*chance.video_plans, batch.tokens.slice(1, 1, None, 1));
        let frames = (!plans.is_empty()).then(|| noised(&future, plans, &chance.video));
        let output = self.predict_window(
            (&thinned(batch, &chance.keeps), recall.as_ref()),
            &action,
            frames.as_ref().map(|(noisy, _)| (noisy, plans)),
            tape,
        );

        let modes = self.of_plans(&batch.modes, &all_plans);
        let known = modes.ge(0.0).to_kind(Kind::Float);
        let over_known = |errors: &Tensor| {
            let dimensions = errors.size()[3].max(1) as f64;
            (errors * &known).sum(Kind::Float) / (totals.steps.max(1.0) * dimensions)
        };
        let errors = (output.routed(&modes.gt(0.0)) - velocity).square() * weight(&action.sigma);
        let mouse = errors.slice(3, 0, MOTION_AXES as i64, 1)
            * self.of_plans(&batch.has_motion, &all_plans);
        let pad = errors.slice(3, MOTION_AXES as i64, self.shape.continuous, 1);
        let motion = over_known(&Tensor::cat(&[mouse, pad], 3));
        let keys = over_known(&errors.slice(3, self.shape.continuous, None, 1));
        let mode = over_known(&output.gui_logit.binary_cross_entropy_with_logits::<Tensor>(
            &modes.clamp_min(0.0),
            None,
            None,
            Reduction::None,
        ));
        let video = output.video.as_ref().zip(frames).map(|(predicted, (noisy, velocity))| {
            let errors = predicted.mse_loss(&velocity, Reduction::None);
            let of_blocks = errors.mean_dim([2, 3].as_slice(), true, Kind::Float);
            let share = known.size()[0] as f64 / totals.windows;
            (of_blocks * weight(&noisy.sigma)).mean(Kind::Float) * share
        });
        let history = history.map(|sum| sum / totals.with_history);
        let [video, history] = [video, history].map(|loss| loss.unwrap_or(mode.zeros_like()));
        let total = &video * self.config.loss.video + &motion + &keys + &mode * MODE_LOSS_WEIGHT;
        ([total + &history * HISTORY_LOSS_WEIGHT, video, motion, keys, mode, history], output)
    }

    /// For a batch that is a whole update.
    pub fn chance_for(&self, batch: &Batch, random: &mut Random) -> (Chance, Totals) {
        let (mut windows, mut totals) = (Vec::new(), Totals::default());
        for (window, modes) in tensors::values(&batch.modes).chunks(ACTIONS).enumerate() {
            let cycles = batch.segments.as_ref().map_or(0, |(_, counts)| counts[window]);
            totals.count(&self.config, cycles, |step| modes[step] >= 0.0);
            windows.push((Random::from_seed(random.random()), cycles));
        }
        (Chance::draw((&self.config, self.shape), random, windows).to(self.params.device), totals)
    }

    /// Some windows have `kept` only their newest segments, but the loss is of all that they had.
    fn recall_and_its_loss(
        &self,
        batch: &Batch,
        kept: &[usize],
    ) -> (Option<Recall>, Option<Tensor>) {
        let Some((history, (segments, counts))) =
            self.history.as_ref().zip(batch.segments.as_ref())
        else {
            return (None, None);
        };
        let segments = history.pooled(segments);
        let recall = history.recall(&segments, counts);
        let loss = recall.as_ref().map(|recall| history.loss(recall, &batch.tokens.select(1, 0)));
        (if kept == counts { recall } else { history.recall(&segments, kept) }, loss)
    }
}

/// Some windows lose their task, and some their state.
fn thinned(batch: &Batch, keeps: &Tensor) -> Batch {
    Batch {
        task: batch.task.as_ref().map(|task| task * keeps.narrow(1, 0, 1)),
        state: batch.state.as_ref().map(|state| state * keeps.narrow(1, 1, 1).unsqueeze(2)),
        tokens: batch.tokens.shallow_clone(),
        newest: batch.newest.as_ref().map(Tensor::shallow_clone),
        actions: batch.actions.shallow_clone(),
        modes: batch.modes.shallow_clone(),
        has_motion: batch.has_motion.shallow_clone(),
        segments: None,
    }
}
