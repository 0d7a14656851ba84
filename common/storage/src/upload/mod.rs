//! `upload`: finished recordings into a bucket, each in a folder named after its id.

mod destination;
mod parcel;

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Result, anyhow, bail};
use playtrace_schemas::{
    document::Document,
    folder::FolderKind,
    recording::{self, Manifest},
    summary::RecordingSummary,
};
use playtrace_util::{
    WriteLock,
    progress::{Failure, Progress},
};
use serde::Serialize;
use walkdir::WalkDir;

use crate::Bucket;
pub use destination::Destination;
pub use parcel::Checksums;
use parcel::Parcel;

/// After this, a recording with no end is taken for one that a crash cut off.
const QUIET: Duration = Duration::from_secs(60);

#[derive(Debug, Default, Serialize)]
pub struct Uploaded {
    /// Recordings that this command completed.
    pub uploaded: usize,
    pub already_there: usize,
    /// Those that are still being recorded or cut.
    pub in_use: usize,
    pub deleted: usize,
    pub bytes_sent: u64,
    /// The spans that look like typed text, in the recordings that are now in the bucket.
    pub typed_spans: usize,
    pub failed: Vec<Failure>,
}

pub struct UploadOptions<'a> {
    /// Deletes each recording here, once it has been read back whole.
    pub deletes: bool,
    /// Says how many spans of a recording look like typed text.
    pub count_typed_spans: &'a dyn Fn(&Path) -> usize,
}

/// Each path is a recording, or a folder to search. One that fails stops no other.
pub fn upload(
    paths: &[PathBuf],
    destination: &Destination,
    options: &UploadOptions,
    progress: &dyn Progress,
) -> Result<Uploaded> {
    let (bucket, mut report) = (destination.open()?, Uploaded::default());
    // A wrong address or key is said once, and not for each recording.
    bucket.within(Checksums::FILE).list()?;
    let mut folders = Vec::new();
    for path in paths {
        let searched = search(path, &mut folders, &mut report.failed);
        report.failed.extend(searched.err().map(|cause| Failure::new(path, &cause)));
    }
    if folders.is_empty() && report.failed.is_empty() {
        progress.warn("no recording was found");
    }
    folders.sort();
    folders.dedup();
    for folder in folders {
        let sent = send(&folder, &bucket, options, &mut report, progress);
        report.failed.extend(sent.err().map(|cause| Failure::new(&folder, &cause)));
    }
    Ok(report)
}

fn search(path: &Path, folders: &mut Vec<PathBuf>, failed: &mut Vec<Failure>) -> Result<()> {
    let holds = FolderKind::detect(path)?;
    if !matches!(holds, FolderKind::Recording | FolderKind::OtherFiles | FolderKind::EmptyFolder) {
        bail!("it {}; give a playtrace recording, or a folder that has some", holds.predicate());
    }
    let mut walk = WalkDir::new(fs_err::canonicalize(path)?).follow_links(true).into_iter();
    while let Some(entry) = walk.next() {
        match entry {
            Ok(entry) if entry.path().join(Manifest::FILE).is_file() => {
                walk.skip_current_dir();
                folders.push(fs_err::canonicalize(entry.path())?);
            }
            Ok(entry) if recording::event_file(entry.path(), 0).is_file() => {
                let cause = "it has events but no recording.json; copy it again, whole, or delete it \
                             if `upload --delete` was interrupted";
                failed.push(Failure::new(entry.path(), &anyhow!(cause)));
            }
            Ok(_) => {}
            Err(error) if error.loop_ancestor().is_some() => {}
            Err(error) => {
                failed.push(Failure::new(error.path().unwrap_or(path), &anyhow!("{error}")))
            }
        }
    }
    Ok(())
}

fn send(
    folder: &Path,
    bucket: &Bucket,
    options: &UploadOptions,
    report: &mut Uploaded,
    progress: &dyn Progress,
) -> Result<()> {
    let lock = WriteLock::try_take(folder)?;
    if lock.is_none() || is_growing(folder)? {
        progress.note(&format!("{} is in use, and waits for the next upload", folder.display()));
        report.in_use += 1;
        return Ok(());
    }
    let parcel = Parcel::of(folder, bucket)?;
    let typed_spans = (options.count_typed_spans)(folder);
    if typed_spans > 0 {
        progress.warn(&format!(
            "spans of {0} that look like typed text: {typed_spans}; no corpus will have them, and to \
             erase them from the recording too, run `playtrace studio {0}` and upload again",
            folder.display()
        ));
    }
    if parcel.is_there()? {
        report.already_there += 1;
    } else {
        parcel.send(&mut report.bytes_sent, progress)?;
        report.uploaded += 1;
    }
    report.typed_spans += typed_spans;
    if options.deletes {
        parcel.verify_and_delete(progress)?;
        report.deleted += 1;
    }
    Ok(())
}

/// The lock is not seen from another Windows account, or on every network disk.
fn is_growing(folder: &Path) -> Result<bool> {
    let Some(log) = recording::event_files(folder)?.pop() else { return Ok(false) };
    let is_fresh = fs_err::metadata(log)?.modified()?.elapsed().is_ok_and(|age| age < QUIET);
    Ok(is_fresh && RecordingSummary::read(folder).is_ok_and(|summary| !summary.finished))
}
