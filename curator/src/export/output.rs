//! Guards the folder that an export writes into. A failed export leaves it as it was, and a killed
//! one leaves a mark, by which the next knows that it may start over there.

use std::path::{Path, PathBuf};

use anyhow::Result;
use playtrace_schemas::folder;
use playtrace_util::WriteLock;

use crate::store::remove_path;

const UNFINISHED_MARK: &str = "UNFINISHED-EXPORT";

pub struct Output {
    folder: PathBuf,
    /// The names of all that an export may write into the folder.
    contents: &'static [&'static str],
    was_there: bool,
    is_finished: bool,
    _lock: WriteLock,
}

impl Output {
    /// Fails unless the folder is free, or holds a killed export.
    pub fn expect_usable(folder: &Path) -> Result<()> {
        if folder.join(UNFINISHED_MARK).is_file() { Ok(()) } else { folder::expect_free(folder) }
    }

    pub fn begin(folder: &Path, contents: &'static [&'static str]) -> Result<Self> {
        Self::expect_usable(folder)?;
        let was_there = folder.exists();
        let lock = WriteLock::take(folder)?;
        Self::expect_usable(folder)?;
        let output =
            Self { folder: folder.into(), contents, was_there, is_finished: false, _lock: lock };
        output.clear()?;
        fs_err::write(folder.join(UNFINISHED_MARK), "Run the same `playtrace export` again.\n")?;
        Ok(output)
    }

    pub fn finish(mut self) -> Result<()> {
        self.is_finished = true;
        Ok(fs_err::remove_file(self.folder.join(UNFINISHED_MARK))?)
    }

    fn clear(&self) -> Result<()> {
        self.contents.iter().try_for_each(|name| remove_path(&self.folder.join(name)))
    }
}

impl Drop for Output {
    /// The export's own error is the one to report, so errors here can pass.
    fn drop(&mut self) {
        if !self.is_finished && self.clear().is_ok() {
            let _ = fs_err::remove_file(self.folder.join(UNFINISHED_MARK));
            if !self.was_there {
                let _ = fs_err::remove_dir(&self.folder);
            }
        }
    }
}
