//! The work of one shard, which encodes whatever the corpus lacks of its work items and leaves the
//! results for a merge. It takes no lock, and does not change the corpus itself.

use std::sync::Arc;

use anyhow::Result;
use playtrace_schemas::corpus::Corrections;
use playtrace_storage::Cache;
use playtrace_util::progress::Failure;
use serde::Serialize;

use super::encoder::Encoder;
use crate::{
    diagnostics::{Warnings, failure_in},
    encode::Workers,
    pipeline::{
        context::Context,
        input::{EntryIndex, FileHashes, ScannedInput, SourceNames, StampIndex, shared_stamp},
        known_videos::{KnownVideos, ensure_no_play_returns},
        rules,
        shards::{ShardResult, ShardStaging, result_key},
        video_rate::VideoRates,
        work::{Shard, WorkItem},
    },
    profiles::Profiles,
    sources::Bundle,
    store::{Snapshot, Staging, Tombstones},
    tasks::{catch_panic, par_map},
    timeline::Input,
};

#[derive(Debug, Default, Serialize)]
pub struct ShardReport {
    /// The number of recordings in the shard's share.
    pub recordings: usize,
    /// The number of those that neither the corpus nor an earlier try had.
    pub encoded: usize,
    pub failed: Vec<Failure>,
    /// Whether some inputs could not be looked at, and so have no result.
    #[serde(skip)]
    pub(crate) has_unseen_inputs: bool,
}

struct ShardWorker<'a> {
    encoder: Encoder<'a>,
    /// A scratch folder on this machine, from which finished files move to `output`.
    staging: Staging,
    output: &'a ShardStaging,
    tombstones: &'a Tombstones,
    known_videos: KnownVideos<'a>,
    names: SourceNames,
    entries: EntryIndex<'a>,
    stamps: StampIndex<'a>,
    cache: Cache,
    hashes: FileHashes,
}

/// A bad input is reported in the result. It is an error only if `output` cannot be written.
/// `all_items` are those of the whole curation, of which this takes the share of `shard`.
pub fn process_shard(
    all_items: &[WorkItem],
    shard: Shard,
    context: &Context,
    corpus: Snapshot,
    output: &ShardStaging,
) -> Result<ShardReport> {
    let Snapshot { live, mut manifest } = corpus;
    let tombstones = Tombstones::read(&manifest)?;
    context.config.apply_to_corpus(&mut manifest, &tombstones);
    let items: Vec<&WorkItem> =
        all_items.iter().filter(|item| item.shard(shard.count) == shard).collect();
    let cache = Cache::open()?;
    let scratch = cache.scratch(0)?;
    let worker = ShardWorker {
        encoder: Encoder {
            context,
            settings: manifest.settings,
            video_rates: &VideoRates::new(&manifest, all_items),
            profiles: Profiles::new(&manifest),
            // The merge relabels whatever has corrections.
            corrections: &Corrections::default(),
            workers: &Workers::start(context.jobs)?,
            warnings: Warnings::new(context.progress),
        },
        staging: Staging::new(scratch.to_path_buf(), live.into()),
        output,
        tombstones: &tombstones,
        known_videos: KnownVideos::new(&manifest.recordings, &tombstones),
        names: SourceNames::new(&context.inputs),
        entries: EntryIndex::new(&manifest.recordings),
        stamps: StampIndex::new(&manifest.recordings),
        cache,
        hashes: FileHashes::default(),
    };
    context.progress.stage("curating", 0, items.len() as u64);
    let process = |item| worker.process(item);
    let mut total = ShardReport::default();
    par_map(worker.encoder.threads(), items, process, |report| {
        let report = report?;
        context.progress.advance("");
        total.recordings += report.recordings;
        total.encoded += report.encoded;
        total.failed.extend(report.failed);
        total.has_unseen_inputs |= report.has_unseen_inputs;
        Ok(())
    })?;
    total.failed.sort();
    Ok(total)
}

impl ShardWorker<'_> {
    fn process(&self, item: &WorkItem) -> Result<ShardReport> {
        let mut report = ShardReport::default();
        let stamp = catch_panic(|| item.stamp());
        let Ok(stamp) = stamp.map_err(|cause| report.failed.push(item.failure(cause))) else {
            return Ok(ShardReport { has_unseen_inputs: true, ..report });
        };
        let key = result_key(item, &stamp, self.encoder.settings);
        let earlier = self.output.read_result(&key)?.filter(|result| result.failed.is_empty());
        let is_done = |input: &ScannedInput| !self.needs_encoding(input);
        let known = earlier.map(|result| result.inputs).or_else(|| self.stamps.inputs(&stamp));
        if let Some(known) = known.filter(|known| known.iter().all(is_done)) {
            return Ok(ShardReport { recordings: known.len(), ..report });
        }
        let mut result = ShardResult::default();
        match item {
            WorkItem::Local(input) => {
                let encoded = self.encode(input, item.name(), &stamp, &self.hashes)?;
                result.push(encoded.map_err(|cause| item.failure(cause)));
            }
            WorkItem::Remote(bundle) => self.encode_bundle(bundle, &stamp, &mut result)?,
        }
        self.output.write_result(&key, &result)?;
        report.recordings = result.inputs.len();
        report.encoded = result.inputs.iter().filter(|input| input.encoded.is_some()).count();
        Ok(ShardReport { failed: result.failed, ..report })
    }

    fn encode_bundle(&self, bundle: &Bundle, stamp: &str, result: &mut ShardResult) -> Result<()> {
        let download = bundle.download(&self.cache);
        let fail = |cause| result.failed.push(Failure::new(&bundle.url, &cause));
        let Ok(download) = download.map_err(fail) else { return Ok(()) };
        let (inputs, unusable) = download.search(self.encoder.context.progress);
        let stamp = shared_stamp(stamp, inputs.len() + unusable.len());
        let hashes = FileHashes::default();
        for input in inputs {
            let url = download.url(input.path());
            let encoded = self.encode(&input, url.clone(), &stamp, &hashes)?;
            let failure = |cause| failure_in(url, input.section(), download.error(&cause));
            result.push(encoded.map_err(failure));
        }
        result.failed.extend(unusable);
        Ok(())
    }

    /// Scans an input that the user knows as `source`, and encodes it if a merge will need that. The
    /// inner error is a fault of the input, and the outer error stops the shard.
    fn encode(
        &self,
        input: &Arc<dyn Input>,
        source: String,
        stamp: &str,
        hashes: &FileHashes,
    ) -> Result<Result<ScannedInput>> {
        let (staging, _folder) = self.staging.nested()?;
        let scanned = catch_panic(|| {
            let mut input = ScannedInput::read(input, hashes)?;
            input.source = source;
            input.origin.stamp = stamp.into();
            self.names.assign(&mut input);
            self.known_videos.recognise(&mut input, hashes)?;
            if self.needs_encoding(&input) {
                let old = self.entries.predecessor(&input);
                let entry = self.encoder.encode(&input, old, &staging).map_err(|cause| match old {
                    Some(_) => cause.context("the corpus keeps what it had of it"),
                    None => cause,
                });
                input.encoded = Some(entry?.into());
            }
            Ok(input)
        });
        for file in scanned.iter().flat_map(ScannedInput::encoded_files) {
            staging.move_to(file, &self.output.files.location)?;
        }
        Ok(scanned)
    }

    /// Whether the merge's plan may want the input, and would not find it encoded.
    fn needs_encoding(&self, input: &ScannedInput) -> bool {
        let Encoder { context, settings, video_rates, profiles, corrections, .. } = &self.encoder;
        let old = self.entries.predecessor(input);
        let rules = rules::from_profiles(input, old, &context.config, profiles);
        let is_encoded = input.encoded.as_ref().is_some_and(|entry| {
            entry.files().all(|file| self.output.files.has(file))
                && input.rate(old, *settings, video_rates).is_none_or(|rate| rate == entry.rate)
                && (rules.typing || !entry.redaction.typing)
        });
        !(is_encoded
            || input.is_forgotten(self.tombstones, &context.config)
            || input.is_superseded(self.tombstones)
            || ensure_no_play_returns(input, &self.entries, self.tombstones, corrections).is_err()
            || input.is_unwanted_model_play(&self.entries, &context.config)
            || self.entries.original(input).is_some()
            || old.is_some_and(|old| {
                input.is_up_to_date(old, &rules, *settings, video_rates, &self.staging)
            }))
    }
}
