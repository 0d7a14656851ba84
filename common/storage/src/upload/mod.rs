//! Uploads finished recordings to a bucket, each into a folder named after its id.

pub mod queue;
mod recording_upload;

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use playtrace_schemas::{
    document::Document,
    folder::FolderKind,
    recording::{self, Manifest},
    summary::RecordingSummary,
    upload_settings::UploadSettings,
};
use playtrace_util::{
    WriteLock,
    progress::{Failure, Progress},
};
use serde::Serialize;
use walkdir::WalkDir;

use crate::{Access, Bucket};
pub use recording_upload::Checksums;
use recording_upload::RecordingUpload;

/// A recording with no end that has not grown for this long is taken for one that a crash cut off.
const ABANDONED_AFTER: Duration = Duration::from_secs(60);
/// The lowest rate limit, in megabytes a second.
const MIN_LIMIT: f64 = 0.001;

fn open_bucket(settings: &UploadSettings) -> Result<Bucket> {
    let UploadSettings { to, limit, endpoint, region, access_key_id, secret_access_key, .. } =
        settings.clone();
    let to = to.context(
        "there is nowhere to upload to; give --to s3://BUCKET/FOLDER, or `to` under [upload] in the \
         team's settings",
    )?;
    ensure!(
        limit.is_none_or(|limit| limit >= MIN_LIMIT),
        "the limit is too low, as it counts megabytes a second; give {MIN_LIMIT} or more"
    );
    let key = match (access_key_id, secret_access_key) {
        (Some(id), Some(secret)) => Some([id, secret]),
        (None, None) => None,
        _ => bail!("[upload] has half of a key; give access_key_id and secret_access_key"),
    };
    let bytes_per_second = limit.map(|limit| limit * 1e6);
    Bucket::open(&to, &Access { endpoint, region, key, bytes_per_second })
}

#[derive(Debug, Default, Serialize)]
pub struct UploadReport {
    /// The recordings that this command completed.
    pub uploaded: usize,
    pub already_there: usize,
    /// The recordings that are still being recorded or cut.
    pub in_use: usize,
    pub deleted: usize,
    pub bytes_sent: u64,
    /// The spans that look like typed text, in the recordings that are now in the bucket.
    pub typed_spans: usize,
    pub failed: Vec<Failure>,
}

pub struct UploadOptions<'a> {
    /// If this is false, a recording that the bucket lacks is left alone.
    pub sends: bool,
    /// Whether to delete each local recording, once it has been read back whole.
    pub deletes: bool,
    /// Says how many spans of a recording look like typed text.
    pub count_typed_spans: &'a dyn Fn(&Path) -> usize,
}

/// Uploads each path, which is a recording or a folder to search. One that fails stops no other.
pub fn upload(
    paths: &[PathBuf],
    settings: &UploadSettings,
    options: &UploadOptions,
    progress: &dyn Progress,
) -> Result<UploadReport> {
    let bucket = open_bucket(settings)?;
    let mut report = UploadReport::default();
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
        let sent = upload_one(&folder, &bucket, options, &mut report, progress);
        report.failed.extend(sent.err().map(|cause| Failure::new(&folder, &cause)));
    }
    Ok(report)
}

fn search(path: &Path, folders: &mut Vec<PathBuf>, failed: &mut Vec<Failure>) -> Result<()> {
    let kind = FolderKind::detect(path)?;
    if !matches!(kind, FolderKind::Recording | FolderKind::OtherFiles | FolderKind::EmptyFolder) {
        bail!("it {}; give a playtrace recording, or a folder that has some", kind.predicate());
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

fn upload_one(
    folder: &Path,
    bucket: &Bucket,
    options: &UploadOptions,
    report: &mut UploadReport,
    progress: &dyn Progress,
) -> Result<()> {
    let lock = WriteLock::try_take(folder)?;
    if lock.is_none() || is_growing(folder)? {
        progress.note(&format!("{} is in use, and waits for the next upload", folder.display()));
        report.in_use += 1;
        return Ok(());
    }
    let upload = RecordingUpload::new(folder, bucket)?;
    let typed_spans = (options.count_typed_spans)(folder);
    if typed_spans > 0 {
        progress.warn(&format!(
            "spans of {0} that look like typed text: {typed_spans}; no corpus will have them, and to \
             erase them from the recording too, run `playtrace studio {0}` and upload again",
            folder.display()
        ));
    }
    if upload.is_complete() {
        report.already_there += 1;
    } else if !options.sends {
        return Ok(());
    } else {
        upload.send(&mut report.bytes_sent, progress)?;
        report.uploaded += 1;
    }
    report.typed_spans += typed_spans;
    if options.deletes {
        upload.verify_and_delete(progress)?;
        report.deleted += 1;
    }
    Ok(())
}

/// Whether a recorder is still writing. Its lock is not seen from other Windows accounts, or on
/// every network disk.
fn is_growing(folder: &Path) -> Result<bool> {
    let Some(log) = recording::event_files(folder)?.pop() else { return Ok(false) };
    let is_fresh =
        fs_err::metadata(log)?.modified()?.elapsed().is_ok_and(|age| age < ABANDONED_AFTER);
    Ok(is_fresh && RecordingSummary::read(folder).is_ok_and(|summary| !summary.finished))
}
