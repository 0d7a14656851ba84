//! A part's work: whatever of its lots the corpus lacks, into the tray.

use std::sync::Arc;

use anyhow::Result;
use playtrace_schemas::corpus::{Corrections, Manifest};
use playtrace_storage::Cache;
use playtrace_util::progress::Progress;

use super::{
    Job, Prepared,
    lots::{Lot, Stored, shared_stamp},
    tray::{Key, Receipt, Tray},
};
use crate::{
    Failure,
    annotate::Annotator,
    commands::forget::Tombstones,
    encode::Workers,
    guarded,
    profiles::Profiles,
    read::Reader,
    source_names::SourceNames,
    store::{Live, Staging},
    survey::{FileHashes, Held, Surveyed, examine, failure_in},
    threads::side_by_side,
    timeline::Input,
};

struct Preparer<'a> {
    reader: Reader<'a>,
    tombstones: Tombstones,
    names: SourceNames,
    held: Held<'a>,
    stored: Stored<'a>,
    tray: &'a Tray,
    cache: Cache,
    hashes: FileHashes,
}

/// Fails only if the tray cannot be written.
pub fn prepare(
    lots: Vec<Lot>,
    job: &Job,
    (live, mut manifest): (Live, Manifest),
    tray: &Tray,
    jobs: Option<usize>,
    progress: &dyn Progress,
) -> Result<Prepared> {
    let request = &job.request;
    let tombstones = Tombstones::read(&manifest)?;
    request.apply_to_corpus(&mut manifest, &tombstones);
    let (cache, workers, settings) = (Cache::open()?, &Workers::start(jobs)?, manifest.settings);
    let scratch = cache.scratch(0)?;
    // The merge labels again whatever has corrections.
    let (staging, corrections) =
        (&Staging::new(scratch.to_path_buf(), live.into()), &Corrections::default());
    let annotator = Annotator {
        staging,
        profiles: &Profiles::of(&manifest),
        corrections,
        split_by: settings.split_by,
    };
    let preparer = Preparer {
        reader: Reader { request, annotator, settings, workers, progress },
        tombstones,
        names: SourceNames::below(&job.inputs),
        held: Held::of(&manifest.recordings),
        stored: Stored::of(&manifest.recordings),
        tray,
        cache,
        hashes: FileHashes::default(),
    };
    progress.stage("curating", 0, lots.len() as u64);
    let mut all = Prepared::default();
    side_by_side(
        preparer.reader.threads(),
        lots,
        |lot| preparer.lot(lot),
        |one| {
            let Prepared { recordings, encoded, failed, is_blind } = one?;
            all.is_blind |= is_blind;
            progress.advance("");
            all.recordings += recordings;
            all.encoded += encoded;
            all.failed.extend(failed);
            Ok(())
        },
    )?;
    all.failed.sort_by(|a, b| a.input.cmp(&b.input));
    Ok(all)
}

impl Preparer<'_> {
    fn lot(&self, lot: Lot) -> Result<Prepared> {
        let settings = self.reader.settings;
        let failure = |cause| vec![lot.failure(cause)];
        let stamp = match guarded(|| lot.stamp()) {
            Ok(stamp) => stamp,
            Err(cause) => {
                return Ok(Prepared {
                    failed: failure(cause),
                    is_blind: true,
                    ..Prepared::default()
                });
            }
        };
        let key = Key::of(&lot, &stamp, settings);
        let earlier = self.tray.receipt(&key)?.filter(|it| it.failed.is_empty());
        let known = earlier.map(|receipt| receipt.inputs).or_else(|| self.stored.inputs(&stamp));
        if let Some(known) = known.filter(|known| !known.iter().any(|input| self.is_needed(input)))
        {
            return Ok(Prepared { recordings: known.len(), ..Prepared::default() });
        }
        let receipt = match &lot {
            Lot::Here(input) => {
                self.read(vec![input.clone()], &stamp, &self.hashes, &str::to_owned)?
            }
            Lot::Remote(bundle) => match bundle.fetch(&self.cache, self.reader.progress) {
                Ok(mut fetched) => {
                    let (inputs, hashes) =
                        (std::mem::take(&mut fetched.inputs), Default::default());
                    let stamp = shared_stamp(&stamp, inputs.len() + fetched.failed.len());
                    let mut receipt =
                        self.read(inputs, &stamp, &hashes, &|it| fetched.reworded(it))?;
                    receipt.failed.append(&mut fetched.failed);
                    for Failure { input, cause } in &mut receipt.failed {
                        (*input, *cause) = (fetched.reworded(input), fetched.reworded(cause));
                    }
                    receipt
                }
                Err(cause) => Receipt { inputs: Vec::new(), failed: failure(cause) },
            },
        };
        self.tray.leave(&receipt, &key)?;
        let encoded = receipt.inputs.iter().filter(|input| input.prepared.is_some()).count();
        Ok(Prepared {
            recordings: receipt.inputs.len(),
            encoded,
            failed: receipt.failed,
            is_blind: false,
        })
    }

    fn read(
        &self,
        inputs: Vec<Arc<dyn Input>>,
        stamp: &str,
        hashes: &FileHashes,
        reworded: &dyn Fn(&str) -> String,
    ) -> Result<Receipt> {
        let mut receipt = Receipt::default();
        for input in inputs {
            let (path, (staging, _folder)) = (input.path().to_owned(), self.staging().nested()?);
            let section = input.section();
            let annotator = Annotator { staging: &staging, ..self.reader.annotator };
            let reader = Reader { annotator, ..self.reader };
            let read = guarded(|| {
                let mut input = examine(input, hashes)?;
                (input.source, input.origin.stamp) = (reworded(&input.source), stamp.into());
                self.names.label(&mut input);
                if self.is_needed(&input) {
                    let entry = reader.prepare(&input, self.held.own(&input)).map_err(|cause| {
                        match self.held.own(&input) {
                            Some(_) => cause.context("the corpus keeps what it had of it"),
                            None => cause,
                        }
                    });
                    input.prepared = Some(entry?.into());
                }
                Ok(input)
            });
            match read {
                Ok(input) => {
                    for file in input.prepared.iter().flat_map(|entry| entry.files()) {
                        staging.hand_over(file, &self.tray.files.place)?;
                    }
                    receipt.inputs.push(input);
                }
                Err(cause) => receipt.failed.push(failure_in(path, section, cause)),
            }
        }
        Ok(receipt)
    }

    /// Whether a merge might want it, and would not find it.
    fn is_needed(&self, input: &Surveyed) -> bool {
        let Reader { request, settings, .. } = self.reader;
        let old = self.held.own(input);
        let rules = input.rules(old, request, self.reader.annotator.profiles);
        let is_prepared = input.prepared.as_ref().is_some_and(|entry| {
            entry.files().all(|file| self.tray.files.has(file))
                && (rules.typing || !entry.redaction.typing)
        });
        !(is_prepared
            || self.tombstones.has_input(input, request.tester.as_ref())
            || input.is_unwanted_model_play(request) && old.is_none()
            || self.held.under_other_name(input).is_some()
            || old.is_some_and(|old| input.is_current_in(old, &rules, settings, self.staging())))
    }

    fn staging(&self) -> &Staging {
        self.reader.annotator.staging
    }
}
