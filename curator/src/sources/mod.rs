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

use std::fmt::Display;

pub use discover::search;
pub use lerobot::{
    CameraChoice, DEGREES_PER_PIXEL, LEROBOT, MINECRAFT, MINECRAFT_PICTURE, TASK_EVENT, VIZDOOM,
    VIZDOOM_DEGREES,
};
pub use native::{NATIVE, Native};
pub use remote::Bundle;

/// Raised when other programs' files would give other steps, so that `curate` reads them again.
pub const READER_REVISION: &str = "reader 2";
/// Of one move of a mouse. Early versions of other recorders logged positions, of up to 65,535, as motion.
const MAX_COUNT: f64 = 8192.0;
const MAX_NAMES_SHOWN: usize = 8;
const MAX_NAME_LENGTH: usize = 120;

/// Names from a file, for a message: the first few, and a count of the rest.
pub fn name_list(names: impl IntoIterator<Item = impl Display>) -> String {
    let mut names = names.into_iter();
    let shortened = |name| format!("{name}").chars().take(MAX_NAME_LENGTH).collect();
    let shown: Vec<String> = names.by_ref().take(MAX_NAMES_SHOWN).map(shortened).collect();
    match names.count() {
        _ if shown.is_empty() => "none".into(),
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// Enough of a hash that no two recordings share it.
fn id_from(format: &str, content: &[u8]) -> String {
    format!("{format}-{}", &playtrace_schemas::corpus::sha256_of(content)[..16])
}
