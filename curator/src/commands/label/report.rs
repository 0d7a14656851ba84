//! What `label` tells its caller.

use playtrace_schemas::corpus::Entry;
use playtrace_util::progress::Failure;
use serde::Serialize;

use crate::infer::{audit::AuditResult, job::Job, plan::Skipped};

#[derive(Debug, Default, Serialize)]
pub struct LabelReport {
    /// The number of recordings that have this model's input. A shard counts those that it works on.
    pub recordings: usize,
    /// The number of those recordings that this command labelled.
    pub newly_labelled: usize,
    /// The number of their steps that have inferred input. A shard counts the steps that it inferred.
    pub steps: u64,
    /// The mean `input_confidence` of those steps. A shard has none, as the merge fills the steps.
    pub mean_confidence: Option<f64>,
    /// The model's speed as a multiple of real time, if it had anything to do.
    pub speed: Option<f64>,
    pub audit: Vec<AuditedRecording>,
    pub skipped: Vec<Skipped>,
    pub failed: Vec<Failure>,
}

#[derive(Debug, Serialize)]
pub struct AuditedRecording {
    pub recording_id: String,
    pub source: String,
    #[serde(flatten)]
    pub result: AuditResult,
}

#[derive(Debug, Serialize)]
pub struct UndoReport {
    /// The number of recordings that lost their inferred input, and the steps that had it.
    pub recordings: usize,
    pub steps: u64,
    pub failed: Vec<Failure>,
}

impl AuditedRecording {
    pub(super) fn new(entry: &Entry, result: AuditResult) -> Self {
        Self { recording_id: entry.id.clone(), source: entry.source.clone(), result }
    }

    /// Returns the entry's audit, if the job asks for audits and this one is up to date.
    pub(super) fn stored(entry: &Entry, job: &Job) -> Option<Self> {
        let audit = entry.input_audit.as_ref().filter(|_| job.audits && job.has_audited(entry))?;
        Some(Self::new(entry, serde_json::from_value(audit.result.clone()).ok()?))
    }
}
