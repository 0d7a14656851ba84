//! WHAM and WHAMM: models of the game itself, over discrete tokens.
//!
//! A tokenizer turns a frame into a grid of codes, and an action is a token for each axis and key.
//! WHAM predicts these one at a time. WHAMM drafts a whole frame at once, and refines it.
//!
//! Either model is trained as a [`WorldModel`], and then opened as a [`World`]. That is scored by
//! [`World::evaluate`], plays as a [`WorldPolicy`], and is played in through [`World::next`].

mod actions;
mod clips;
mod config;
mod dream;
mod eval;
mod model;
mod policy;
pub(crate) mod profile;
mod run;
mod tokenizer;
mod training;

pub use config::Config;
pub use eval::{Comparison, Evaluation, FeatureEncoder};
pub use policy::WorldPolicy;
pub use run::World;
pub use training::WorldModel;
