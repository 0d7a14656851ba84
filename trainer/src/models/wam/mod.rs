//! GameWAM: a video and an action diffusion transformer that share their attention.
//!
//! To read the method in order: `window` lays out time, and `model` is the forward pass. `dit`,
//! `layer` and `attention` are its transformers, and `mask` says what their tokens see. `history`
//! encodes earlier cycles, and `loss` trains by flow matching. In play, `cycle` caches what has been
//! seen, `sampler` turns noise into plans, and `planner` is the loop.
//!
//! In shapes, B counts windows, T the tokens of a latent or a block, and W a transformer's width.

mod action;
mod attention;
pub mod autoencoder;
mod batch;
pub mod case;
pub mod config;
mod cost;
mod cycle;
mod dit;
pub mod eval;
mod fine_tune;
mod glance;
pub mod held_out;
mod history;
mod layer;
mod loader;
mod loss;
mod mask;
mod model;
pub mod parity;
pub mod planner;
pub mod profile;
mod rope;
pub mod run;
mod sampler;
mod stem;
#[cfg(test)]
mod tests;
pub mod training;
pub mod window;

pub use batch::{ActionBatch, Batch, Conditions};
pub use cycle::Cycle;
pub use loss::{LOSS_NAMES, Totals, TrainingNoise, add_noise};
pub use model::{Shape, Wam};
pub use sampler::{Method, Sampler, SamplerInput};
