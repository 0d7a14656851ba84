//! The formats that can be read. Each is one module, which yields the common timeline.

mod discover;
mod lerobot;
mod lines;
mod merge;
mod native;
mod owamcap;
mod owl;
mod paths;
pub mod remote;
mod stepped;
mod virtual_keys;
mod vpt;

pub use discover::search;
pub use lerobot::{MINECRAFT, MINECRAFT_PICTURE, TASK_EVENT, VIZDOOM, VIZDOOM_DEGREES};
pub use native::{NATIVE, Native};
pub use remote::Bundle;

/// Enough of a hash that no two recordings share it.
fn id_from(format: &str, content: &[u8]) -> String {
    format!("{format}-{}", &playtrace_schemas::corpus::sha256_of(content)[..16])
}
