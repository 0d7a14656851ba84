//! A private temporary folder for footage, which goes when the studio stops.
//!
//! A job's thread is not waited for at the end, so it cannot be relied on to clear up after itself.

use std::{io, sync::Mutex};

use tempfile::TempDir;

use crate::folder::lock;

static ROOT: Mutex<Option<TempDir>> = Mutex::new(None);

/// Creates a folder that only this user can read.
pub fn new_folder() -> io::Result<TempDir> {
    let mut root = lock(&ROOT);
    let root = match &mut *root {
        Some(root) => root,
        none => none.insert(private_folder()?),
    };
    TempDir::new_in(root)
}

pub fn remove_all() {
    lock(&ROOT).take();
}

#[cfg(unix)]
fn private_folder() -> io::Result<TempDir> {
    use std::{fs::Permissions, os::unix::fs::PermissionsExt};
    tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir()
}

/// On Windows, each user has a temporary folder of their own.
#[cfg(not(unix))]
fn private_folder() -> io::Result<TempDir> {
    tempfile::tempdir()
}
