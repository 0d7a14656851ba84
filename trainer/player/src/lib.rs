//! Lets a [`Policy`](playtrace_schemas::protocol::policy::Policy) play, by block-cycle control: it
//! plans 16 steps, 8 of them are executed, and it plans again from fresh frames.
//!
//! An [`Environment`] is a simulator, which waits for each plan, and may have a teacher. [`play_window`] drives a real
//! game, which does not wait. Nothing here links libtorch.
//!
//! ```no_run
//! # let policy: &mut dyn playtrace_schemas::protocol::policy::Policy = todo!();
//! let progress = playtrace_util::progress::Collected::default();
//! let mut doom = playtrace_player::Environment::start("vizdoom:basic", &policy.spec(), &progress)?;
//! println!("{}", doom.evaluate(policy, 0..10, &progress)?.mean_reward);
//! # anyhow::Ok(())
//! ```

mod env;
mod latency;
mod live;
mod preprocess;

pub use env::{Environment, Lessons, Rewards};
pub use latency::Latency;
pub use live::{StepCounts, WindowOptions, WindowReport, play_window};
pub use playtrace_recorder::Settings;
