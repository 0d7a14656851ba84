//! What training on one window takes, worked out from the sizes alone.

use super::{
    Shape, context, history,
    stream::{MODULATIONS, SINUSOIDS},
    window::{BLOCK, BLOCKS, PLANS, STATES},
};
use crate::config::{Config, Mask, StreamConfig};

pub struct Cost {
    /// In matrix products, convolutions and attention, forward and backward. Nothing counts that
    /// the mask hides or that is computed again.
    pub flops: f64,
    /// The numbers that one layer keeps for its backward pass.
    pub kept_by_a_layer: f64,
    /// The numbers that enter one layer.
    pub entering_a_layer: f64,
}

/// Tokens that are alike.
struct Tokens {
    stream: StreamConfig,
    runs: f64,
    in_a_run: f64,
    /// The mean that one of them sees: of keys, and of the context.
    keys: f64,
    told: f64,
    /// The numbers of one, going in and coming out.
    ends: f64,
    /// Noise levels, for all of them together.
    levels: f64,
    is_known: bool,
}

impl Cost {
    pub fn of(config: &Config, shape: Shape) -> Self {
        let (model, layers) = (&config.model, config.model.layers as f64);
        let attention = (model.heads * model.head_size) as f64;
        let mut cost = Self { flops: 0.0, kept_by_a_layer: 0.0, entering_a_layer: 0.0 };
        let mut products = products_before_tokens(config);
        for Tokens { stream, runs, in_a_run, keys, told, ends, levels, is_known } in
            tokens(config, shape)
        {
            let (count, [width, wide]) =
                (runs * in_a_run, [stream.width, stream.feed_forward].map(|it| it as f64));
            let crosses = f64::from(told > 1.0);
            let projections = attention * width * (1.0 + 2.0 * crosses) + 2.0 * width * wide;
            let finish = projections + 2.0 * attention * (keys + told * crosses);
            let finishing = layers - f64::from(is_known);
            products +=
                count * (layers * 3.0 * attention * width + finishing * finish + ends * width);
            products += levels * width * (SINUSOIDS as f64 + (1 + MODULATIONS) as f64 * width);
            products +=
                told * (finishing * 2.0 * attention + width + context::WIDTH as f64) * width;
            let kept =
                (8.0 + 2.0 * crosses) * width + (8.0 + 2.0 * crosses) * attention + 2.0 * wide;
            cost.kept_by_a_layer += count * kept + runs * keys * 2.0 * attention;
            cost.entering_a_layer += count * width;
        }
        // Each is a multiplication and an addition, and the backward pass has two for it.
        Self { flops: 6.0 * products, ..cost }
    }
}

fn tokens(config: &Config, shape: Shape) -> [Tokens; 4] {
    let model = &config.model;
    let [side, values] = config.latent().map(|it| it as f64);
    let (latent, blocks, plans) = (side * side, config.blocks_per_plan() as f64, PLANS as f64);
    let history = if config.segments() > 0 { history::TOKENS as f64 } else { 0.0 };
    let known = history + (plans + 1.0) / 2.0 * latent;
    let task = f64::from(shape.text > 0);
    let told = task + if shape.state > 0 { (STATES + 1) as f64 / 2.0 } else { 0.0 };
    let [video, action] = [blocks * latent, blocks * BLOCK as f64];
    let video_plans = if config.loss.video > 0.0 { config.loss.video_plans as f64 } else { 0.0 };
    let seen = |runs, in_a_run, keys, ends| Tokens {
        stream: model.video,
        runs,
        in_a_run,
        keys,
        told: task,
        ends,
        levels: 0.0,
        is_known: true,
    };
    let planned = |stream, runs, in_a_run, ends| Tokens {
        stream,
        runs,
        in_a_run,
        keys: known + if model.mask == Mask::Joint { video + action } else { in_a_run },
        told,
        ends,
        levels: runs * blocks,
        is_known: false,
    };
    [
        seen(1.0, history, history, 0.0),
        seen(plans, latent, known, 2.0 * values),
        planned(model.video, video_plans, video, 3.0 * values),
        planned(model.action, plans, action, 3.0 * shape.actions as f64),
    ]
}

/// Those of the stem, and of pooling history.
fn products_before_tokens(config: &Config) -> f64 {
    let [side, values] = config.latent().map(|it| it as f64);
    let [stem, width] = [config.model.stem, config.model.video.width].map(|it| it as f64);
    // For one token, the convolutions have 64, 16 and 1 places, and each a kernel of 16.
    let convolutions = 16.0 * stem * (64.0 * 3.0 + 16.0 * 2.0 * stem + 2.0 * width);
    side * side
        * (PLANS as f64 * convolutions + (config.segments() * BLOCKS) as f64 * values * width)
}
