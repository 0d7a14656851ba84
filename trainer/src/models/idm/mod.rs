//! The inverse dynamics model, which infers a step's input from the pictures before and after it.
//!
//! Read `motion/` first, which measures optical flow. `encoder.rs` reads that flow and the pixels, and
//! `network.rs` reads the steps over time. `actions.rs` says what the outputs mean, and `loss.rs` trains
//! them. `infer.rs` is what `label` uses, and `eval/` scores the model.

mod actions;
mod augment;
pub(crate) mod config;
mod encoder;
mod eval;
mod infer;
mod loss;
mod motion;
mod network;
mod run;
mod training;

pub use config::Config;
pub(crate) use eval::scores::{axis_score, f1, mean};
pub use eval::{
    Evaluation,
    scores::{AxisScore, ByMethod},
};
pub use run::Idm;
pub use training::InverseDynamics;
