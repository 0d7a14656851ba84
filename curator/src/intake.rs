//! `curate`: takes inputs into a corpus.

use std::{
    collections::{HashMap, HashSet},
    sync::{Mutex, mpsc},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use playtrace_schemas::{
    corpus::{Entry, Fate, LedgerRow, Manifest, Settings, Stats},
    profile::Profile,
    progress::Progress,
};

use crate::{
    Failure, Options, Report,
    annotate::{Annotator, Taught},
    forget::{self, is_forgotten},
    guarded,
    ingest::{Workers, ingest},
    sources,
    store::Store,
    survey::{self, Surveyed},
    timeline::{Repairs, left_out::DISCARDED},
    update::Update,
};

/// What a kill can cost, beside the recordings in hand.
const COMMIT_EVERY: Duration = Duration::from_secs(10);

/// Adds the inputs to the corpus at `out`. A bad input is reported, and stops no other.
pub fn curate(options: &Options, progress: &dyn Progress) -> Result<Report> {
    let profile = options.game.as_deref().map(Profile::from_argument).transpose()?.flatten();
    let request = Request {
        options,
        game: profile.as_ref().map(|profile| profile.name.clone()).or(options.game.clone()),
    };
    ensure!(
        !options.inputs.is_empty() || (options.rate, options.size) == (None, None),
        "--rate and --size need the sources; name them as inputs"
    );
    let opened = if options.inputs.is_empty() {
        Store::open(&options.out)
    } else {
        Store::open_or_create(&options.out)
    };
    let mut update = Update::begin(opened?, options.jobs, progress)?;
    request.apply_to_corpus(&mut update.manifest, profile)?;

    let (mut curated, mut to_read) = (0, Vec::new());
    let admitted = admit(options, &mut update);
    let places: HashMap<_, _> =
        update.manifest.recordings.iter().map(|entry| entry.id.clone()).zip(0..).collect();
    for input in admitted {
        let (settings, staging) = (update.manifest.settings, &update.store.staging);
        match places.get(&input.id).map(|&place| &mut update.manifest.recordings[place]) {
            Some(old)
                if is_current(old, &input, settings)
                    && old.evidence.iter().chain(&old.video).all(|file| staging.has(file)) =>
            {
                note_replacement(old, &input, progress);
                (old.source, old.origin) = (input.source(), input.origin);
                request.apply_to_entry(old);
                curated += 1;
            }
            old => to_read.push((input, old.cloned())),
        }
    }
    if !to_read.is_empty() {
        update.prepare_for_early_commits()?;
    }
    let encoded = read_all(to_read, &request, &mut update)?;
    if curated + encoded == 0 && !options.inputs.is_empty() && !update.failed.is_empty() {
        return Ok(update.abandon());
    }
    Ok(Report { curated: curated + encoded, encoded, ..update.finish()? })
}

/// The inputs that belong in the corpus, each once.
fn admit(options: &Options, update: &mut Update) -> Vec<Surveyed> {
    let Update { manifest, failed, workers, progress, .. } = update;
    let (inputs, unusable) = sources::search(&options.inputs);
    failed.extend(unusable);
    let mut known = Vec::new();
    for input in workers.pool.install(|| survey::identify(inputs, &manifest.recordings, *progress))
    {
        input.map_or_else(|failure| failed.push(failure), |input| known.push(input));
    }
    survey::name_testers(&known, &mut manifest.recordings);
    let found = known.len();
    let known = forget::keep_out(known, options.tester.as_ref(), manifest);
    let forgotten = found - known.len();
    if forgotten > 0 {
        progress
            .note(&format!("recordings left out because their tester was forgotten: {forgotten}"));
    }
    survey::without_copies(known, &manifest.recordings, failed, *progress)
}

struct Request<'a> {
    options: &'a Options,
    game: Option<String>,
}

impl Request<'_> {
    fn apply_to_corpus(&self, manifest: &mut Manifest, profile: Option<Profile>) -> Result<()> {
        let (options, before) = (self.options, manifest.settings);
        manifest.settings = Settings {
            rate: options.rate.or(before.rate),
            size: options.size.unwrap_or(before.size),
            split_by: options.split_by.unwrap_or(before.split_by),
            clip_budget: options.clip_budget.unwrap_or(before.clip_budget),
        };
        if options.inputs.is_empty() {
            ensure!(
                options.tester.is_none()
                    && options.task.is_none()
                    && (profile.is_some() || options.game.is_none()),
                "--game NAME, --tester and --task apply to inputs; name the recordings that they are for"
            );
            for entry in &mut manifest.recordings {
                entry.labelling.infer_modes |= options.infer_modes;
                entry.labelling.fix_sync |= options.fix_sync;
            }
        }
        if let Some(mut profile) = profile {
            profile.testers.retain(|tester, _| !is_forgotten(manifest, [tester], []));
            // The newest comes first, and so wins any program that another names too.
            manifest.profiles.retain(|old| old.name.to_lowercase() != profile.name.to_lowercase());
            manifest.profiles.insert(0, profile);
        }
        Ok(())
    }

    fn apply_to_entry(&self, entry: &mut Entry) {
        let Options { tester, task, infer_modes, fix_sync, .. } = self.options;
        for (value, given) in
            [(&mut entry.game, &self.game), (&mut entry.tester, tester), (&mut entry.task, task)]
        {
            *value = given.as_ref().unwrap_or(value).clone();
        }
        (entry.labelling.infer_modes, entry.labelling.fix_sync) = (*infer_modes, *fix_sync);
    }
}

fn is_current(old: &Entry, input: &Surveyed, settings: Settings) -> bool {
    old.origin.digest == input.origin.digest
        && old.size == settings.size
        && settings.rate.is_none_or(|rate| rate == old.rate)
}

fn note_replacement(old: &Entry, input: &Surveyed, progress: &dyn Progress) {
    if old.source != input.source() {
        progress.note(&format!("{} replaces {}, which has its id", input.source(), old.source));
    }
}

/// Ingests each input in place of its old entry, if any. Returns how many succeeded.
fn read_all(
    inputs: Vec<(Surveyed, Option<Entry>)>,
    request: &Request,
    update: &mut Update,
) -> Result<usize> {
    let Update { store, manifest, corrections, workers, failed, progress, fresh, .. } = update;
    let (profiles, settings) = (manifest.profiles.clone(), manifest.settings);
    let annotator = Annotator {
        staging: &store.staging,
        profiles: &profiles,
        corrections,
        split_by: settings.split_by,
    };
    let reader = Reader { request, annotator, settings, workers, progress: *progress };
    progress.stage("curating", 0, inputs.len() as u64);
    let (queue, (sender, results)) = (Mutex::new(inputs.into_iter()), mpsc::channel());
    let next = || queue.lock().expect("nothing panics while holding it").next();
    thread::scope(|scope| {
        // These threads mostly wait for the pool, which does the decoding and encoding.
        for sender in vec![sender; workers.pool.current_num_threads() + 1] {
            scope.spawn(|| {
                let (sender, read) = (sender, |(input, old): (Surveyed, Option<Entry>)| {
                    guarded(|| reader.read(&input, old.as_ref()))
                        .map_err(|cause| Failure::new(input.source(), &cause))
                });
                std::iter::from_fn(next).try_for_each(|input| sender.send(read(input)).ok())
            });
        }
        let (mut due, mut done) = (Instant::now() + COMMIT_EVERY, Vec::new());
        for result in results {
            progress.advance("");
            result.map_or_else(|failure| failed.push(failure), |entry| done.push(entry));
            if Instant::now() >= due && !done.is_empty() {
                due = Instant::now();
                enter(&mut done, manifest, fresh);
                store.commit(manifest)?;
                due = Instant::now() + COMMIT_EVERY.max(due.elapsed() * 20);
            }
        }
        if !done.is_empty() {
            enter(&mut done, manifest, fresh);
        }
        Ok(fresh.len())
    })
}

/// Moves entries into the manifest, in place of any with their ids.
fn enter(entries: &mut Vec<Entry>, manifest: &mut Manifest, fresh: &mut HashSet<String>) {
    let ids: HashSet<String> = entries.iter().map(|entry| entry.id.clone()).collect();
    manifest.recordings.retain(|old| !ids.contains(&old.id));
    manifest.recordings.append(entries);
    fresh.extend(ids);
    // Both depend on every recording, and are made again at the end.
    (manifest.clips, manifest.duplicates_digest) = Default::default();
}

struct Reader<'a> {
    request: &'a Request<'a>,
    annotator: Annotator<'a>,
    settings: Settings,
    workers: &'a Workers,
    progress: &'a dyn Progress,
}

impl Reader<'_> {
    fn read(&self, input: &Surveyed, old: Option<&Entry>) -> Result<Entry> {
        let (mut repairs, size) = (Repairs::default(), self.settings.size);
        let (info, source) = input.input.open(self.settings.rate, &mut repairs)?;
        let ingested =
            ingest(&info, source, Some(size), &mut repairs, self.annotator.staging, self.workers)?;
        let left_out = |(&reason, &duration_ns): (&&str, &i64)| LedgerRow {
            status: Fate::LeftOut,
            reason: Some(reason.into()),
            mode: None,
            duration_ns,
        };
        // What the command line once said of a recording holds until it says otherwise.
        let kept = |of: fn(&Entry) -> [&String; 2], own: String| {
            old.map(of).filter(|[used, own]| used != own).map_or(own, |[used, _]| used.clone())
        };
        let mut entry = Entry {
            id: info.id,
            content_id: info.content_id,
            source: input.source(),
            source_format: info.format.into(),
            game: kept(|old| [&old.game, &old.origin.game], info.game),
            tester: kept(|old| [&old.tester, &old.origin.tester], info.tester),
            task: kept(|old| [&old.task, &old.origin.task], info.task),
            split: self.settings.split_by.split(&input.id, ""),
            rate: info.rate,
            size,
            episodes: Default::default(),
            steps: Default::default(),
            video: ingested.video,
            evidence: Some(ingested.evidence),
            events: None,
            state_slots: info.state_slots,
            pad_slots: if ingested.has_pad { info.pad_slots } else { Vec::new() },
            repairs: repairs.counts(),
            stats: Stats { steps: ingested.steps, ..Stats::default() },
            ledger: repairs.left_out.iter().map(left_out).collect(),
            sync: None,
            agreement: None,
            origin: input.origin.clone(),
            labelling: Default::default(),
        };
        if let Some(old) = old {
            ensure!(
                !has_less(&entry, old),
                "it has less in it than the corpus already has from {}, which was kept; fetch it \
                 again whole, or curate into a new folder",
                old.source
            );
            note_replacement(old, input, self.progress);
        }
        self.request.apply_to_entry(&mut entry);
        self.annotator.annotate(&mut entry, &Taught::default())?;
        repairs.losses().for_each(|loss| self.progress.warn(&format!("{}: {loss}", entry.source)));
        Ok(entry)
    }
}

fn has_less(new: &Entry, old: &Entry) -> bool {
    // At another rate, each episode's end rounds differently.
    let rounding_ns = new.rate.min(old.rate).start_ns(old.stats.episodes as i64);
    let discarded_ns = |entry: &Entry| -> i64 {
        let rows = entry.ledger.iter().filter(|row| row.reason.as_deref() == Some(DISCARDED));
        rows.map(|row| row.duration_ns).sum()
    };
    // What its tester has cut out since is no loss.
    let cut_ns = (discarded_ns(new) - discarded_ns(old)).max(0);
    match (&new.video, &old.video) {
        (None, Some(_)) => true,
        (Some(_), None) => false,
        _ => new.length_ns() + cut_ns + rounding_ns < old.length_ns(),
    }
}
