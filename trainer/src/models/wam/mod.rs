//! GameWAM: a video and an action diffusion transformer that share their attention.
//!
//! Play goes through a [`Cycle`]: [`Wam::begin`] it, then for each plan [`Wam::observe`] a latent
//! and [`Wam::predict`]. Training takes a whole window through the same layers at once.

pub mod attention;
pub mod autoencoder;
mod batch;
pub mod case;
mod chance;
mod context;
mod cost;
pub mod eval;
mod flow;
pub mod held_out;
mod history;
mod loss;
mod model;
pub mod parity;
mod pass;
pub mod planner;
mod sampler;
mod stem;
mod stream;
#[cfg(test)]
mod tests;
pub mod window;

pub use batch::{Actions, Batch, Conditions};
pub use chance::Chance;
pub use cost::Cost;
pub use flow::{Denoising, Plans, noised};
pub use history::Past;
pub use loss::{LOSS_NAMES, Totals};
pub use model::{Cycle, Noisy, Output, Shape, Wam};
pub use sampler::{Method, Noise, Sampler, dct, low_modes};
