//! Overwrites bytes before they are deleted, so that no recovery tool finds them on the disk.
//!
//! A file system that copies on write, a snapshot and a solid-state drive can still keep old blocks.

use std::{
    io::{Seek, SeekFrom, Write},
    path::Path,
};

use anyhow::Result;

const ZEROS_AT_A_TIME: u64 = 1 << 20;

/// Overwrites and cuts off all but the first `keep` bytes. It works from the end, so a kill leaves
/// a file whose beginning can be read.
pub fn truncate(path: &Path, keep: u64) -> Result<()> {
    let mut file = fs_err::OpenOptions::new().write(true).open(path)?;
    let mut end = file.metadata()?.len();
    while end > keep {
        let start = end.saturating_sub(ZEROS_AT_A_TIME).max(keep);
        file.seek(SeekFrom::Start(start))?;
        file.write_all(&vec![0; (end - start) as usize])?;
        end = start;
    }
    file.sync_data()?;
    file.set_len(keep)?;
    Ok(file.sync_all()?)
}

/// Overwrites and deletes a file. One that has another name, as a hard link in a backup does, only
/// loses this name: overwriting it would destroy that copy too.
pub fn remove(path: &Path) -> Result<()> {
    if !has_other_names(&fs_err::symlink_metadata(path)?) {
        truncate(path, 0)?;
    }
    Ok(fs_err::remove_file(path)?)
}

fn has_other_names(file: &std::fs::Metadata) -> bool {
    #[cfg(unix)]
    if std::os::unix::fs::MetadataExt::nlink(file) > 1 {
        return true;
    }
    file.is_symlink()
}
