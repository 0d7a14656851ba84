//! What the tray app and its tasks say to each other, as one JSON value on each line.
//!
//! The app runs each task as `playtrace tray-task TASK --config FILE`. It writes [`Request`]s to the
//! task's stdin, and reads [`Report`]s from its stdout. A task ends when its stdin closes, so nothing
//! is recorded or uploaded once the icon has gone. Both ends are of the same release.

use serde::{Deserialize, Serialize};

/// The hidden command of `playtrace` that runs a task.
pub const COMMAND: &str = "tray-task";

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Task {
    /// Serves the page on which the tester gives consent.
    Setup,
    /// Does as `record --watch`.
    Record {
        is_paused: bool,
    },
    Studio,
    /// Uploads what is due. If the tester has just asked for it, the delay does not apply.
    Upload {
        is_asked_for: bool,
    },
}

/// What the tray's menu asks of the recorder.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Request {
    SetPaused(bool),
    Mark,
    Discard,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Report {
    /// The recorder has begun a recording of this game, or has ended one.
    Recording(Option<String>),
    Paused(bool),
    /// Something that the tester must hear of, with its remedy.
    Trouble(String),
    /// The task's page is at this address.
    Address(String),
    /// The tester has given, changed or withdrawn their consent.
    ConsentChanged,
    /// So many percent of the current recording are uploaded.
    Uploading(u8),
    Queue(UploadQueue),
}

/// How far the recordings in the tester's folder are on their way to the bucket.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct UploadQueue {
    pub uploaded: usize,
    /// The number of recordings that wait for the delay to end, for the tester, or for a retry.
    pub waiting: usize,
    /// The names of the recordings with typed text that the tester has not looked at.
    pub needs_review: Vec<String>,
    /// When to try again, if any recording would then be uploaded.
    pub due_in_seconds: Option<u64>,
}
