//! Block-cycle control: a [`Policy`](playtrace_schemas::protocol::policy::Pilot) plans 16 steps, 8 of them
//! are executed, and it plans again from fresh frames.
//!
//! An [`Environment`] is a simulator, which waits for each plan. [`play_window`] drives a real
//! game, which does not. Nothing here links libtorch.

mod env;
mod eye;
mod latency;
mod live;

pub use env::{Environment, Rewards};
pub use latency::Latency;
pub use live::{Counts, WindowOptions, WindowReport, play_window};
pub use playtrace_recorder::Settings;
