//! One job's receipts into the corpus.

use std::collections::HashMap;

use anyhow::{Context, Result, anyhow};
use playtrace_storage::Location;
use playtrace_util::progress::Progress;

use super::{
    Job, Part,
    lots::{Lot, Lots, Stored},
    tray::{Key, Receipt, Tray},
};
use crate::{
    Failure, Report,
    commands::curate::{Newcomer, admit, conclude, enter},
    guarded,
    read::{check_replacement, inherit_overrides},
    source_names::SourceNames,
    store::Store,
    survey::Surveyed,
    threads::{REQUESTS_AT_ONCE, side_by_side},
    update::Update,
};

/// What is known of a job's lots.
#[derive(Default)]
struct Gathered {
    inputs: Vec<Surveyed>,
    /// By id.
    parts: HashMap<String, Part>,
    /// The lots that could be looked at.
    seen: Vec<Lot>,
    awaits_parts: bool,
}

pub fn merge(
    lots: Lots,
    job: &Job,
    corpus: &Location,
    jobs: Option<usize>,
    progress: &dyn Progress,
) -> Result<Report> {
    let mut update = Update::begin(Store::open_or_create(&corpus.name())?, jobs, progress)?;
    update.apply(&job.request);
    let (has_unusable, count) = (!lots.unusable.is_empty(), lots.all.len());
    update.failed.extend(lots.unusable);
    let mut tray = Tray::of(corpus)?;
    let Gathered { inputs, parts, seen, mut awaits_parts } =
        gather(lots.all, job, &tray, &mut update)?;
    let (current, newcomers) =
        admit(inputs, &SourceNames::below(&job.inputs), &job.request, &mut update)?;

    let prepared = newcomers.iter().flat_map(|(input, _)| &input.prepared);
    update.store.announce(prepared.flat_map(|entry| entry.files()))?;
    progress.stage("merging", 0, newcomers.len() as u64);
    let (staging, mut entries) = (&update.store.staging, Vec::new());
    let adopt = |(mut input, old): Newcomer| {
        let prepared = input.prepared.take();
        let fail = |cause, is_lost| (input.failure(cause), is_lost);
        let again = || run_again(parts[&input.id]);
        let mut entry = *prepared.with_context(again).map_err(|cause| fail(cause, true))?;
        (entry.source, entry.origin) = (input.name.clone(), input.origin.clone());
        inherit_overrides(&mut entry, old.as_ref(), &job.request);
        let adopted = entry.files().try_for_each(|file| staging.adopt(file, &tray.files));
        adopted.with_context(again).map_err(|cause| fail(cause, true))?;
        check_replacement(&entry, old.as_ref(), staging, progress).map_err(|it| fail(it, false))?;
        Ok(entry)
    };
    side_by_side(REQUESTS_AT_ONCE, newcomers, adopt, |adopted| {
        progress.advance("");
        match adopted {
            Ok(entry) => entries.push(entry),
            Err((failure, is_lost)) => {
                update.failed.push(failure);
                awaits_parts |= is_lost;
            }
        }
        Ok(())
    })?;
    enter(&mut entries, &mut update.manifest, &mut update.fresh);
    let report = conclude(update, current)?;
    if !awaits_parts {
        tray.remove_receipts(&seen)?;
        // What is left may be of inputs that this machine cannot see.
        if !(tray.has_receipts() && (has_unusable || seen.len() < count)) {
            tray.remove_job(job)?;
        }
        tray.sweep()?;
    }
    Ok(report)
}

fn gather(lots: Vec<Lot>, job: &Job, tray: &Tray, update: &mut Update) -> Result<Gathered> {
    let Update { manifest, failed, progress, .. } = update;
    let (stored, settings) = (Stored::of(&manifest.recordings), manifest.settings);
    progress.stage("checking", 0, lots.len() as u64);
    let look_up = |(place, lot): (usize, Lot)| {
        let stamp = guarded(|| lot.stamp());
        let receipt =
            stamp.as_ref().ok().map(|stamp| tray.receipt(&Key::of(&lot, stamp, settings)));
        (place, lot, stamp, receipt)
    };
    let mut found = Vec::new();
    side_by_side(REQUESTS_AT_ONCE, lots.into_iter().enumerate(), look_up, |one| {
        progress.advance("");
        found.push(one);
        Ok(())
    })?;
    // Among equal copies, the first is the one that is kept.
    found.sort_by_key(|(place, ..)| *place);

    let mut gathered = Gathered::default();
    for (_, lot, stamp, receipt) in found {
        let (name, part) = (lot.name(), lot.part(job.parts));
        let Ok(stamp) = stamp.map_err(|cause| failed.push(lot.failure(cause))) else {
            continue;
        };
        gathered.seen.push(lot);
        let in_corpus =
            || stored.inputs(&stamp).map(|inputs| Receipt { inputs, failed: Vec::new() });
        match receipt.transpose()?.flatten().or_else(in_corpus) {
            Some(receipt) => {
                gathered.parts.extend(receipt.inputs.iter().map(|it| (it.id.clone(), part)));
                gathered.inputs.extend(receipt.inputs);
                failed.extend(receipt.failed);
            }
            None if tray.has_ended(job, part) => progress.warn(&format!(
                "{name} is new or changed since its part ran, and waits for the next curation"
            )),
            None => {
                failed.push(Failure::new(name, &anyhow!(run_again(part))));
                gathered.awaits_parts = true;
            }
        }
    }
    Ok(gathered)
}

fn run_again(part: Part) -> String {
    match part.of {
        1 => "it was not curated; curate it again".into(),
        _ => format!("it was not curated; run its part again, with --part {part}, then merge"),
    }
}
