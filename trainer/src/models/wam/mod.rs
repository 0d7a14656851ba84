//! GameWAM: a video and an action diffusion transformer that share their attention.
//!
//! To read the method in order: `window` lays out time, `model` is the forward pass, `dit` and
//! `attention` are its layers and their mask, `history` encodes earlier cycles, `loss` trains by
//! flow matching, `sampler` turns noise into plans, and `planner` is the play loop.
//!
//! In shapes, B counts windows, T the tokens of a latent or a block, and W a transformer's width.

mod action;
mod attention;
pub mod autoencoder;
mod batch;
pub mod case;
pub mod config;
mod cost;
mod dit;
pub mod eval;
mod fine_tune;
pub mod held_out;
mod history;
mod loader;
mod loss;
mod model;
pub mod parity;
pub mod planner;
pub mod profile;
pub mod run;
mod sampler;
#[cfg(test)]
mod tests;
pub mod training;
pub mod window;

pub use batch::{ActionBatch, Batch, Conditions};
pub use loss::{LOSS_NAMES, Totals, TrainingNoise, add_noise};
pub use model::{Shape, Wam};
pub use sampler::{Method, Sampler, SamplerInput};
