//! Work that may take minutes, such as a search. It runs on a thread, and its page polls it.

use std::{
    collections::VecDeque,
    fs::File,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, Mutex},
    thread,
};

use anyhow::{Context, Result, anyhow};
use playtrace_util::progress::Progress;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::folder::lock;

/// A page reads a result as soon as it is ready, so only the latest few are kept.
const MAX_FINISHED: usize = 16;
const FORGOTTEN: &str = "the studio no longer has this result; ask again";
const CRASHED: &str = "the studio crashed doing this; `playtrace verify` may find the damage";

#[derive(Clone, Serialize, Deserialize)]
pub struct JobId {
    job: String,
}

#[derive(Clone, Default, Serialize)]
pub struct JobStatus {
    stage: String,
    done: u64,
    total: u64,
    warnings: Vec<String>,
    /// One of these two is set once the job has ended.
    result: Option<Value>,
    error: Option<String>,
}

pub struct Job {
    id: String,
    status: Mutex<JobStatus>,
    download: Mutex<Option<File>>,
}

#[derive(Default)]
pub struct Jobs(Mutex<VecDeque<Arc<Job>>>);

impl Jobs {
    pub fn start<T: Serialize>(
        &self,
        work: impl FnOnce(&Job) -> Result<T> + Send + 'static,
    ) -> JobId {
        let id = uuid::Uuid::new_v4().simple().to_string();
        let job =
            Arc::new(Job { id: id.clone(), status: Mutex::default(), download: Mutex::default() });
        let mut jobs = lock(&self.0);
        let mut finished = 0;
        jobs.retain(|job| {
            finished += usize::from(job.has_ended());
            !job.has_ended() || finished <= MAX_FINISHED
        });
        jobs.push_front(job.clone());
        thread::spawn(move || {
            let run = || Ok(serde_json::to_value(work(&job)?)?);
            let result: Result<Value> =
                catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(|_| Err(anyhow!(CRASHED)));
            let mut status = lock(&job.status);
            match result {
                Ok(result) => status.result = Some(result),
                Err(error) => status.error = Some(format!("{error:#}")),
            }
        });
        JobId { job: id }
    }

    pub fn status(&self, id: &JobId) -> Result<JobStatus> {
        Ok(lock(&self.find(id)?.status).clone())
    }

    /// A job's file is handed out once, since the footage in it may later be erased.
    pub fn take_download(&self, id: &JobId) -> Result<File> {
        lock(&self.find(id)?.download).take().context(FORGOTTEN)
    }

    fn find(&self, JobId { job: id }: &JobId) -> Result<Arc<Job>> {
        lock(&self.0).iter().find(|job| job.id == *id).cloned().context(FORGOTTEN)
    }
}

impl Job {
    pub fn offer_download(&self, file: File) {
        *lock(&self.download) = Some(file);
    }

    fn has_ended(&self) -> bool {
        let status = lock(&self.status);
        status.result.is_some() || status.error.is_some()
    }
}

impl Progress for Job {
    fn stage(&self, name: &str, done: u64, total: u64) {
        let mut status = lock(&self.status);
        status.stage = name.into();
        status.done = done;
        status.total = total;
    }

    fn advance(&self, _status: &str) {
        lock(&self.status).done += 1;
    }

    /// A note, such as that of a download, says what the job is doing until its next stage.
    fn note(&self, message: &str) {
        self.stage(message, 0, 0);
    }

    fn warn(&self, message: &str) {
        lock(&self.status).warnings.push(message.into());
    }
}
