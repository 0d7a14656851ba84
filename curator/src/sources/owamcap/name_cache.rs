//! Keeps in the user's cache the names of the videos that a log refers to. Only reading the whole
//! log tells those, and each curation of a plain video needs them of every log nearby.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
};

use crate::ids::short_hash;

/// A smaller log is read in a few milliseconds.
const MIN_BYTES: u64 = 64 << 10;

/// Calls `read` unless the log is as it was at an earlier call. A cache that cannot be used costs
/// only time, so errors pass.
pub fn get_or_read(
    log: &Path,
    cache: Option<PathBuf>,
    read: impl FnOnce() -> Vec<String>,
) -> Vec<String> {
    let metadata = File::open(log).and_then(|file| file.metadata()).ok();
    let Some((cache, metadata)) = cache.zip(metadata.filter(|own| own.len() >= MIN_BYTES)) else {
        return read();
    };
    let folder = cache.join("log-videos");
    let file = folder.join(short_hash(&log.to_string_lossy()));
    let stamp = format!("{} {:?}", metadata.len(), metadata.modified().ok());
    let stored =
        serde_json::from_slice::<(String, Vec<String>)>(&fs::read(&file).unwrap_or_default());
    if let Some((_, names)) = stored.ok().filter(|(own, _)| *own == stamp) {
        return names;
    }
    let names = read();
    let json = serde_json::json!([stamp, names]).to_string();
    let _ = fs::create_dir_all(folder).and_then(|()| fs::write(file, json));
    names
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_is_read_again_only_once_it_has_changed() {
        let folder = tempfile::tempdir().unwrap();
        let log = folder.path().join("play.mcap");
        let names =
            |name: &str| get_or_read(&log, Some(folder.path().into()), || vec![name.into()]);
        fs::write(&log, vec![0; MIN_BYTES as usize]).unwrap();
        assert_eq!([names("first"), names("second")], [["first"], ["first"]]);
        fs::write(&log, vec![0; MIN_BYTES as usize + 1]).unwrap();
        assert_eq!(names("third"), ["third"]);
    }
}
