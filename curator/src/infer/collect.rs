//! Takes the results that wait in `.labelling` into the entries, for a commit.

use anyhow::{Context, Result};
use playtrace_schemas::corpus::{Entry, InferredInput, InputAudit, read_table};
use tempfile::NamedTempFile;

use super::{
    audit::AuditResult,
    job::{Job, Unit},
    plan::Task,
};
use crate::{
    inferred::stage_table,
    store::{InferenceCache, Staging},
};

/// Returns the entry with the results of all its `tasks`, which must be stored. Its tables must then
/// be made again.
pub fn with_results(
    entry: &Entry,
    tasks: &[Task],
    job: &Job,
    cache: &InferenceCache,
    staging: &Staging,
) -> Result<Entry> {
    let mut labelled = entry.clone();
    let (audits, pieces): (Vec<_>, Vec<_>) = tasks.iter().partition(|own| own.unit == Unit::Audit);
    if !audits.is_empty() {
        let result = serde_json::to_value(read_audit(entry, job, cache)?)?;
        labelled.input_audit = Some(InputAudit { digest: job.audit_digest(entry), result });
    }
    if pieces.is_empty() {
        return Ok(labelled);
    }
    labelled.set_inferred_input(Some(InferredInput {
        file: None,
        model: job.model.clone(),
        digest: job.digest(entry),
        steps: 0,
        mean_confidence: 0.0,
        adds_pad_slots: false,
    }));
    // Restoring a lost table changes no checksum, yet the steps must be counted again.
    labelled.labelling.digest.clear();
    let copy = NamedTempFile::new()?;
    stage_table(&mut labelled, staging, |push| {
        pieces.iter().try_for_each(|task| {
            let name = job.result_name(entry, task.unit);
            fs_err::write(copy.path(), cache.location.read(&name)?.unwrap_or_default())?;
            // The table's own error would name the copy, and give the remedy for a corpus's file.
            let mut pushed = Ok(());
            let read = read_table(copy.path(), |row| {
                pushed = std::mem::replace(&mut pushed, Ok(())).and_then(|()| push(row));
                Ok(())
            });
            read.ok().with_context(|| damaged(cache, &name)).and(pushed)
        })
    })?;
    Ok(labelled)
}

/// Reads a recording's audit from `.labelling`.
pub fn read_audit(entry: &Entry, job: &Job, cache: &InferenceCache) -> Result<AuditResult> {
    let name = job.result_name(entry, Unit::Audit);
    let json = cache.location.read(&name)?.unwrap_or_default();
    serde_json::from_slice(&json).with_context(|| damaged(cache, &name))
}

fn damaged(cache: &InferenceCache, name: &str) -> String {
    format!("{} is damaged; delete it, and label again", cache.location.name().join(name).display())
}
