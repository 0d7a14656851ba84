//! Small utilities that are no part of a stored format.

mod lock;
pub mod progress;
pub mod shred;

use std::{env, path::PathBuf};

pub use lock::WriteLock;

/// Where `scripts/setup` and playtrace keep what they fetch.
pub fn cache_folder() -> Option<PathBuf> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let caches = variable("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
    variable("PLAYTRACE_CACHE").or(caches.map(|caches| caches.join("playtrace")))
}
