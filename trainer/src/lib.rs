//! Trains models on a corpus, evaluates them, and lets them play.
//!
//! [`train`] is the one training pipeline, and [`estimate`] is its dry run. Both take a family of
//! models that implements [`Model`]:
//!
//! - [`GameWam`] is a joint video and action model. [`evaluate`] scores a run on steps that it never
//!   saw, and a [`Planner`] plays it.
//! - [`world::WorldModel`] is WHAM or WHAMM, which model the game itself.
//! - [`idm::InverseDynamics`] infers the input from the pictures, for video that has no log.
//!
//! Nothing here uses libtorch's random numbers, so a seed gives the same weights and noise on every
//! device.
//!
//! ```no_run
//! use playtrace_trainer::*;
//!
//! let options =
//!     TrainOptions { corpora: vec!["corpus".into()], out: "run".into(), ..Default::default() };
//! let context = TrainContext {
//!     device: &ChosenDevice::choose(DeviceRequest::Auto, 0)?,
//!     group: &ProcessGroup::single(),
//!     stop: &false.into(),
//!     progress: &playtrace_util::progress::Collected::default(),
//! };
//! let report = train::<GameWam>(&options, context)?;
//! # anyhow::Ok(())
//! ```

mod autoencoder;
mod config;
mod data;
mod device;
mod eval;
mod models;
mod nn;
mod pipeline;
mod pretrained;
mod profile;
mod run;
mod train;
mod validation;

pub use config::{DEFAULT_PRESET, Settings};
pub use device::{ChosenDevice, DeviceRequest, leave_half_the_cores};
pub use eval::{EvalPlay, SharedPlay};
pub use models::wam::case::write_case;
pub use models::wam::eval::{Evaluation, Lasi, Scores, Simulator, evaluate, measure_lasi};
pub use models::wam::parity::{Difference, compare_with_cpu};
pub use models::wam::planner::Planner;
pub use models::wam::{Method, Sampler, config::Config, training::GameWam};
pub use models::{Model, idm, profile::profile, world};
pub use nn::{attention_kernels_used, fallback::on_fallback};
pub use pipeline::{estimate, train};
pub use pretrained::siglip::Siglip;
pub use profile::Profile;
pub use run::AUTOENCODER_METRICS_FILE;
pub use train::estimate::{Cluster, Estimate};
pub use train::memory::{LESS_MEMORY_ADVICE, MemoryPlan};
pub use train::{job::TrainContext, launch::Launch, options::TrainOptions};
pub use train::{process_group::ProcessGroup, report::GraphUse, report::TrainReport};
