//! The views of a training run: its metrics and scores, and play inside a world model.

pub mod dream;
mod results;

pub use results::Run;
