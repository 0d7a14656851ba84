//! A lock that lets one command at a time write to a folder.

use std::{
    fs::{File, TryLockError},
    io,
    path::Path,
};

use anyhow::{Context, Result};
use playtrace_schemas::folder::expect_on_disk;

/// Keeps other playtrace commands from writing to a folder. It ends with the process.
pub struct WriteLock {
    file: File,
}

impl WriteLock {
    /// Locks the folder, and creates it if need be.
    pub fn take(folder: &Path) -> Result<Self> {
        expect_on_disk(folder)?;
        fs_err::create_dir_all(folder)?;
        Self::try_take(folder)?.with_context(|| {
            format!(
                "another playtrace is writing to {}; wait for it, or give --out another folder",
                folder.display()
            )
        })
    }

    /// Returns `None` if another writer has the lock.
    pub fn try_take(folder: &Path) -> Result<Option<Self>> {
        let file =
            open_lock(folder).with_context(|| format!("cannot lock {}", folder.display()))?;
        Ok(match file.try_lock() {
            Err(TryLockError::WouldBlock) => None,
            // Some network file systems have no locks, and refusing them would be worse.
            Ok(()) | Err(TryLockError::Error(_)) => Some(Self { file }),
        })
    }
}

impl Drop for WriteLock {
    /// Closing is not enough: a child that another thread is just starting shares the open file.
    fn drop(&mut self) {
        let _ = self.file.unlock();
    }
}

#[cfg(unix)]
fn open_lock(folder: &Path) -> io::Result<File> {
    File::open(folder)
}

/// Windows cannot lock a folder, so a file among the temporary ones stands for it.
#[cfg(windows)]
fn open_lock(folder: &Path) -> io::Result<File> {
    let name = playtrace_schemas::checksum::sha256_of(
        folder.canonicalize()?.as_os_str().as_encoded_bytes(),
    );
    let path = std::env::temp_dir().join(format!("playtrace-{name}.lock"));
    File::options().write(true).create(true).truncate(false).open(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_second_writer_is_refused_until_the_first_is_done() {
        let folder = tempfile::tempdir().unwrap();
        let first = WriteLock::take(folder.path()).unwrap();
        let refusal = WriteLock::take(folder.path()).err().unwrap();
        assert!(refusal.to_string().contains("another playtrace"));
        drop(first);
        assert!(WriteLock::take(folder.path()).is_ok());
    }
}
