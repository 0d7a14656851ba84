//! Motion compensation, as in a video codec. A small network predicts the optical flow that the
//! actions cause, and the last picture is warped by that flow and encoded again.
//!
//! A picture that moves by less than a cell has quite different tokens, and a small transformer
//! cannot learn them all. Given the warped picture, it has only to correct it and fill its gaps.

use playtrace_torch::Autocast;
use tch::{Kind, Tensor};

use super::embeddings::Embeddings;
use crate::{
    models::world::{config::Config, tokenizer::Tokenizer},
    nn::{Conv, Grid, Linear, Params, cat, stack},
};

/// A player has momentum, so the flow follows from this many of the newest actions.
const RECENT_ACTIONS: i64 = 4;
/// The picture gives this many fields of flow, such as for turning and for walking, and the actions
/// give the coefficient of each.
const FIELDS: i64 = 8;
/// Each axis of a field is a quadratic in x and y, which has this many terms. That fits a camera that
/// turns, or that moves past a flat wall. A freer field lowers its loss by bending straight lines.
const TERMS: i64 = 6;
/// The picture's features are pooled to this many rows and columns.
const POOLED: [i64; 2] = [2, 4];
/// The network's unit of flow, where the picture runs from −1 to 1.
const FLOW_UNIT: f64 = 0.1;
/// The loss compares the pictures when shrunk by these factors. The coarse ones guide large movements.
const PYRAMID_SCALES: [i64; 4] = [1, 2, 4, 8];
/// A cell is always drawn anew if more than this share of it has just come into view.
const MAX_UNSEEN: f64 = 0.5;
/// `grid_sampler`'s numbers for its interpolation and its padding.
const BILINEAR: i64 = 0;
const BICUBIC: i64 = 2;
const ZEROS: i64 = 0;
const REFLECTION: i64 = 2;

pub struct Flow {
    grid: Grid,
    features: [Conv; 2],
    fields: Linear,
    action_features: Linear,
    /// `[FIELDS, 2 width]`: this maps those features to the coefficient of each field.
    action_output: Tensor,
    /// `[1, 1, H, W]`: a pixel for which this is positive is part of a status bar, and stays in place.
    stillness: Tensor,
    /// `[H, W, TERMS]`: x, y, 1, x², xy and y² at each pixel.
    terms: Tensor,
    hint_centre: Conv,
    hint_around: Conv,
}

/// Pictures after their flow.
pub struct Warped {
    pixels: Tensor, // [N, 3, H, W]
    /// `[N, channels, rows, columns]`, not quantised.
    latents: Tensor,
    /// `[N, 1, rows, columns]`: the share of each cell that was not in view before.
    unseen: Tensor,
    /// `[N, cells, W]`: all of this, for the transformer.
    pub hint: Tensor,
}

impl Flow {
    pub fn new(params: &mut Params, config: &Config, slots: i64) -> Self {
        let (width, channels) = (config.flow.width, config.tokenizer.channels);
        let pixels = Grid::new(config.picture, 1);
        let pooled_values = width * POOLED[0] * POOLED[1];
        Self {
            grid: config.grid(),
            features: [("first", channels), ("second", width)]
                .map(|(name, inputs)| params.conv(&format!("flow.{name}"), inputs, width, 3, 1.0)),
            fields: params.linear("flow.fields", pooled_values, FIELDS * 2 * TERMS, 0.2),
            action_features: params.linear(
                "actions.flow.0",
                RECENT_ACTIONS * slots,
                2 * width,
                1.0,
            ),
            action_output: params.normal(
                "actions.flow.1.weight",
                &[FIELDS, 2 * width],
                (2.0 * width as f64).sqrt().recip(),
            ),
            stillness: params.constant("flow.still", &[1, 1, pixels.rows, pixels.columns], -0.5),
            terms: quadratic_terms(pixels).to(params.device),
            hint_centre: params.conv("flow.hint.centre", channels, config.model.width, 1, 1.5),
            hint_around: params.conv("flow.hint.around", channels + 3, config.model.width, 3, 0.5),
        }
    }

    /// Returns the hints for each frame of a window but the first, `[B, T − 1, cells, W]`, and the
    /// error of the warped pictures. Only that error teaches the flow.
    pub fn hints_and_loss(
        &self,
        tokenizer: &Tokenizer,
        embeddings: &Embeddings,
        frames: &Tensor,
        actions: &Tensor,
    ) -> [Tensor; 2] {
        let earlier = |all: &Tensor| all.slice(1, 0, -1, 1).flatten(0, 1);
        let pixels = tokenizer.pixels(&frames.flatten(0, 1)).unflatten(0, &frames.size()[..2]);
        let coefficients = earlier(&self.coefficients(embeddings, actions));
        let flow = self.predict(&embeddings.code_grids(&frames.slice(1, 0, -1, 1)), &coefficients);
        let before = earlier(&pixels);
        let moved = self.resample(&before, &flow);

        let blended = moved.lerp_tensor(&before, &(&self.stillness * 4.0).sigmoid());
        let error = blended - pixels.slice(1, 1, None, 1).flatten(0, 1);
        let reduced = |factor: i64| {
            let shape = Grid::of(&error).map(|side| (side / factor).max(1)).shape();
            error.adaptive_avg_pool2d(shape).abs().mean(Kind::Float)
        };
        let loss: Tensor = PYRAMID_SCALES.map(reduced).into_iter().sum();
        let warped = self.encode_warped(tokenizer, &before, &moved.detach(), &flow.detach());
        [warped.hint.unflatten(0, [frames.size()[0], -1]), loss]
    }

    /// Warps `pixels`, which show the last of `frames`, by the flow of the last of `actions`.
    pub fn warp_last(
        &self,
        tokenizer: &Tokenizer,
        embeddings: &Embeddings,
        [frames, actions]: [&Tensor; 2],
        pixels: &Tensor,
    ) -> Warped {
        let coefficients = self.coefficients(embeddings, actions).select(1, -1);
        let flow =
            self.predict(&embeddings.code_grids(&frames.slice(1, -1, None, 1)), &coefficients);
        self.encode_warped(tokenizer, pixels, &self.resample(pixels, &flow), &flow)
    }

    /// Returns the coefficients of the fields after each action, `[B, T, FIELDS]`. They are zero once the
    /// player rests, since the least flow would blur a still picture within seconds.
    fn coefficients(&self, embeddings: &Embeddings, actions: &Tensor) -> Tensor {
        let values = embeddings.action_values(actions);
        let delayed =
            |frames| values.constant_pad_nd([0, 0, frames, 0]).narrow(1, 0, actions.size()[1]);
        let newest = cat((0..RECENT_ACTIONS).map(delayed), -1);
        let [found, at_rest] =
            [&newest, &newest.zeros_like()].map(|all| self.action_features.forward_gelu(all));
        (found - at_rest).to_kind(Kind::Float).linear(&self.action_output, None::<Tensor>)
    }

    /// Returns the flow, `[N, H, W, 2]`, which points from each pixel of the next frame to where it was.
    fn predict(&self, codes: &Tensor, coefficients: &Tensor) -> Tensor {
        let [first, second] = &self.features;
        let features = second.forward(&first.forward(codes).gelu("none")).gelu("none");
        let fields = self.fields.forward(&features.adaptive_avg_pool2d(POOLED).flatten(1, -1));
        let fields = fields.to_kind(Kind::Float).view([-1, FIELDS, 2 * TERMS]);
        let quadratics = (fields * coefficients.unsqueeze(2)).sum_dim_intlist(1, false, None);
        let terms = self.terms.flatten(0, 1);
        let flow =
            Autocast::suspended(terms.device(), || terms.matmul(&quadratics.view([-1, TERMS, 2])));
        flow.unflatten(1, &self.terms.size()[..2])
    }

    fn sampling_grid(&self, flow: &Tensor) -> Tensor {
        flow * FLOW_UNIT + self.terms.narrow(2, 0, 2)
    }

    /// What comes into view is mirrored from what was in view, which carries a wall's texture on.
    fn resample(&self, pixels: &Tensor, flow: &Tensor) -> Tensor {
        pixels.grid_sampler_2d(&self.sampling_grid(flow), BICUBIC, REFLECTION, false)
    }

    fn encode_warped(
        &self,
        tokenizer: &Tokenizer,
        before: &Tensor,
        moved: &Tensor,
        flow: &Tensor,
    ) -> Warped {
        let is_still = self.stillness.gt(0.0);
        let pixels = before.where_self(&is_still, moved).clamp(-1.0, 1.0);
        let latents = tokenizer.latents(&pixels);
        let scene = is_still.logical_not().to_kind(Kind::Float);
        let scene = scene.expand([flow.size()[0], -1, -1, -1], false);
        let seen = scene.grid_sampler_2d(&self.sampling_grid(flow), BILINEAR, ZEROS, false);
        let [unseen, flow] = [(scene - seen).relu(), flow.permute([0, 3, 1, 2])]
            .map(|by_pixel| by_pixel.adaptive_avg_pool2d(self.grid.shape()));
        let around = self.hint_around.forward(&cat([&latents, &flow, &(&unseen * 4.0)], 1));
        let hint = (self.hint_centre.forward(&latents) + around).flatten(2, 3).transpose(1, 2);
        Warped { pixels, latents, unseen, hint }
    }
}

/// The cells that the next frame takes from the warped picture, as a codec's skipped blocks are.
pub struct Kept {
    /// These are `[B, cells]`.
    pub tokens: Tensor,
    pub is_kept: Tensor,
}

impl Warped {
    /// Keeps each cell that was in view, unless the `draft`'s logits make its token less likely than
    /// this `share` of the likeliest. A draft that is merely unsure thus changes nothing.
    pub fn keep(&self, tokenizer: &Tokenizer, draft: &Tensor, share: f64) -> Kept {
        let tokens = tokenizer.quantise(&self.latents);
        let own = draft.gather(-1, &tokens.unsqueeze(-1), false).squeeze_dim(-1);
        let is_plausible = (own - draft.amax(-1, false)).ge(share.ln());
        Kept {
            tokens,
            is_kept: is_plausible.logical_and(&self.unseen.flatten(1, -1).le(MAX_UNSEEN)),
        }
    }

    /// Lays the kept cells over the `drawn` pixels, with soft edges. They have more detail than
    /// their tokens hold.
    pub fn lay_over(&self, drawn: &Tensor, kept: &Kept) -> Tensor {
        let cells = kept.is_kept.to_kind(Kind::Float).view_as(&self.unseen);
        let shares = cells.upsample_bilinear2d(Grid::of(drawn).shape(), false, None, None);
        drawn.lerp_tensor(&self.pixels, &shares)
    }
}

fn quadratic_terms(pixels: Grid) -> Tensor {
    let centres = |count| (Tensor::arange(count, tch::kind::FLOAT_CPU) * 2.0 + 1.0) / count - 1.0;
    let x = centres(pixels.columns).expand(pixels.shape(), false);
    let y = centres(pixels.rows).unsqueeze(1).expand(pixels.shape(), false);
    stack([&x, &y, &x.ones_like(), &x.square(), &(&x * &y), &y.square()], -1)
}

#[cfg(test)]
mod tests {
    use tch::Device;

    use super::*;
    use crate::{
        config::Settings,
        nn::random::{Purpose, stream, uniform},
    };

    /// Moves a wide picture so that its pixels come from eight columns to the right.
    fn shifted() -> (Tokenizer, Tensor, Warped) {
        let changes = "picture = '32x16'\nflow = { width = 4 }";
        let config = Config::preset("tiny").unwrap().with_changes(changes).unwrap();
        let tokenizer = Tokenizer::new(&config, 0, Device::Cpu);
        let mut params = Params::new(Device::Cpu, stream(0, Purpose::ModelWeights, 0));
        let network = Flow::new(&mut params, &config, 3);
        let pixels = uniform(&mut stream(0, Purpose::Window, 0), &[1, 3, 16, 32]);
        let flow = (Tensor::from_slice(&[0.5f32, 0.0]) / FLOW_UNIT).repeat([1, 16, 32, 1]);
        let warped =
            network.encode_warped(&tokenizer, &pixels, &network.resample(&pixels, &flow), &flow);
        (tokenizer, pixels, warped)
    }

    #[test]
    fn a_flow_shifts_the_picture_and_mirrors_what_comes_into_view() {
        let (_, pixels, warped) = shifted();
        let expected = cat([pixels.narrow(3, 8, 24), pixels.narrow(3, 24, 8).flip(3)], 3);
        assert!(warped.pixels.allclose(&expected, 0.0, 1e-4, false));
    }

    #[test]
    fn a_cell_is_drawn_anew_if_it_was_out_of_view_or_the_draft_is_sure_of_another_token() {
        let (tokenizer, _, warped) = shifted();
        let other = (tokenizer.quantise(&warped.latents).int64_value(&[0, 0]) + 1) % 512;
        let draft = Tensor::zeros([1, 8, 512], tch::kind::FLOAT_CPU);
        drop(draft.get(0).get(0).get(other).fill_(10.0));
        let kept = warped.keep(&tokenizer, &draft, 1e-3);
        let rows = [false, true, true, false, true, true, true, false];
        assert_eq!(kept.is_kept, Tensor::from_slice(&rows).unsqueeze(0));

        let shown = warped.lay_over(&warped.pixels.zeros_like(), &kept);
        let lower_left = |pixels: &Tensor| pixels.narrow(2, 12, 4).narrow(3, 0, 20);
        assert!(lower_left(&shown).allclose(&lower_left(&warped.pixels), 0.0, 1e-6, false));
        assert_eq!(shown.narrow(3, 28, 4).abs().max().double_value(&[]), 0.0);
    }
}
