//! Finds the files of a recording, and never looks for one outside its folder.

use std::{
    io::Read,
    path::{Component, Path, PathBuf},
};

use anyhow::{Result, ensure};

pub fn has_extension(file: &Path, extension: &str) -> bool {
    file.extension().is_some_and(|found| found.eq_ignore_ascii_case(extension))
}

/// Copying through macOS leaves a `._NAME` beside each file.
pub fn is_hidden(file: &Path) -> bool {
    file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

/// A clone without Git LFS has a few lines of text in place of each large file.
pub fn ensure_downloaded(file: &Path) -> Result<()> {
    const POINTER: &[u8] = b"version https://git-lfs";
    let mut start = Vec::new();
    fs_err::File::open(file)?.take(POINTER.len() as u64).read_to_end(&mut start)?;
    ensure!(start != POINTER, "{} is only a Git LFS pointer; run `git lfs pull`", file.display());
    Ok(())
}

/// Resolves a `name` that `referrer` mentions to a file within `folder`, which need not exist.
pub fn resolve_inside(folder: &Path, referrer: &Path, name: &str) -> Result<PathBuf> {
    let relative = PathBuf::from(name.replace('\\', "/"));
    let is_plain = |part| matches!(part, Component::Normal(_) | Component::CurDir);
    let is_url_or_drive = name.contains("://") || name.get(1..2) == Some(":");
    let mut is_inside = relative.components().all(is_plain) && !is_url_or_drive;
    let path = folder.join(relative);
    if is_inside && let Ok(target) = path.canonicalize() {
        // In a download cache, every file of a data set links into one folder of blobs.
        let is_cached =
            referrer.is_symlink() && target.parent() == fs_err::canonicalize(referrer)?.parent();
        is_inside = is_cached || target.starts_with(fs_err::canonicalize(folder)?);
    }
    let shown: String = name.chars().take(200).collect();
    ensure!(
        is_inside,
        "it names {shown:?}, which is or links to a file outside its folder, and so was not read; copy that file into {}",
        folder.display()
    );
    Ok(path)
}

#[cfg(all(test, unix))]
mod tests {
    use std::{fs, os::unix::fs::symlink};

    use super::*;

    #[test]
    fn no_name_leads_out_of_the_folder() {
        let root = tempfile::tempdir().unwrap();
        let [folder, blobs] = ["set", "blobs"].map(|name| root.path().join(name));
        for made in [&folder, &blobs] {
            fs::create_dir(made).unwrap();
            fs::write(made.join("log"), "").unwrap();
        }
        fs::write(blobs.join("video"), "").unwrap();
        symlink(blobs.join("video"), folder.join("linked.mkv")).unwrap();
        symlink(blobs.join("log"), folder.join("linked-log")).unwrap();
        let named = |name| resolve_inside(&folder, &folder.join("log"), name);

        assert_eq!(named("./a\\b.mkv").unwrap(), folder.join("a/b.mkv"));
        for name in
            ["../blobs/video", "a/../../b", "/b", "..\\b", "C:\\b", "file://b", "linked.mkv"]
        {
            assert!(named(name).unwrap_err().to_string().contains("outside its folder"), "{name}");
        }
        assert!(resolve_inside(&folder, &folder.join("linked-log"), "linked.mkv").is_ok());
    }
}
