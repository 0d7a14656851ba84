//! Work that may take minutes, such as a search. It runs on a thread, and its page polls it.

use std::{
    collections::VecDeque,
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
}

#[derive(Default)]
pub struct Jobs(Mutex<VecDeque<Arc<Job>>>);

impl Jobs {
    pub fn start<T: Serialize>(
        &self,
        work: impl FnOnce(&Job) -> Result<T> + Send + 'static,
    ) -> JobId {
        let id = uuid::Uuid::new_v4().simple().to_string();
        let job = Arc::new(Job { id: id.clone(), status: Mutex::default() });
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

    pub fn status(&self, JobId { job: id }: &JobId) -> Result<JobStatus> {
        let jobs = lock(&self.0);
        let job = jobs.iter().find(|job| job.id == *id);
        Ok(lock(&job.context("the studio no longer has this result; ask again")?.status).clone())
    }
}

impl Job {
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

    fn note(&self, _message: &str) {}

    fn warn(&self, message: &str) {
        lock(&self.status).warnings.push(message.into());
    }
}
