//! Corpora as a model sees them. Links no libtorch, and FFmpeg only with the `video` feature.
//!
//! A [`Dataset`] holds the actions of every step that has a picture and passes a [`Filter`]. A
//! [`Partition`] divides it into [`Span`]s to train on and to hold out. [`Windows`] enumerates the
//! runs of consecutive steps within those, and a [`Mixture`] draws them by weight. An
//! [`ActionLayout`] and a [`StateLayout`] turn steps into a model's numbers.

mod dataset;
#[cfg(feature = "video")]
mod decoding;
mod filter;
mod frames;
mod layout;
mod mixture;
mod partition;
mod prefetch;
mod shuffle;
mod slots;
mod state;
mod step_table;
mod training_record;
mod windows;

pub use dataset::{Dataset, Episode, Position, Row};
pub use filter::Filter;
pub use frames::Video;
pub use layout::{ActionLayout, MOTION_AXES};
pub use mixture::{Balance, Draw, Mixture};
pub use partition::{Partition, Span, count_modes, count_steps};
pub use prefetch::prefetched;
pub use shuffle::Shuffle;
pub use slots::Slots;
pub use state::StateLayout;
pub use training_record::TrainingRecord;
pub use windows::Windows;
