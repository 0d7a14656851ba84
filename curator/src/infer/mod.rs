//! Runs an inverse dynamics model over a corpus's pictures, for `label`.
//!
//! 1. [`plan`] decides which steps the model must see: those with no logged input, and a sample of
//!    the logged ones for the [`audit`].
//! 2. [`run`] decodes those steps' pictures, and stores the model's answers in the corpus's
//!    `.labelling` folder, a piece at a time. It takes no lock, so shards can run at once.
//! 3. [`collect`] joins the pieces into each recording's `inferred` table, for a commit.
//!
//! The commit's `annotate` stage then fills the steps from that table.

pub mod audit;
pub(crate) mod collect;
pub(crate) mod job;
mod model;
pub(crate) mod plan;
pub(crate) mod run;
pub(crate) mod suitability;

pub use model::{InverseDynamics, InverseDynamicsProcess};
