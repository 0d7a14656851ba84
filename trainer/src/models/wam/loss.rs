//! The training loss: flow matching on video and actions, plus the losses of mode and history.
//!
//! Flow matching mixes data with noise as `x_σ = (1 − σ) x + σ ε`, and the model learns the velocity
//! `ε − x`.

use playtrace_loader::MOTION_AXES;
use rand::{RngExt, SeedableRng};
use rayon::prelude::*;
use tch::{Kind, Reduction, Tensor};

use super::{
    batch::Batch,
    config::Config,
    history::History,
    model::{Noisy, Observed, Output, Shape, Wam},
    window::{ACTIONS, ALL_PLANS, BLOCK, PLANS},
};
use crate::nn::{
    ActivationCheckpoint, MapTensors, cat, join, map_tensors,
    random::{self, Random},
    split, tensors, vector,
};

pub const LOSS_NAMES: [&str; 6] =
    ["loss", "loss_video", "loss_motion", "loss_keys", "loss_mode", "loss_history"];

const MODE_LOSS_WEIGHT: f64 = 0.05;
const HISTORY_LOSS_WEIGHT: f64 = 0.5;
/// The shift moves noise levels toward 1, where the choice of what to do is made.
const SHIFT: f64 = 5.0;
/// A plan of pure noise gives nothing of its actions away, so the model must read them from what it
/// sees. The paper gives such a plan no weight.
const PURE_NOISE_WEIGHT: f64 = 2.0;

impl Wam {
    /// Returns the losses in the order of [`LOSS_NAMES`]. `totals` are from [`Totals::divisors`].
    pub fn losses<'a>(
        &'a self,
        batch: &Batch,
        noise: &TrainingNoise,
        totals: &Tensor,
        checkpoint: &mut ActivationCheckpoint<'a>,
    ) -> [Tensor; 6] {
        self.losses_and_output(batch, noise, totals, checkpoint).0
    }

    pub fn losses_and_output<'a>(
        &'a self,
        batch: &Batch,
        noise: &TrainingNoise,
        totals: &Tensor,
        checkpoint: &mut ActivationCheckpoint<'a>,
    ) -> ([Tensor; 6], Output) {
        // 1. Add noise to each plan's own copy of its targets, `[B, plans × blocks, T, values]`.
        let video_plans = &noise.video_plans;
        let [windows, with_history, steps] = split(totals, 0).map(|total| total.squeeze());
        let actions = self.plan_targets(&batch.actions, &ALL_PLANS);
        let (action, action_velocity) = noise.action.add_to(&actions);
        let future = batch.tokens.slice(1, 1, None, 1);
        let video = (!video_plans.is_empty())
            .then(|| noise.video.add_to(&self.plan_targets(&future, video_plans)));

        // 2. Predict the velocities. Dropout takes history, the task or the state from some windows.
        let (history, history_loss) = self.history_and_its_loss(batch, &noise.cycles);
        let keeps = |column| noise.keeps.narrow(1, column, 1);
        let observed = Observed {
            history: history.as_ref(),
            latents: batch.tokens.narrow(1, 0, PLANS as i64),
            frames: batch.newest.as_ref(),
            task: batch.task.as_ref().map(|task| task * keeps(0)),
            state: batch.state.as_ref().map(|state| state * keeps(1).unsqueeze(2)),
        };
        let noisy_video = video.as_ref().map(|(noisy, _)| noisy);
        let output = self.forward(&observed, &action, noisy_video, video_plans, checkpoint);

        // 3. Score the actions. Each loss is a mean over its own dimensions, so two axes of motion
        // weigh as much as twenty keys. A step of unknown mode teaches no action, and one of unknown
        // motion teaches nothing of the mouse.
        let modes = self.plan_targets(&batch.modes, &ALL_PLANS); // [B, plans × blocks, BLOCK, 1]
        let is_known = modes.ge(0.0).to_kind(Kind::Float);
        let mean_where_known = |errors: &Tensor| {
            let dimensions = errors.size()[3].max(1) as f64;
            (errors * &is_known).sum(Kind::Float) / (&steps * dimensions)
        };
        let predicted = output.routed(&modes.gt(0.0));
        let mut weights = loss_weight(&action.sigma);
        if self.config.loss.pure_noise > 0.0 {
            weights += action.sigma.ge(1.0).unsqueeze(-1).unsqueeze(-1) * PURE_NOISE_WEIGHT;
        }
        let errors = (predicted - action_velocity).square() * weights;
        let has_motion = self.plan_targets(&batch.has_motion, &ALL_PLANS);
        let mouse = errors.slice(3, 0, MOTION_AXES as i64, 1) * has_motion;
        let pad = errors.slice(3, MOTION_AXES as i64, self.shape.continuous, 1);
        let motion = mean_where_known(&cat([mouse, pad], 3));
        let keys = mean_where_known(&errors.slice(3, self.shape.continuous, None, 1));
        let is_gui = modes.clamp_min(0.0);
        let gui_logit = output.gui_logit.to_kind(Kind::Float);
        let cross_entropy = Tensor::binary_cross_entropy_with_logits::<Tensor>;
        let mode_errors = cross_entropy(&gui_logit, &is_gui, None, None, Reduction::None);
        let mode = mean_where_known(&mode_errors);

        // 4. Score the video and the history, and add all up.
        let video = output.video.as_ref().zip(video).map(|(predicted, (noisy, velocity))| {
            let errors = predicted.mse_loss(&velocity, Reduction::None);
            let errors = errors.mean_dim([2, 3].as_slice(), true, Kind::Float); // [B, blocks, 1, 1]
            let share = windows.reciprocal() * is_known.size()[0];
            (errors * loss_weight(&noisy.sigma)).mean(Kind::Float) * share
        });
        let history = history_loss.map(|sum| sum / with_history);
        let [video, history] = [video, history].map(|loss| loss.unwrap_or(mode.zeros_like()));
        let total = &video * self.config.loss.video + &motion + &keys + &mode * MODE_LOSS_WEIGHT;
        ([total + &history * HISTORY_LOSS_WEIGHT, video, motion, keys, mode, history], output)
    }

    /// Takes the blocks of each of `plans` from a window's `[B, BLOCKS, …]`, side by side.
    fn plan_targets(&self, blocks: &Tensor, plans: &[usize]) -> Tensor {
        let count = self.blocks_per_plan() as i64;
        join(plans.iter().map(|&plan| blocks.narrow(1, plan as i64, count)), 1)
    }

    /// The model sees only the `kept` newest cycles. The history loss uses every cycle.
    fn history_and_its_loss(
        &self,
        batch: &Batch,
        kept: &Tensor,
    ) -> (Option<History>, Option<Tensor>) {
        let (Some(encoder), Some((segments, counts))) = (&self.history, &batch.segments) else {
            return (None, None);
        };
        let counts =
            if self.config.history.dropout > 0.0 { vec![counts, kept] } else { vec![counts] };
        let history = encoder.forward(&encoder.pool(segments), &Tensor::stack(&counts, 0));
        let mut histories = history.chunks(counts.len());
        let loss = encoder.loss(&histories[0], &batch.tokens.select(1, 0));
        (histories.pop(), Some(loss))
    }

    /// Draws the noise and counts the totals for a batch that is a whole update.
    pub fn draw_noise(&self, batch: &Batch, random: &mut Random) -> (TrainingNoise, Tensor) {
        let mut windows = Vec::new();
        let mut totals = Totals::default();
        for (window, modes) in tensors::values(&batch.modes).chunks(ACTIONS).enumerate() {
            let cycles = batch
                .segments
                .as_ref()
                .map_or(0, |(_, counts)| counts.int64_value(&[window as i64]) as usize);
            totals.count(&self.config, cycles, |step| modes[step] >= 0.0);
            windows.push((Random::from_seed(random.random()), cycles));
        }
        let noise = TrainingNoise::draw(&self.config, self.shape, random, windows);
        (noise, totals.divisors()).upload(self.params.device)
    }
}

/// Turns uniform numbers into noise levels σ.
pub fn shift(uniform: &Tensor) -> Tensor {
    uniform * SHIFT / (uniform * (SHIFT - 1.0) + 1.0)
}

/// The weight is a bell that is zero at both ends, with a mean of 1 over the shifted noise levels.
fn loss_weight(sigma: &Tensor) -> Tensor {
    let bell = ((sigma - 0.5).square() * -2.0).exp() - (-0.5f64).exp();
    (bell / 0.1895).unsqueeze(-1).unsqueeze(-1)
}

/// The random numbers that noise the blocks of some plans.
pub struct FlowNoise {
    /// The noise levels before they are shifted, from 0 to 1.
    pub uniform: Tensor, // [B, plans × blocks]
    pub noise: Tensor, // [B, plans × blocks, T, values]
}

impl FlowNoise {
    /// Returns `x` with each block at its own noise level, and the true velocity there.
    fn add_to(&self, x: &Tensor) -> (Noisy, Tensor) {
        let sigma = shift(&self.uniform);
        let velocity = &self.noise - x;
        let values = x.addcmul(&sigma.unsqueeze(-1).unsqueeze(-1), &velocity);
        (Noisy { values, sigma }, velocity)
    }
}

/// Draws noise and adds it to `x`. Returns the result and the true velocity there.
pub fn add_noise(x: &Tensor, random: &mut Random) -> (Noisy, Tensor) {
    let uniform = random::uniform(random, &x.size()[..2]).to(x.device());
    FlowNoise { uniform, noise: random::normal(random, &x.size()).to(x.device()) }.add_to(x)
}

/// All that is random in training on some windows. It is drawn on the CPU ahead of its use, and for
/// each window by itself, so it does not matter how windows are shared among passes and processes.
pub struct TrainingNoise {
    /// The plans that predict video, in ascending order.
    pub video_plans: Vec<usize>,
    pub video: FlowNoise,
    pub action: FlowNoise,
    /// `[B, 2]`: the first column is 1 where a window keeps its task, and the second its state.
    pub keeps: Tensor,
    /// `[B]`: the number of cycles of history that each window keeps.
    pub cycles: Tensor,
}

map_tensors!(TrainingNoise { video, action, keeps, cycles; video_plans });
map_tensors!(FlowNoise { uniform, noise });

impl TrainingNoise {
    /// All windows of an update have the same `shared` generator. Each of `windows` is a generator
    /// of its own, with the window's number of cycles of history.
    pub fn draw(
        config: &Config,
        shape: Shape,
        shared: &mut Random,
        windows: Vec<(Random, usize)>,
    ) -> Self {
        let first = shared.random_range(0..PLANS);
        let has_video = |plan: &usize| {
            config.loss.video > 0.0 && (plan + PLANS - first) % PLANS < config.loss.video_plans
        };
        let video_plans: Vec<usize> = (0..PLANS).filter(has_video).collect();
        let (mut randoms, mut cycles): (Vec<_>, Vec<_>) = windows.into_iter().unzip();
        for (random, count) in randoms.iter_mut().zip(&mut cycles) {
            if random.random_bool(config.history.dropout) {
                *count = random.random_range(0..=*count);
            }
        }
        let dropouts = [config.text.dropout, config.state.dropout];
        let keeps = per_window(&mut randoms, &[2], |random, column| {
            f32::from(!random.random_bool(dropouts[column]))
        });
        let mut flow_noise = |plans: usize, tokens: i64, values: i64| {
            let shape = [(plans * config.blocks_per_plan()) as i64, tokens, values];
            FlowNoise {
                uniform: per_window(&mut randoms, &shape[..1], |random, _| random.random()),
                noise: per_window(&mut randoms, &shape, |random, _| random::normal_scalar(random)),
            }
        };
        let mut action = flow_noise(PLANS, BLOCK as i64, shape.actions);
        let video = flow_noise(video_plans.len(), config.grid().count(), config.token_values());
        if config.loss.pure_noise > 0.0 {
            let is_pure = per_window(&mut randoms, &[PLANS as i64], |random, _| {
                f32::from(random.random_bool(config.loss.pure_noise))
            });
            let blocks = config.blocks_per_plan() as i64;
            action.uniform =
                action.uniform.maximum(&is_pure.repeat_interleave_self_int(blocks, 1, None));
        }
        let cycles = vector(cycles.into_iter().map(|count| count as i64));
        Self { video_plans, video, action, keeps, cycles }
    }

    /// Turns into pure noise each block of actions that `lacks_input`, given its window and its
    /// number. The loss skips such steps, but other actions attend to them, and so does video under
    /// the joint mask. Those would otherwise be told that the player did nothing.
    pub fn hide_actions(&mut self, config: &Config, lacks_input: impl Fn(usize, usize) -> bool) {
        let uniform = &mut self.action.uniform;
        let mut hidden = Vec::new();
        for window in 0..uniform.size()[0] as usize {
            let blocks = (0..PLANS).flat_map(|plan| plan..plan + config.blocks_per_plan());
            hidden.extend(blocks.map(|block| lacks_input(window, block)));
        }
        *uniform = uniform.masked_fill(&Tensor::from_slice(&hidden).view_as(uniform), 1.0);
    }
}

/// Fills `[B, …shape]`. `value` is given a window's generator, and the index within the window.
fn per_window(
    randoms: &mut [Random],
    shape: &[i64],
    value: impl Fn(&mut Random, usize) -> f32 + Sync,
) -> Tensor {
    let length = shape.iter().product::<i64>() as usize;
    let mut values = vec![0.0; randoms.len() * length];
    let shape = [&[randoms.len() as i64], shape].concat();
    values.par_chunks_mut(length.max(1)).zip(randoms).for_each(|(values, random)| {
        values.iter_mut().enumerate().for_each(|(index, slot)| *slot = value(random, index));
    });
    Tensor::from_slice(&values).view(&*shape)
}

/// The counts that an update's losses are means over. Every pass divides by these, so the passes'
/// losses add up to those of one pass over all the windows.
#[derive(Clone, Copy, Debug, Default)]
pub struct Totals {
    windows: f64,
    with_history: f64,
    /// The steps of known mode, counted once for each plan that has them.
    steps: f64,
}

impl Totals {
    /// Counts one window, which has so many `cycles` of history.
    pub fn count(&mut self, config: &Config, cycles: usize, has_mode: impl Fn(usize) -> bool) {
        let steps = (0..PLANS).flat_map(|plan| plan * BLOCK..plan * BLOCK + config.model.plan);
        self.steps += steps.filter(|&step| has_mode(step)).count() as f64;
        self.with_history += f64::from(cycles > 0);
        self.windows += 1.0;
    }

    /// Returns the three counts, none below 1. They are a tensor, since a graph would fix a number.
    pub fn divisors(&self) -> Tensor {
        vector([self.windows, self.with_history, self.steps].map(|count| count.max(1.0) as f32))
    }
}

#[cfg(test)]
mod tests {
    use tch::Device;

    use super::*;
    use crate::config::Settings;

    #[test]
    fn the_weight_has_mean_one_and_vanishes_at_both_ends() {
        let uniform = Tensor::linspace(0.0, 1.0, 10_001, (Kind::Double, Device::Cpu));
        let weights = loss_weight(&shift(&uniform)).flatten(0, -1);
        assert!((weights.mean(Kind::Double).double_value(&[]) - 1.0).abs() < 2e-3);
        assert!([0, 10_000].iter().all(|&end| weights.double_value(&[end]).abs() < 1e-12));
    }

    #[test]
    fn the_share_of_plans_that_is_asked_for_is_pure_noise_in_both_blocks() {
        let config = Config::miniature().with_changes("loss.pure_noise = 0.3").unwrap();
        let shape = Shape { actions: 3, continuous: 2, text: 0, state: 0 };
        let random = |index| random::stream(0, random::Purpose::Window, index);
        let windows = (1..=400).map(|index| (random(index), 0)).collect();
        let noise = TrainingNoise::draw(&config, shape, &mut random(0), windows);
        let [first, second] = split(&shift(&noise.action.uniform).ge(1.0).view([-1, 2]), 1);
        assert_eq!(first, second);
        assert!((first.mean(Kind::Double).double_value(&[]) - 0.3).abs() < 0.04);
    }
}
