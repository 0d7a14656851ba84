//! Small utilities that are no part of a stored format: a [`WriteLock`] on a folder, the
//! [`progress::Progress`] through which long work reports, and secure deletion in [`shred`].
//!
//! ```
//! use playtrace_util::progress::{Collected, Progress};
//!
//! let progress = Collected::default();
//! progress.warn("the disk is nearly full");
//! assert_eq!(progress.messages(), "the disk is nearly full\n");
//! ```

mod lock;
pub mod progress;
pub mod shred;

use std::{env, path::PathBuf};

pub use lock::WriteLock;

/// Returns the folder where `scripts/setup` and playtrace keep what they fetch.
pub fn cache_folder() -> Option<PathBuf> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let caches = variable("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
    variable("PLAYTRACE_CACHE").or(caches.map(|caches| caches.join("playtrace")))
}
