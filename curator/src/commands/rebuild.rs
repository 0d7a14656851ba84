//! `rebuild`: makes `corpus.json` again from the corpus's files, and deletes none of them.
//!
//! An entry comes from the backup or from the old manifest if its files are all intact. Any other is
//! made from the tables, with whatever those two still say of it.

use std::{collections::BTreeMap, path::Path};

use anyhow::{Context, Result, ensure};
use chrono::{NaiveDate, NaiveTime};
use playtrace_schemas::{
    Size,
    checksum::{sha256_of, sha256_of_file},
    corpus::{
        BACKUP_FILE, Entry, Episode, InferredInput, LiveFile, Manifest, Origin, Player, Settings,
        SourceDetails, Stats, Step, Table, TaskChange, flag, read_table,
    },
    document::Document,
    folder::FolderKind,
    recording::PAD_AXES,
};
use playtrace_storage::Location;
use playtrace_util::{WriteLock, progress::Progress};

use crate::{
    diagnostics::Warnings,
    features::evidence::Evidence,
    inferred,
    pipeline::{Report, Transaction, commit},
    sources::NATIVE,
    store::{
        self, EPISODES, EVIDENCE, INFERRED, LiveFiles, SET_ASIDE, STEPS, Store, Tombstones,
        layout::{FileKind, FileName, is_ours, strays},
        packs,
    },
    subsets,
};

pub fn rebuild(path: &Path, progress: &dyn Progress) -> Result<Report> {
    let corpus = Location::open(path)?;
    let lock = lock(&corpus)?;
    let names = store::file_names(&corpus)?;
    let earlier = earlier_manifests(&corpus)?;
    ensure!(
        !earlier.is_empty() || names.iter().any(|name| is_ours(name)),
        "{} has no file of a corpus, and nothing was changed; give a corpus",
        path.display()
    );
    let mut manifest = earlier.first().cloned().unwrap_or_default();
    manifest.forgotten.extend(earlier.iter().flat_map(|other| other.forgotten.clone()));
    manifest.recordings = recover_entries(&corpus, &names, &earlier, progress)?;
    let tombstones = Tombstones::read(&manifest)?;
    manifest.recordings.retain(|entry| !tombstones.has_recording(&entry.id));
    manifest.stats = Stats::sum(manifest.recordings.iter().map(|entry| &entry.stats));
    manifest.clips.take_if(|clips| !names.contains(&clips.file.path));
    if !packs::are_current(&manifest) {
        manifest.packs.clear();
    }
    subsets::recover(&mut manifest, &corpus, &names, progress)?;
    if earlier.is_empty() {
        manifest.settings = Settings::inferred_from(&manifest.recordings);
        progress.warn(
            "neither corpus.json nor its backup could be read, so the corpus's profiles, its list \
             of forgotten testers and recordings, --fix-sync and --infer-modes are lost; give them again",
        );
    }
    set_aside(&corpus, strays(&names, &manifest), progress)?;
    let json = manifest.to_json()?;
    corpus.write(Manifest::FILE, json.clone().into())?;
    corpus.write(BACKUP_FILE, json.into())?;
    drop(lock);
    commit(Transaction::begin(Store::open(path)?, None, progress)?)
}

fn lock(corpus: &Location) -> Result<Option<WriteLock>> {
    let Location::Disk(folder) = corpus else { return Ok(None) };
    let kind = FolderKind::detect(folder)?;
    ensure!(
        matches!(kind, FolderKind::Corpus | FolderKind::CorpusWithoutManifest),
        "{} {}, and nothing was changed; give a corpus",
        folder.display(),
        kind.predicate()
    );
    WriteLock::take(folder).map(Some)
}

/// Returns what can be read of the backup and the manifest, with the more trustworthy first.
fn earlier_manifests(corpus: &Location) -> Result<Vec<Manifest>> {
    let mut intact = Vec::new();
    let mut doubtful = Vec::new();
    for name in [BACKUP_FILE, Manifest::FILE] {
        let Some(json) = corpus.read(name)? else { continue };
        if let Ok((manifest, Some(_))) = Manifest::parse_with_checksum(&*json, name.as_ref()) {
            intact.push(manifest);
            continue;
        }
        let value: serde_json::Value = serde_json::from_slice(&json).unwrap_or_default();
        ensure!(
            value["version"].as_u64() <= Some(Manifest::VERSION.into()) || !intact.is_empty(),
            "{} is from a newer playtrace, and nothing was changed; upgrade playtrace",
            corpus.name().join(name).display()
        );
        doubtful.extend(serde_json::from_slice::<Manifest>(&json).ok());
    }
    // Any of their figures may be the damaged one, and labelling works them out again.
    let entries = doubtful.iter_mut().flat_map(|manifest| &mut manifest.recordings);
    entries.for_each(|entry| entry.labelling.digest.clear());
    intact.append(&mut doubtful);
    Ok(intact)
}

fn recover_entries(
    corpus: &Location,
    names: &[String],
    earlier: &[Manifest],
    progress: &dyn Progress,
) -> Result<Vec<Entry>> {
    let live = LiveFiles::new(corpus.clone(), names.iter().cloned());
    let known = || earlier.iter().flat_map(|manifest| &manifest.recordings);
    let mut entries = BTreeMap::new();
    for entry in known() {
        if !entries.contains_key(&entry.id) && entry.files().all(|file| live.has(file)) {
            entries.insert(entry.id.clone(), entry.clone());
        }
    }
    let claimed =
        Manifest { recordings: entries.values().cloned().collect(), ..Manifest::default() };
    let loose = LooseFiles::new(corpus, strays(names, &claimed));
    let warnings = Warnings::new(progress);
    for table in loose.intact(EPISODES, None)? {
        let path = &table.path;
        match loose.entry_for(&table, earlier) {
            Ok(entry) if entries.contains_key(&entry.id) => {}
            Ok(entry) => {
                let id = entry.id.clone();
                if !known().any(|known| known.id == id) {
                    let warning = format!(
                        "{id} was rebuilt from its tables alone; curate its source again to restore \
                         its ledger and the names of its state"
                    );
                    warnings.add("bare", &id, warning);
                }
                let had_inferred = known().any(|old| old.id == id && old.inferred_input.is_some());
                if had_inferred && entry.inferred_input.is_none() {
                    let warning =
                        format!("{id} has lost its inferred input; label the corpus again");
                    warnings.add("inferred", &id, warning);
                }
                entries.insert(id, entry);
            }
            Err(cause) => {
                warnings.add("unusable", path, format!("{path} cannot be used: {cause:#}"))
            }
        }
    }
    // An entry that has only lost a file keeps its place, so that curating it again mends it.
    for entry in earlier.iter().take(1).flat_map(|manifest| &manifest.recordings) {
        let id = &entry.id;
        if entry.files().any(|file| names.contains(&file.path)) {
            entries.entry(id.clone()).or_insert_with(|| entry.clone());
        } else if !entries.contains_key(id) {
            let warning = format!(
                "{id} has no file left, and was dropped; if it or its tester had been forgotten, run \
                 `playtrace forget` again before you curate"
            );
            warnings.add("dropped", id, warning);
        }
    }
    Ok(entries.into_values().collect())
}

/// The files that no whole entry names.
struct LooseFiles<'a> {
    corpus: &'a Location,
    /// Their paths, by the stem that stands for a recording's id.
    by_stem: BTreeMap<&'a str, Vec<&'a str>>,
}

impl<'a> LooseFiles<'a> {
    /// Leaves out the packs, the indexes and the subsets' tables, which are no recording's own.
    fn new(corpus: &'a Location, paths: Vec<&'a String>) -> Self {
        let mut by_stem = BTreeMap::<_, Vec<_>>::new();
        for path in paths.into_iter().filter(|path| !path.starts_with(LiveFile::RETAINED)) {
            let name = FileName::parse(path).filter(|name| !name.is_shared());
            name.into_iter().for_each(|name| by_stem.entry(name.stem).or_default().push(&**path));
        }
        Self { corpus, by_stem }
    }

    /// Returns the files of a kind, and of the `sibling`'s recording, whose content matches their name.
    fn intact(&self, kind: FileKind, sibling: Option<&LiveFile>) -> Result<Vec<LiveFile>> {
        let stem = sibling.and_then(|file| FileName::parse(&file.path)).map(|name| name.stem);
        let paths: Vec<&Vec<&str>> = match stem {
            Some(stem) => Vec::from_iter(self.by_stem.get(stem)),
            None => self.by_stem.values().collect(),
        };
        let is_of_kind = |path: &&&str| FileName::parse(path).is_some_and(|name| name.kind == kind);
        let wanted = paths.into_iter().flatten().filter(is_of_kind);
        wanted.filter_map(|path| self.if_intact(path).transpose()).collect()
    }

    fn if_intact(&self, name: &str) -> Result<Option<LiveFile>> {
        let Some(FileName { hash, .. }) = FileName::parse(name) else { return Ok(None) };
        let sha256 = match self.corpus {
            Location::Disk(folder) => sha256_of_file(&folder.join(name))?,
            Location::Remote(..) => sha256_of(&self.corpus.read(name)?.unwrap_or_default()),
        };
        Ok(sha256.starts_with(hash).then(|| LiveFile { path: name.into(), sha256 }))
    }

    /// Makes the entry that an episodes table describes. `earlier` manifests supply the rest.
    fn entry_for(&self, episodes: &LiveFile, earlier: &[Manifest]) -> Result<Entry> {
        let mut rows: Vec<Episode> = Vec::new();
        read_table(&self.corpus.verified(episodes)?, |row| {
            rows.push(row);
            Ok(())
        })?;
        let step_count: u64 = rows.iter().map(|row| u64::from(row.steps)).sum();
        let first = rows.first().context("it has no episode")?;
        let fits_episodes = |table: &StepSummary| {
            table.steps == step_count && table.first.episode_id == first.episode_id
        };
        let steps = self.find_table(STEPS, episodes, |step: Step| step, fits_episodes)?;
        let (steps, summary) = steps.context("its table of steps is missing or damaged")?;
        let fits_steps = |table: &StepSummary| {
            table.steps == step_count && table.first.t_ns == summary.first.t_ns
        };
        let evidence = self.find_table(EVIDENCE, episodes, |row: Evidence| row.step, fits_steps)?;
        let intact_video = |name| self.if_intact(name)?.context("its video is damaged");
        let intact_audio = |name| self.if_intact(name)?.context("its audio is damaged");
        let mut known = earlier.iter().flat_map(|manifest| &manifest.recordings);
        let known = known.find(|entry| entry.id == first.recording_id).cloned();
        let mut entry = Entry {
            video: first.video.as_deref().map(intact_video).transpose()?,
            audio: first.audio.as_deref().map(intact_audio).transpose()?,
            evidence: evidence.map(|(file, _)| file),
            events: None,
            episodes: episodes.clone(),
            steps,
            rate: first.rate,
            size: Size::new(first.width, first.height),
            stats: Stats { steps: step_count, ..Stats::default() },
            ..known.unwrap_or_else(|| bare_entry(&rows, &summary))
        };
        entry.labelling.digest.clear();
        self.recover_inferred_input(&mut entry)?;
        Ok(entry)
    }

    /// Gives the entry the table of inferred input that was made for its video, if that is intact.
    fn recover_inferred_input(&self, entry: &mut Entry) -> Result<()> {
        entry.set_inferred_input(None);
        for file in self.intact(INFERRED, Some(&entry.episodes))? {
            let header = inferred::Header::read(&self.corpus.verified(&file)?)?;
            if entry.video.as_ref().is_some_and(|video| video.sha256 == header.video_sha256) {
                entry.pad_slots.retain(|_| !header.inferred.adds_pad_slots);
                entry.set_inferred_input(Some(InferredInput {
                    file: Some(file),
                    ..header.inferred
                }));
            }
        }
        Ok(())
    }

    /// Finds the first intact table of a kind, beside `sibling`, whose steps fit.
    fn find_table<Row: Table>(
        &self,
        kind: FileKind,
        sibling: &LiveFile,
        to_step: impl Fn(Row) -> Step,
        fits: impl Fn(&StepSummary) -> bool,
    ) -> Result<Option<(LiveFile, StepSummary)>> {
        for file in self.intact(kind, Some(sibling))? {
            let mut summary = StepSummary::default();
            read_table(&self.corpus.verified(&file)?, |row| {
                summary.add(to_step(row));
                Ok(())
            })?;
            if fits(&summary) {
                return Ok(Some((file, summary)));
            }
        }
        Ok(None)
    }
}

/// What a table's steps say about their recording.
#[derive(Default)]
struct StepSummary {
    steps: u64,
    first: Step,
    episode_starts_ns: Vec<i64>,
    state_slots: usize,
    pad_slots: usize,
    has_log: bool,
}

impl StepSummary {
    fn add(&mut self, step: Step) {
        self.state_slots = step.state.as_ref().map_or(self.state_slots, Vec::len);
        self.pad_slots = step.pad_axes.as_ref().map_or(self.pad_slots, Vec::len);
        self.episode_starts_ns.extend((step.step == 0).then_some(step.t_ns));
        self.has_log |= !step.has_flag(flag::MISSING_INPUT) && !step.has_flag(flag::INFERRED_INPUT);
        if self.steps == 0 {
            self.first = step;
        }
        self.steps += 1;
    }
}

/// Makes an entry with no files, for a recording that no manifest mentions.
fn bare_entry(episodes: &[Episode], summary: &StepSummary) -> Entry {
    let episode = &episodes[0];
    let later = episodes.windows(2).zip(summary.episode_starts_ns.iter().skip(1));
    let task_changes = later
        .filter(|(pair, _)| pair[0].task != pair[1].task)
        .map(|(pair, &t_ns)| TaskChange { t_ns, task: pair[1].task.clone() });
    let numbered = |prefix, count| (0..count).map(|slot| format!("{prefix}_{slot}")).collect();
    Entry {
        id: episode.recording_id.clone(),
        content_id: None,
        source: episode.source.clone(),
        source_format: NATIVE.into(),
        game: episode.game.clone(),
        tester: episode.tester.clone(),
        task: episode.task.clone(),
        task_changes: task_changes.collect(),
        split: episode.split,
        rate: episode.rate,
        size: Size::new(episode.width, episode.height),
        crop: None,
        episodes: LiveFile::default(),
        steps: LiveFile::default(),
        video: None,
        audio: None,
        evidence: None,
        events: None,
        state_slots: numbered("state", summary.state_slots),
        pad_slots: match summary.pad_slots == PAD_AXES.len() {
            true => PAD_AXES.map(String::from).into(),
            false => numbered("axis", summary.pad_slots),
        },
        repairs: BTreeMap::new(),
        stats: Stats::default(),
        ledger: Vec::new(),
        usage: None,
        sync: None,
        agreement: None,
        screens: Vec::new(),
        steps_by_screen: BTreeMap::new(),
        origin: Origin {
            details: bare_details(episode),
            player: (!summary.has_log).then_some(Player::Unknown),
            ..Origin::default()
        },
        labelling: Default::default(),
        redaction: Default::default(),
        inferred_input: None,
        input_audit: None,
        selected: None,
    }
}

/// The episodes table has the day on which a recording began, and not the time.
fn bare_details(episode: &Episode) -> Option<SourceDetails> {
    let day = episode.date.as_ref().and_then(|date| date.parse::<NaiveDate>().ok());
    let start_unix_ns =
        day.and_then(|day| day.and_time(NaiveTime::MIN).and_utc().timestamp_nanos_opt());
    Some(SourceDetails {
        build: episode.build.clone(),
        consent_version: episode.consent_version.clone(),
        start_unix_ns,
        start_ns: None,
    })
}

/// Moves those of the `strays` that playtrace wrote to where no glob reads them.
fn set_aside(corpus: &Location, mut strays: Vec<&String>, progress: &dyn Progress) -> Result<()> {
    strays.retain(|name| is_ours(name));
    let aside = corpus.within(SET_ASIDE);
    for name in &strays {
        if let (Location::Remote(bucket, _), Location::Remote(aside, _)) = (corpus, &aside) {
            bucket.copy(name, aside)?;
            bucket.remove([name.as_str()])?;
        } else {
            let moved = aside.name().join(name);
            fs_err::create_dir_all(moved.with_file_name(""))?;
            fs_err::rename(corpus.name().join(name), moved)?;
        }
    }
    if !strays.is_empty() {
        progress.note(&format!(
            "files that belong to no whole recording were moved to {}: {}; `forget` reaches only \
             those of recordings that the corpus has, so delete them once the corpus is as it should be",
            aside.name().display(),
            strays.len()
        ));
    }
    Ok(())
}
