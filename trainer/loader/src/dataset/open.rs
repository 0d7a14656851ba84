//! Reads the selected steps of some corpora into a [`Dataset`].

use std::{
    collections::{BTreeMap, HashMap},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use playtrace_schemas::{
    Rate, Size,
    checksum::sha256_of,
    corpus::{self, Entry, SplitBy, flag, read_table},
};
use playtrace_storage::{Corpus, Location, Selected};
use playtrace_util::progress::Progress;
use rayon::prelude::*;

use super::{
    Clip, Dataset,
    episode::Episode,
    options::LoadOptions,
    step_table::{StepRules, StepTable},
};
use crate::video::Video;

/// A recording to read, after the index of its corpus.
pub(super) type Recording = (usize, Entry);

impl Dataset {
    /// Opens corpora or their subsets. A step that is in several of them counts once, as the first
    /// one's.
    pub fn open(paths: &[PathBuf], options: &LoadOptions, progress: &dyn Progress) -> Result<Self> {
        let corpora = open_corpora(paths)?;
        let rules = StepRules {
            left_out_flags: options.left_out_flags(),
            trusts_pointer_motion: options.selection.disregards(flag::POINTER_MOTION),
            ignores_inferred_input: options.ignores_inferred_input,
            keeps_excluded: false,
        };
        let selection = options.selection_before_flags()?;
        Corpus::read_all(&corpora, &selection, |mut selected| {
            let mut recordings = Vec::new();
            for (index, (corpus, own)) in corpora.iter().zip(&mut selected).enumerate() {
                own.corrections.ensure_none_lost(&own.manifest, &corpus.location.name())?;
                own.manifest.unsearched_warning().inspect(|warning| progress.warn(warning));
                let entries = std::mem::take(&mut own.manifest.recordings);
                // A filter may choose nothing from one of several corpora.
                if !entries.is_empty() || selection.is_everything() {
                    let entries = with_pictures(&corpus.name(), entries, progress)?;
                    recordings.extend(entries.into_iter().map(|entry| (index, entry)));
                }
            }
            let mut recordings = without_repeats(recordings);
            recordings.retain(|(_, entry)| options.rate.is_none_or(|rate| rate == entry.rate));
            let (mut dataset, _) = Self::read(&corpora, &selected, &recordings, &rules)?;
            dataset.read_clips(&corpora, &selected)?;
            Ok(dataset)
        })
    }

    /// Reads the selected steps of `recordings`, and no clips. If the rules keep excluded steps,
    /// this also returns those steps' frames in each recording's video.
    pub(super) fn read(
        corpora: &[Corpus],
        selected: &[Selected],
        recordings: &[Recording],
        rules: &StepRules,
    ) -> Result<(Self, Vec<Vec<u32>>)> {
        let file_sizes = |corpus: &Corpus| match corpus.location {
            Location::Remote(..) => corpus.location.list().map(HashMap::from_iter),
            Location::Disk(_) => Ok(HashMap::new()),
        };
        let file_sizes = corpora.iter().map(file_sizes).collect::<Result<Vec<_>>>()?;
        let splits_by_tester = |own: &Selected| own.manifest.settings.split_by == SplitBy::Tester;
        let mut dataset = Self {
            rate: common_rate(recordings, corpora)?,
            size: commonest_size(recordings),
            fingerprint: String::new(),
            splits_by_tester: selected.iter().any(splits_by_tester),
            left_out: BTreeMap::new(),
            videos: Vec::new(),
            episodes: Vec::new(),
            clips: Vec::new(),
            chords: Vec::new(),
        };
        let read = |(corpus, entry): &Recording| {
            StepTable::read(
                &corpora[*corpus].location,
                entry,
                &selected[*corpus].corrections,
                rules,
            )
        };
        let tables: Vec<Result<StepTable>> = recordings.par_iter().map(read).collect();

        let files = recordings.iter().flat_map(|(_, own)| own.video.iter().chain([&own.steps]));
        let mut content: String = files.map(|file| &*file.sha256).collect();
        let mut chord_numbers = HashMap::new();
        let mut excluded_frames = Vec::new();
        for ((corpus, entry), table) in recordings.iter().zip(tables) {
            let mut table = table?;
            content.extend(table.newly_excluded_ns.iter().map(|t_ns| format!(" {t_ns}")));
            content.extend(entry.selected.iter().map(|rows| format!(" {}{rows:?}", entry.id)));
            excluded_frames.push(std::mem::take(&mut table.excluded_rows));
            dataset.add(*corpus, table, &mut chord_numbers);
            let location = &corpora[*corpus].location;
            dataset.videos.push(Video::new(location, &file_sizes[*corpus], entry)?);
        }
        dataset.fingerprint = sha256_of(content.as_bytes());
        Ok((dataset, excluded_frames))
    }

    /// Adds a recording's steps. Its video must be the next to be added.
    fn add(&mut self, corpus: usize, table: StepTable, known: &mut HashMap<Vec<String>, u32>) {
        for (reason, steps) in table.left_out {
            *self.left_out.entry(reason).or_default() += steps;
        }
        let mut numbers = vec![0; table.chords.len()];
        for (chord, local) in table.chords {
            numbers[local as usize] = *known.entry(chord).or_insert_with_key(|chord| {
                self.chords.push(chord.clone());
                self.chords.len() as u32 - 1
            });
        }
        for mut episode in table.parts {
            episode.rows.iter_mut().for_each(|row| row.chord = numbers[row.chord as usize]);
            self.episodes.push(Episode { corpus, video: self.videos.len(), ..episode });
        }
    }

    /// Keeps as much of each clip as is in one piece with its anchor.
    fn read_clips(&mut self, corpora: &[Corpus], selected: &[Selected]) -> Result<()> {
        let mut pieces = HashMap::<_, Vec<usize>>::new();
        for (index, episode) in self.episodes.iter().enumerate() {
            pieces.entry((episode.corpus, episode.id.clone())).or_default().push(index);
        }
        for (index, (corpus, own)) in corpora.iter().zip(selected).enumerate() {
            let Some(table) = own.manifest.clips.as_ref().filter(|table| table.count > 0) else {
                continue;
            };
            read_table(&corpus.location.verified(&table.file)?, |clip: corpus::Clip| {
                let corpus::Clip { episode_id, start, steps, anchor, event, task, .. } = clip;
                let mut pieces = pieces.get(&(index, episode_id)).into_iter().flatten();
                let has_begun =
                    |&&piece: &&usize| self.episodes[piece].first_step <= anchor as usize;
                let Some(&episode) = pieces.rfind(has_begun) else { return Ok(()) };
                let Episode { first_step, rows, .. } = &self.episodes[episode];
                let [start, end, anchor] = [start, start.saturating_add(steps), anchor]
                    .map(|step| (step as usize).saturating_sub(*first_step).min(rows.len()));
                if anchor < rows.len() {
                    self.clips.push(Clip { episode, steps: start..end, anchor, event, task });
                }
                Ok(())
            })?;
        }
        Ok(())
    }
}

pub(super) fn open_corpora(paths: &[PathBuf]) -> Result<Vec<Corpus>> {
    paths.iter().map(|path| Corpus::open(path)).collect()
}

/// Sorts recordings by their ids, and removes from each the steps that an earlier corpus supplies.
/// Two subsets may select different steps of one video. If two copies of a recording have different
/// videos, their steps cannot be matched, and only the first copy is used.
fn without_repeats(mut recordings: Vec<Recording>) -> Vec<Recording> {
    recordings.sort_by(|(_, one), (_, other)| one.id.cmp(&other.id));
    let video_hash = |entry: &Entry| entry.video.as_ref().map(|video| video.sha256.clone());
    let mut kept = Vec::<Recording>::new();
    for (corpus, mut entry) in recordings {
        let id = entry.id.clone();
        for (_, earlier) in kept.iter().rev().take_while(|(_, earlier)| earlier.id == id) {
            let has_same_rows = video_hash(earlier) == video_hash(&entry);
            entry.keep_selected(|row| has_same_rows && !earlier.is_selected(row));
        }
        if entry.selected.as_ref().is_none_or(|rows| !rows.is_empty()) {
            kept.push((corpus, entry));
        }
    }
    kept
}

fn with_pictures(folder: &Path, all: Vec<Entry>, progress: &dyn Progress) -> Result<Vec<Entry>> {
    let (entries, no_video): (Vec<_>, Vec<_>) =
        all.into_iter().partition(|entry| entry.video.is_some());
    let folder = folder.display();
    match (entries.len(), no_video.len()) {
        (0, 0) => bail!(
            "{folder} is an empty corpus, or a subset that has lost all its steps; add to the corpus \
             with `playtrace curate`"
        ),
        (0, _) => bail!("{folder} has no video to learn from; curate recordings that have some"),
        (_, 0) => {}
        (_, no_video) => {
            progress.note(&format!("{folder}: recordings left out for having no video: {no_video}"))
        }
    }
    Ok(entries)
}

fn common_rate(recordings: &[Recording], corpora: &[Corpus]) -> Result<Rate> {
    let rate = recordings.iter().map(|(_, entry)| entry.rate).min();
    let rate =
        rate.context("no recording is at the run's rate; give the corpus that it began with")?;
    if let Some((corpus, other)) = recordings.iter().find(|(_, entry)| entry.rate != rate) {
        bail!(
            "steps at {rate} Hz and {} Hz cannot train one model; curate each such input again, with \
             `playtrace curate {:?} --out {:?} --rate {rate}`",
            other.rate,
            other.source,
            corpora[*corpus].location.name()
        );
    }
    Ok(rate)
}

fn commonest_size(recordings: &[Recording]) -> Size {
    let mut steps = BTreeMap::<_, u64>::new();
    for (_, entry) in recordings {
        *steps.entry((entry.size.width, entry.size.height)).or_default() += entry.selected_steps();
    }
    let most = steps.into_iter().max_by_key(|(_, steps)| *steps);
    most.map_or(corpus::DEFAULT_SIZE, |((width, height), _)| Size::new(width, height))
}
