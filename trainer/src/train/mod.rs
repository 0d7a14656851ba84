//! The parts that the pipeline is built from. None of them knows which model it trains.

pub mod adamw;
pub mod autoencoder;
mod checkpoint;
pub mod estimate;
pub mod fit;
pub mod frame_cache;
pub mod job;
pub mod launch;
pub mod memory;
pub mod metrics;
pub mod optimiser;
pub mod options;
pub mod process_group;
mod reducer;
pub mod report;
mod shards;
mod tensorboard;
