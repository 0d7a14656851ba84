//! The parts that the pipeline is built from. None of them knows which model it trains.

pub mod adamw;
pub mod autoencoder;
mod checkpoint;
pub mod estimate;
pub mod fit;
pub mod frame_cache;
pub mod job;
pub mod launch;
pub mod metrics;
pub mod options;
pub mod process_group;
pub mod report;
mod tensorboard;
