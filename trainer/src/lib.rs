//! GameWAM, a joint video and action model: its training, its evaluation and its plans.
//!
//! [`train`] fits a frame autoencoder, caches every frame's latent, then fits the model, all into
//! one run folder. [`evaluate`] scores a run on steps that it never saw, and a [`Planner`] plays
//! it. [`world`] has WHAM and WHAMM, which share its data, loop and runs. Nothing here uses libtorch's random numbers, so a seed gives the same weights and noise on every device.

mod config;
mod data;
mod device;
mod eval;
mod models;
mod nn;
mod pretrained;
mod run;
mod train;

pub use config::{Config, DEFAULT_PRESET, Settings};
pub use device::{ChosenDevice, DeviceRequest, leave_half_the_cores};
pub use models::wam::case::write_case;
pub use models::wam::eval::{Evaluation, Lasi, Scores, Simulator, evaluate, measure_lasi};
pub use models::wam::parity::{Difference, compare_with_cpu};
pub use models::wam::planner::Planner;
pub use models::wam::{Method, Sampler};
pub use models::world;
pub use train::fit::Speed;
pub use train::launch::Launch;
pub use train::process_group::Team;
pub use train::{Estimate, LESS_MEMORY, TrainOptions, TrainReport, estimate, train};
