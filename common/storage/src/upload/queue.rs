//! Decides which of a tester's recordings the tray app uploads, and which it deletes afterwards.

use std::{
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use anyhow::{Result, bail};
use playtrace_schemas::{
    document::Document,
    protocol::tray::UploadQueue,
    recording::{self, Manifest, Uploaded},
    upload_settings::UploadSettings,
};
use playtrace_util::progress::Progress;

use super::{ABANDONED_AFTER, UploadOptions, UploadReport, upload};

/// After a failure, such as a network that is down, the next attempt comes this much later.
const RETRY_INTERVAL: Duration = Duration::from_secs(600);

/// Who has allowed this upload.
#[derive(Clone, Copy, PartialEq)]
pub enum Permission {
    /// Nothing is sent or deleted, and the queue is only counted.
    None,
    /// The team has turned automatic uploads on, and the tester has agreed to them.
    Automatic,
    /// The tester has asked for an upload just now.
    AskedFor,
}

pub struct Queue<'a> {
    pub settings: &'a UploadSettings,
    pub permission: Permission,
    /// Says whether a recording has typed text that the tester has not looked at.
    pub needs_review: &'a dyn Fn(&Path) -> Result<bool>,
    /// It is warned of each failure, which stops no other recording.
    pub progress: &'a dyn Progress,
}

struct LocalRecording {
    folder: PathBuf,
    bytes: u64,
    modified: SystemTime,
    /// What the note of its upload says once the bucket has it as it is now.
    receipt: Uploaded,
}

impl Queue<'_> {
    /// Uploads the recordings in `folder` that are due, the oldest first, and applies the disk cap.
    pub fn run(&self, folder: &Path) -> Result<UploadQueue> {
        let recordings = self.list(folder)?;
        // The delay runs from the end of all play, since nobody reviews between two games.
        let idle = recordings.last().and_then(|newest| newest.modified.elapsed().ok());
        let delay = self.settings.delay().saturating_sub(idle.unwrap_or_default());
        let may_send = self.permission == Permission::AskedFor
            || self.permission == Permission::Automatic && delay.is_zero();

        let mut status = UploadQueue::default();
        let mut due_in = Some(delay).filter(|_| !may_send);
        let mut uploaded = Vec::new();
        for recording in &recordings {
            if Uploaded::read(&recording.folder).is_ok_and(|noted| noted == recording.receipt) {
                uploaded.push(recording);
                continue;
            }
            let sent = (self.needs_review)(&recording.folder).and_then(|needs_review| {
                status.needs_review.extend(needs_review.then(|| recording.name()));
                if needs_review {
                    return Ok(());
                } else if may_send && self.transfer(recording, false)?.in_use == 0 {
                    recording.receipt.write(&recording.folder)?;
                    uploaded.push(recording);
                } else {
                    status.waiting += 1;
                    due_in = due_in.or(Some(ABANDONED_AFTER));
                }
                Ok(())
            });
            if let Err(cause) = sent {
                self.progress.warn(&format!("{} is not uploaded: {cause:#}", recording.name()));
                status.waiting += 1;
                due_in = due_in.max(Some(RETRY_INTERVAL));
            }
        }
        status.uploaded = uploaded.len();
        let is_automatic = self.permission == Permission::Automatic;
        if may_send {
            self.apply_cap(recordings.iter().map(|recording| recording.bytes).sum(), &uploaded);
        }
        status.due_in_seconds = due_in
            .filter(|_| is_automatic && status.waiting > 0)
            .map(|due_in| due_in.as_secs() + 1);
        Ok(status)
    }

    /// Lists the recordings that have any picture, the oldest first.
    fn list(&self, parent: &Path) -> Result<Vec<LocalRecording>> {
        let mut recordings = Vec::new();
        for entry in fs_err::read_dir(parent)? {
            let folder = entry?.path();
            if !folder.join(Manifest::FILE).is_file() {
                continue;
            }
            match LocalRecording::read(&folder, self.settings) {
                Ok(recording) => recordings.extend(recording),
                Err(cause) => {
                    self.progress.warn(&format!("{cause:#}; that recording is not uploaded"))
                }
            }
        }
        recordings.sort_by_key(|recording| recording.modified);
        Ok(recordings)
    }

    /// Deletes the oldest of the `uploaded` recordings until the rest fit, if the team has set a cap.
    fn apply_cap(&self, mut total_bytes: u64, uploaded: &[&LocalRecording]) {
        let Some(gigabytes) = self.settings.max_disk_gb else { return };
        for recording in uploaded {
            if total_bytes as f64 <= gigabytes * 1e9 {
                return;
            }
            match self.transfer(recording, true) {
                Ok(report) => total_bytes -= recording.bytes * report.deleted as u64,
                Err(cause) => {
                    return self
                        .progress
                        .warn(&format!("{} is not deleted: {cause:#}", recording.name()));
                }
            }
        }
    }

    /// Sends a recording, or else reads it back whole and deletes it. Deleting sends nothing, since
    /// the team may have removed the bucket's copy at the tester's wish.
    fn transfer(&self, recording: &LocalRecording, deletes: bool) -> Result<UploadReport> {
        let options = UploadOptions { sends: !deletes, deletes, count_typed_spans: &|_| 0 };
        let folder = std::slice::from_ref(&recording.folder);
        let report = upload(folder, self.settings, &options, self.progress)?;
        if let Some(failure) = report.failed.first() {
            bail!("{}", failure.cause);
        }
        Ok(report)
    }
}

impl LocalRecording {
    /// Returns `None` for a recording that was paused or erased from start to end, and that the
    /// bucket has no earlier copy of.
    fn read(folder: &Path, settings: &UploadSettings) -> Result<Option<Self>> {
        if recording::video_segments(folder)?.is_empty()
            && !folder.join(recording::Cuts::FILE).exists()
        {
            return Ok(None);
        }
        let contents = recording::contents(folder)?;
        let mut modified = SystemTime::UNIX_EPOCH;
        for (name, _) in &contents {
            modified = modified.max(fs_err::metadata(folder.join(name))?.modified()?);
        }
        let to = settings.to.clone().unwrap_or_default();
        Ok(Some(Self {
            folder: folder.into(),
            bytes: contents.iter().map(|(_, bytes)| bytes).sum(),
            modified,
            receipt: Uploaded { to, contents: recording::contents_digest(&contents) },
        }))
    }

    fn name(&self) -> String {
        self.folder.file_name().unwrap_or_default().display().to_string()
    }
}
