//! The two models behind one face. Throughout, frames are tokens `[B, T, cells]`, and actions are
//! `[B, T, slots]`: what was done after each frame.

mod layer;
mod rollout;
#[cfg(test)]
mod tests;
mod vocabulary;
mod wham;
mod whamm;

use playtrace_schemas::run::Family;
use tch::{Kind, Reduction, Tensor};

use super::config::Config;
use crate::{
    models::wam::Cost,
    nn::{checkpoint::Tape, params::Params},
};
pub use rollout::{Dice, Rollout};
use vocabulary::Vocabulary;
use wham::Wham;
use whamm::Whamm;

pub const LOSS_NAMES: [&str; 4] = ["loss", "loss_video", "loss_actions", "loss_draft"];
/// Uniform numbers for each token of a window: how noisy, whether changed, to what, and whether masked.
pub const CHANCES: i64 = 4;
/// A token that is changed becomes one of so many nearest codes.
const NEIGHBOURS: i64 = 8;

pub struct Model {
    pub params: Params,
    config: Config,
    vocabulary: Vocabulary,
    body: Body,
}

enum Body {
    Wham(Wham),
    Whamm(Box<Whamm>),
}

pub struct Batch {
    pub frames: Tensor,
    pub actions: Tensor,
    /// `[B, T, cells, CHANCES]`.
    pub chances: Tensor,
}

impl Model {
    /// `values` has those of each slot's tokens.
    pub fn new(
        family: Family,
        config: &Config,
        (codes, values): (&Tensor, &[Vec<f32>]),
        mut params: Params,
    ) -> Self {
        let vocabulary = Vocabulary::new(&mut params, config, codes, values);
        let body = match family {
            Family::Whamm => Body::Whamm(Whamm::new(&mut params, config, &vocabulary).into()),
            _ => Body::Wham(Wham::new(&mut params, config, &vocabulary)),
        };
        Self { params, config: config.clone(), vocabulary, body }
    }

    /// The means over a batch, times `share`. The first frame of a window is only looked at.
    pub fn losses<'a>(&'a self, batch: &Batch, share: f64, tape: &mut Tape<'a>) -> [Tensor; 4] {
        let Batch { frames, actions, chances } = batch;
        let (seen, later) = (self.noised(frames, chances), frames.slice(1, 1, None, 1));
        let mean = |logits: &Tensor, tokens: &Tensor| surprise(logits, tokens).mean(Kind::Float);
        let (video, of_actions, draft) = match &self.body {
            Body::Wham(wham) => {
                let [of_frames, of_actions] = wham.logits(&self.vocabulary, &seen, actions, tape);
                (mean(&of_frames, &later), of_actions, None)
            }
            Body::Whamm(whamm) => {
                let summaries = whamm.summaries(&self.vocabulary, &seen, actions, tape);
                let lots = chances.slice(1, 1, None, 1).select(-1, 3);
                let refined =
                    whamm.refiner_loss(&self.vocabulary, &summaries, (&later, &lots), tape);
                let draft = mean(&self.vocabulary.frame_logits(&summaries), &later);
                (refined, whamm.action_logits(&self.vocabulary, &seen, actions), Some(draft))
            }
        };
        let (of_actions, draft) =
            (mean(&of_actions, actions), draft.unwrap_or_else(|| video.zeros_like()));
        let all = &video + &draft + self.config.loss.actions * &of_actions;
        [all, video, of_actions, draft].map(|loss| loss * share)
    }

    /// Of training on one window.
    pub fn cost(&self) -> Cost {
        let (model, cells) = (self.config.model, self.config.side().pow(2) as f64);
        let [width, layers, context] =
            [model.width as f64, model.layers as f64, model.context as f64];
        let (tokens, keys) = match self.body {
            Body::Wham(_) => {
                let tokens = (context + 1.0) * (cells + self.vocabulary.slots as f64);
                (tokens, layers * tokens / 2.0)
            }
            Body::Whamm(_) => {
                let backbone = layers - self.config.refiner.layers as f64;
                (context * cells, layers * cells + backbone * cells * (context + 1.0) / 2.0)
            }
        };
        Cost {
            // Nearly every weight is used once for each token.
            flops: 6.0 * tokens * (self.params.count() as f64 + 2.0 * keys * width),
            kept_by_a_layer: tokens * (10.0 * width + 2.0 * model.feed_forward as f64),
            entering_a_layer: tokens * width,
        }
    }

    /// So that it learns to go on from frames that are a little wrong, as its own will be.
    fn noised(&self, frames: &Tensor, chances: &Tensor) -> Tensor {
        let noise = chances.narrow(2, 0, 1).select(-1, 0) * self.config.model.context_noise;
        let nearest = self.vocabulary.nearest(NEIGHBOURS);
        let choice = (chances.select(-1, 2) * nearest.size()[1]).to_kind(Kind::Int64);
        let changed = nearest.index(&[Some(frames), Some(&choice)]);
        changed.where_self(&chances.select(-1, 1).lt_tensor(&noise), frames)
    }
}

/// The cross-entropy of each token.
fn surprise(logits: &Tensor, tokens: &Tensor) -> Tensor {
    let (flat, targets) = (logits.flatten(0, -2).to_kind(Kind::Float), tokens.flatten(0, -1));
    flat.cross_entropy_loss(&targets, None::<Tensor>, Reduction::None, -100, 0.0).view_as(tokens)
}
