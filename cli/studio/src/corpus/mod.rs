//! The views of a corpus. Each reads the corpus as it is now, since other commands may change it.

pub mod apply;
pub mod clips;
pub mod edits;
pub mod episode;
mod figure;
pub mod filter;
pub mod gallery;
mod jobs;
pub mod list;
pub mod overview;
mod placement;
mod reader;
pub mod review;
pub mod screens;
pub mod search;
mod state;
pub mod subsets;
mod summary;

pub use reader::CURATE_AGAIN;
pub use state::Corpus;
