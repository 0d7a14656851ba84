//! All that is random in training on some windows. It is drawn on the CPU, ahead of its use, and
//! for each window by itself, so that it does not matter how windows are shared out.

use playtrace_torch::upload;
use rand::RngExt;
use rayon::prelude::*;
use tch::{Device, Tensor};

use super::{
    Shape,
    window::{BLOCK, PLANS},
};
use crate::{
    config::Config,
    nn::random::{self, Random},
};

pub struct Chance {
    /// The plans that predict video, rising.
    pub video_plans: Vec<usize>,
    pub video: Blur,
    pub action: Blur,
    /// `[B, 2]`: 1 where a window keeps its task, and its state.
    pub keeps: Tensor,
    /// How many of its cycles of history each window keeps.
    pub cycles: Vec<usize>,
}

/// For the blocks of some plans, side by side.
pub struct Blur {
    /// `[B, plans × blocks]`, in [0, 1): the noise levels before they are shifted.
    pub uniform: Tensor,
    /// `[B, plans × blocks, T, values]`.
    pub noise: Tensor,
}

impl Chance {
    /// `shared` is the same for all the windows of an update. Each window has a generator of its
    /// own, and so many cycles of history.
    pub fn draw(
        (config, shape): (&Config, Shape),
        shared: &mut Random,
        windows: Vec<(Random, usize)>,
    ) -> Self {
        let first = shared.random_range(0..PLANS);
        let has_video = |plan: &usize| {
            config.loss.video > 0.0 && (plan + PLANS - first) % PLANS < config.loss.video_plans
        };
        let video_plans: Vec<usize> = (0..PLANS).filter(has_video).collect();
        let keep = |(random, count): &mut (Random, usize)| {
            let drops = random.random_bool(config.history.dropout);
            if drops { random.random_range(0..=*count) } else { *count }
        };
        let mut windows = windows;
        let cycles = windows.iter_mut().map(keep).collect();
        let mut randoms: Vec<Random> = windows.into_iter().map(|(random, _)| random).collect();
        let dropouts = [config.text.dropout, config.state.dropout];
        let keeps = for_each(&mut randoms, &[2], |random, place| {
            f32::from(!random.random_bool(dropouts[place]))
        });
        let mut blur = |plans: usize, [tokens, values]: [i64; 2]| {
            let blocks = (plans * config.blocks_per_plan()) as i64;
            Blur {
                uniform: for_each(&mut randoms, &[blocks], |random, _| random.random()),
                noise: for_each(&mut randoms, &[blocks, tokens, values], |random, _| {
                    random::one_normal(random)
                }),
            }
        };
        let [side, values] = config.latent();
        Self {
            action: blur(PLANS, [BLOCK as i64, shape.actions]),
            video: blur(video_plans.len(), [side * side, values]),
            video_plans,
            keeps,
            cycles,
        }
    }

    pub fn to(self, device: Device) -> Self {
        let [video, action] = [self.video, self.action].map(|Blur { uniform, noise }| Blur {
            uniform: upload(&uniform, device),
            noise: upload(&noise, device),
        });
        Self { video, action, keeps: upload(&self.keeps, device), ..self }
    }
}

/// `[B, …shape]`. `value` is given a window's generator, and a place among its numbers.
fn for_each(
    randoms: &mut [Random],
    shape: &[i64],
    value: impl Fn(&mut Random, usize) -> f32 + Sync,
) -> Tensor {
    let length = shape.iter().product::<i64>() as usize;
    let mut values = vec![0.0; randoms.len() * length];
    let shape = [&[randoms.len() as i64], shape].concat();
    values.par_chunks_mut(length.max(1)).zip(randoms).for_each(|(values, random)| {
        values.iter_mut().enumerate().for_each(|(place, slot)| *slot = value(random, place));
    });
    Tensor::from_slice(&values).view(&*shape)
}
