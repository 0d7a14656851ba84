//! Loads corpora for a model. It links no libtorch, and FFmpeg only with the `video` feature.
//!
//! A [`Dataset`] holds the actions of every step with a picture that its [`LoadOptions`] select. A
//! [`Partition`] divides it into [`Span`]s to train on and to hold out. [`Windows`] enumerates the
//! runs of consecutive steps within spans, and a [`Mixture`] draws them by weight. An
//! [`ActionLayout`] and a [`StateLayout`] turn steps into a model's vectors.
//!
//! ```no_run
//! use playtrace_loader::{Dataset, LoadOptions, Partition, Windows};
//!
//! let progress = playtrace_util::progress::Collected::default();
//! let dataset = Dataset::open(&["corpus".into()], &LoadOptions::default(), &progress)?;
//! let windows = Windows::within(&Partition::new(&dataset, 33)?.train, 33);
//! println!("the first step holds {:?}", dataset.held(dataset.row(windows.start(0))));
//! # anyhow::Ok(())
//! ```

mod dataset;
mod layout {
    pub mod action;
    mod pointer;
    pub mod state;
}
mod sampling {
    pub mod mixture;
    pub mod partition;
    pub mod prefetch;
    pub mod shuffle;
    pub mod training_record;
    pub mod windows;
}
mod video;

pub use dataset::{
    Dataset,
    episode::{Episode, Position, Row, Slots, Span},
    options::LoadOptions,
    replay::ChangedPlay,
};
pub use layout::{
    action::{ActionLayout, MOTION_AXES},
    state::StateLayout,
};
pub use sampling::{
    mixture::{Balance, Draw, Mixture},
    partition::{Partition, count_modes, count_steps},
    prefetch::prefetched,
    shuffle::Shuffle,
    training_record::TrainingRecord,
    windows::Windows,
};
pub use video::Video;
