//! Decides when the upload task runs, and says how far the uploads are.

use std::{
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use chrono::{DateTime, Local};
use playtrace_schemas::protocol::tray::UploadQueue;

const FOLDER_CHECK_INTERVAL: Duration = Duration::from_secs(5);

/// Times are on the wall clock, which goes on while the machine sleeps.
#[derive(Default)]
pub struct Uploads {
    pub queue: UploadQueue,
    /// How much of a recording is uploaded, while one is being sent.
    pub percent: Option<u8>,
    due: Option<SystemTime>,
    /// Each recording's folder changes when the recording is cut or reviewed.
    folders: Option<Vec<(PathBuf, SystemTime)>>,
    checked: Option<SystemTime>,
}

impl Uploads {
    /// Whether the delay has ended, or the recordings have changed, since this last said so.
    pub fn take_due(&mut self, parent: &Path) -> bool {
        let is_recent =
            |time: SystemTime| time.elapsed().is_ok_and(|age| age < FOLDER_CHECK_INTERVAL);
        if self.checked.is_some_and(is_recent) {
            return false;
        }
        self.checked = Some(SystemTime::now());
        let entries = std::fs::read_dir(parent).into_iter().flatten().flatten();
        let stamp = |path: PathBuf| Some((path.clone(), path.metadata().ok()?.modified().ok()?));
        let mut folders: Vec<_> = entries.filter_map(|entry| stamp(entry.path())).collect();
        folders.sort();
        let has_changed = self.folders.as_ref() != Some(&folders);
        self.folders = Some(folders);
        self.due.take_if(|due| *due <= SystemTime::now()).is_some() || has_changed
    }

    /// Makes the task run at the next chance, as after play, or after one that was interrupted.
    pub fn invalidate(&mut self) {
        (self.folders, self.checked) = (None, None);
    }

    /// Takes the task's result, and returns whether more recordings need a review than before.
    pub fn update(&mut self, queue: UploadQueue) -> bool {
        self.due =
            queue.due_in_seconds.map(|seconds| SystemTime::now() + Duration::from_secs(seconds));
        let before = std::mem::replace(&mut self.queue, queue).needs_review;
        self.queue.needs_review.iter().any(|name| !before.contains(name))
    }

    /// `is_counting` says that a task is about to bring the queue up to date.
    pub fn describe(&self, is_game_running: bool, is_counting: bool) -> String {
        let UploadQueue { uploaded, waiting, ref needs_review, .. } = self.queue;
        if let Some(percent) = self.percent {
            return format!("Uploading: {percent}%");
        } else if is_game_running {
            return "Nothing is uploaded while a game runs".into();
        } else if is_counting {
            return "Looking through the recordings".into();
        }
        let when =
            self.due.map(|due| format!(" until {}", DateTime::<Local>::from(due).format("%H:%M")));
        let counts = [
            (uploaded, "uploaded".into()),
            (waiting, format!("waiting{}", when.unwrap_or_default())),
            (needs_review.len(), "with typed text to review".into()),
        ];
        let parts = counts.iter().filter(|(count, _)| *count > 0);
        match Vec::from_iter(parts.map(|(count, words)| format!("{count} {words}"))) {
            parts if parts.is_empty() => "Nothing to upload".into(),
            parts => format!("Recordings: {}", parts.join(", ")),
        }
    }
}
