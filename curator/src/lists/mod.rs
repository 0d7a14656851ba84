//! The tables that `playtrace list` prints and the studio shows.
//!
//! Each function takes the steps that a selection has chosen, and returns rows that can be
//! serialised. It reads the manifest where that is enough, and a recording's tables otherwise.
//!
//! ```no_run
//! use playtrace_curator::lists;
//! use playtrace_schemas::corpus::Selection;
//! use playtrace_storage::Corpus;
//!
//! let corpus = Corpus::open("corpus".as_ref())?;
//! let testers =
//!     corpus.read(&Selection::default(), |selected| lists::testers(&corpus.location, &selected))?;
//! testers.iter().for_each(|row| println!("{}: {:.1} h", row.tester, row.usable_hours));
//! # anyhow::Ok(())
//! ```

mod clock;
mod episodes;
mod input;
mod marks;
mod reason;
mod recordings;
mod screens;
mod subsets;
mod testers;
mod usage;

pub(crate) use clock::RecordingClock;
pub use clock::clock_time;
pub use episodes::{EpisodeRow, episodes};
pub(crate) use marks::is_erased;
pub use marks::{MarkRow, lost_marks, marks};
pub use reason::{Loss, Reason};
pub use recordings::{RecordingRow, recordings};
pub use screens::manifest_for_screens;
pub use subsets::{SubsetRow, subsets};
pub use testers::{GameHours, TesterRow, testers};
pub(crate) use usage::UsageCounter;
