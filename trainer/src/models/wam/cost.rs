//! GameWAM's [`Cost`], worked out from its sizes alone.

use super::{
    config::{Config, Mask, StreamConfig},
    dit::{CONDITIONING_WIDTH, TIME_FEATURES},
    history,
    layer::MODULATIONS,
    model::Shape,
    window::{BLOCK, BLOCKS, PLANS, STATES},
};
use crate::nn::Cost;

/// Tokens that cost the same: some spans of equal length in one transformer.
struct TokenGroup {
    stream: StreamConfig,
    spans: f64,
    span_length: f64,
    /// The mean number of keys that a token sees in self-attention, and in cross-attention.
    keys: f64,
    conditioning: f64,
    /// The number of values that a token takes in and gives out.
    io_values: f64,
    /// The number of noise levels in the whole group.
    noise_levels: f64,
    is_clean: bool,
}

impl Cost {
    pub fn for_wam(config: &Config, shape: Shape) -> Self {
        let layers = config.model.layers as f64;
        let attention = (config.model.heads * config.model.head_size) as f64;
        let mut cost = Self::default();
        let mut products = input_products(config);
        for group in token_groups(config, shape) {
            let TokenGroup { stream, spans, keys, conditioning, io_values, .. } = group;
            let count = spans * group.span_length;
            let [width, wide] = [stream.width as f64, stream.feed_forward as f64];
            let crosses = f64::from(conditioning > 1.0);
            let projections = attention * width * (1.0 + 2.0 * crosses) + 2.0 * width * wide;
            let post_attention = projections + 2.0 * attention * (keys + conditioning * crosses);
            let full_layers = layers - f64::from(group.is_clean);
            let per_token = layers * 3.0 * attention * width + full_layers * post_attention;
            products += count * (per_token + io_values * width);
            let time_outputs = TIME_FEATURES as f64 + (1 + MODULATIONS) as f64 * width;
            products += group.noise_levels * width * time_outputs;
            let cross_outputs = full_layers * 2.0 * attention + width + CONDITIONING_WIDTH as f64;
            products += conditioning * cross_outputs * width;
            let kept =
                (8.0 + 2.0 * crosses) * width + (8.0 + 2.0 * crosses) * attention + 2.0 * wide;
            cost.layer_activations += count * kept + spans * keys * 2.0 * attention;
            cost.layer_inputs += count * width;
        }
        // A product is a multiplication and an addition, and the backward pass has two more.
        Self { flops: 6.0 * products, ..cost }
    }
}

fn token_groups(config: &Config, shape: Shape) -> [TokenGroup; 4] {
    let model = &config.model;
    let [latent, values] = [config.grid().count(), config.token_values()].map(|size| size as f64);
    let blocks = config.blocks_per_plan() as f64;
    let plans = PLANS as f64;
    let history = if config.segments() > 0 { history::TOKENS as f64 } else { 0.0 };
    let clean_keys = history + (plans + 1.0) / 2.0 * latent;
    let task = f64::from(shape.text > 0);
    let conditioning = task + if shape.state > 0 { (STATES + 1) as f64 / 2.0 } else { 0.0 };
    let [video, action] = [blocks * latent, blocks * BLOCK as f64];
    let video_plans = if config.loss.video > 0.0 { config.loss.video_plans as f64 } else { 0.0 };
    let clean = |spans, span_length, keys, io_values| TokenGroup {
        stream: model.video,
        spans,
        span_length,
        keys,
        conditioning: task,
        io_values,
        noise_levels: 0.0,
        is_clean: true,
    };
    let noisy = |stream, spans, span_length, io_values| TokenGroup {
        stream,
        spans,
        span_length,
        keys: clean_keys + if model.mask == Mask::Joint { video + action } else { span_length },
        conditioning,
        io_values,
        noise_levels: spans * blocks,
        is_clean: false,
    };
    [
        clean(1.0, history, history, 0.0),
        clean(plans, latent, clean_keys, 2.0 * values),
        noisy(model.video, video_plans, video, 3.0 * values),
        noisy(model.action, plans, action, 3.0 * shape.actions as f64),
    ]
}

/// Counts the products of the stem and the glance, and of pooling the history.
fn input_products(config: &Config) -> f64 {
    let [latent, values] = [config.grid().count(), config.token_values()].map(|size| size as f64);
    let [stem, width] = [config.model.stem, config.model.video.width].map(|size| size as f64);
    // For one token, the convolutions have 64, 16 and 1 positions, and each a kernel of 4 × 4.
    let convolutions = 16.0 * stem * (64.0 * 3.0 + 16.0 * 2.0 * stem + 2.0 * width);
    let hidden = config.model.glance as f64;
    let glance = hidden * (latent * width + hidden + config.model.action.width as f64);
    let pooling = (config.segments() * BLOCKS) as f64 * latent * values * width;
    PLANS as f64 * (latent * convolutions + glance) + pooling
}
