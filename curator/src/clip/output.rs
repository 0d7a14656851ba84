//! Gives a finished clip its name, without overwriting anything of the user's.
//!
//! The last line of a clip's text holds checksums of its video and of the lines above. Files that
//! match those are an earlier clip that nobody has edited, and only such files are replaced.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use playtrace_schemas::{
    checksum::{sha256_of, sha256_of_file},
    folder::expect_on_disk,
};
use tempfile::TempDir;

use crate::sources::video::CLIP_SIGNATURE;

const CHECKSUM_DIGITS: usize = 12;

/// Fails early if clips cannot go into `folder`.
pub fn check_folder(folder: &Path) -> Result<()> {
    expect_on_disk(folder)?;
    ensure!(
        folder.is_dir() || !folder.exists(),
        "{} is a file; give --out a folder for the clips",
        folder.display()
    );
    Ok(())
}

/// A clip that is being written into a hidden folder, which is deleted on drop.
pub struct Draft {
    folder: PathBuf,
    scratch: TempDir,
}

impl Draft {
    pub fn create(folder: &Path) -> Result<Self> {
        fs_err::create_dir_all(folder)?;
        let scratch = tempfile::Builder::new().prefix(".unfinished-clip-").tempdir_in(folder);
        let scratch = scratch.with_context(|| format!("cannot write into {}", folder.display()))?;
        Ok(Self { folder: folder.into(), scratch })
    }

    pub fn video(&self) -> PathBuf {
        self.scratch.path().join("video")
    }

    /// Returns the paths of the video and the text. If `name` is taken, they get a number after it.
    pub fn publish(self, name: &str, text: &str) -> Result<(PathBuf, PathBuf)> {
        let video_sum = video_checksum(&self.video())?;
        let paths =
            |name: String| ["mp4", "txt"].map(|end| self.folder.join(format!("{name}.{end}")));
        let names = [name.to_owned()].into_iter().chain((2..).map(|copy| format!("{name}-{copy}")));
        let [video_path, text_path] = (names.map(paths))
            .find(|[video, text]| may_replace(video, text, &video_sum))
            .expect("the names never end");
        let draft_text = self.scratch.path().join("text");
        let last_line = format!("{}{video_sum} {}\n", checksums_label(), text_checksum(text));
        fs_err::write(&draft_text, text.to_owned() + &last_line)?;
        fs_err::rename(self.video(), &video_path)?;
        fs_err::rename(draft_text, &text_path)?;
        Ok((video_path, text_path))
    }
}

/// Returns whether each file is absent or is part of an unedited clip.
fn may_replace(video: &Path, text: &Path, new_video_sum: &str) -> bool {
    let is_absent = |path: &Path| path.symlink_metadata().is_err();
    let listed_sum = listed_video_checksum(text);
    let is_own = |sum: String| sum == new_video_sum || Some(sum) == listed_sum;
    (is_absent(text) || listed_sum.is_some())
        && (is_absent(video) || video_checksum(video).is_ok_and(is_own))
}

/// Returns the video's checksum from a clip's text, or `None` for any other or edited file.
fn listed_video_checksum(text: &Path) -> Option<String> {
    let content = std::fs::read_to_string(text).ok()?;
    let (above, sums) = content.rsplit_once(&checksums_label())?;
    let (video_sum, text_sum) = sums.trim_end().split_once(' ')?;
    (text_sum == text_checksum(above)).then(|| video_sum.into())
}

fn checksums_label() -> String {
    format!("{CLIP_SIGNATURE} Checksums: ")
}

fn video_checksum(video: &Path) -> Result<String> {
    Ok(sha256_of_file(video)?[..CHECKSUM_DIGITS].into())
}

fn text_checksum(text: &str) -> String {
    sha256_of(text.as_bytes())[..CHECKSUM_DIGITS].into()
}
