//! Selects the steps to export, and cuts them into LeRobot's episodes.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    path::PathBuf,
    sync::Arc,
};

use anyhow::{Context, Result, bail, ensure};
use playtrace_media::Video;
use playtrace_schemas::{
    Mode, Rate, Size,
    corpus::{
        Corrections, Entry, Episode, InputSource, LiveFile, PerInputSource, Selection, flag,
        read_columns, read_table,
    },
    protocol::pointer::is_pointer_game,
};
use playtrace_storage::{Corpus, Location, Selected};
use playtrace_util::progress::Progress;
use rayon::prelude::*;
use serde::Deserialize;

/// LeRobot's timestamps are float32, and miss its own tolerance beyond 1,024 s.
pub const MAX_SECONDS: usize = 960;
/// GameWAM's loader reads windows of this many rows, so it cannot use a shorter episode.
const GAMEWAM_MIN_ROWS: usize = 33;
/// GameWAM's layout has no way to mark these steps, whose actions would pass for a player's.
const UNMARKED_IN_GAMEWAM: &[&str] = &[flag::MISSING_INPUT, flag::INFERRED_INPUT];

#[derive(Clone, Copy, PartialEq)]
pub enum LeRobotVersion {
    V2,
    V3,
}

/// What to export, and in which form.
pub struct ExportOptions {
    /// A corpus or a subset, on a disk or in a bucket.
    pub corpus: PathBuf,
    pub out: PathBuf,
    pub version: LeRobotVersion,
    /// Whether rows hold the GameWAM authors' actions and state, in place of raw input.
    pub gamewam: bool,
    pub selection: Selection,
}

pub struct Plan<'a> {
    pub location: &'a Location,
    pub corrections: &'a Corrections,
    pub export: &'a ExportOptions,
    pub rate: Rate,
    pub size: Size,
    /// Whether the rows have ViZDoom's actions, which cannot say that a menu is open.
    pub is_vizdoom: bool,
    /// The recordings are sorted by split, as LeRobot gives each split as a range of episodes.
    pub recordings: Vec<PlannedRecording<'a>>,
    /// The counts of the steps to export.
    pub steps_by_input: PerInputSource<u64>,
    pub left_out: BTreeMap<&'static str, u64>,
}

/// The steps of one recording that will be exported, and the controls that they use.
pub struct PlannedRecording<'a> {
    pub entry: &'a Entry,
    pub video: &'a LiveFile,
    pub keys: BTreeSet<String>,
    pub buttons: BTreeSet<String>,
    pub pad_buttons: BTreeSet<String>,
    pub has_only_actions: bool,
    pub is_pointer_game: bool,
    episodes: Vec<Episode>,
    /// The count of steps that are left out, by the reason.
    left_out: BTreeMap<&'static str, u64>,
    /// The unbroken runs of rows to export, each with the index of its episode.
    runs: Vec<(usize, Range<usize>)>,
    /// The ranges of those rows whose input was not logged. Each lies within one run.
    unlogged: Vec<(InputSource, Range<usize>)>,
}

/// The part of an episode that becomes one of LeRobot's episodes.
pub struct Piece<'a> {
    pub episode: &'a Episode,
    /// The range of the recording's steps, which is also the range of its frames.
    pub rows: Range<usize>,
}

impl<'a> Plan<'a> {
    pub fn new(
        Corpus { location, .. }: &'a Corpus,
        Selected { manifest, corrections }: &'a Selected,
        export: &'a ExportOptions,
        progress: &dyn Progress,
    ) -> Result<Self> {
        let corpus = export.corpus.display();
        let (with_video, without_video): (Vec<&Entry>, Vec<_>) =
            manifest.recordings.iter().partition(|entry| entry.video.is_some());
        let first = with_video.first().with_context(|| {
            format!("{corpus} has no play with video that matches; see `playtrace inspect`")
        })?;
        let Entry { rate, size, .. } = **first;
        if let Some(other) = with_video.iter().find(|next| next.rate != rate || next.size != size) {
            bail!(
                "{corpus} mixes {size} at {rate} Hz with {} at {} Hz; choose a --game, or convert them with \
                 `playtrace curate INPUT... --out CORPUS --rate {rate} --size {size}`",
                other.size,
                other.rate
            );
        }
        corrections.ensure_none_lost(manifest, &location.name())?;
        manifest.unsearched_warning().inspect(|warning| progress.warn(warning));
        let pending = corrections.pending(manifest).count();
        if pending > 0 {
            progress.warn(&format!(
                "recordings whose corrections are not yet applied: {pending}; their exclusions and tasks \
                 hold, and `playtrace curate --out {}` applies their modes",
                location.name().display()
            ));
        }

        progress.stage("reading", 0, with_video.len() as u64);
        let is_vizdoom = export.gamewam
            && with_video.iter().all(|entry| entry.game.to_lowercase().contains("doom"));
        let left_out_flags =
            export.selection.left_out_flags(if export.gamewam { UNMARKED_IN_GAMEWAM } else { &[] });
        let read = |entry| {
            PlannedRecording::read(entry, location, corrections, &left_out_flags, is_vizdoom)
                .inspect(|_| progress.advance(""))
        };
        let mut recordings: Vec<PlannedRecording> =
            with_video.into_par_iter().map(read).collect::<Result<_>>()?;
        recordings.sort_by_key(|recording| recording.entry.split as u8);
        let mut left_out = BTreeMap::<_, u64>::new();
        for (reason, steps) in recordings.iter().flat_map(|recording| &recording.left_out) {
            *left_out.entry(*reason).or_default() += steps;
        }
        let count_rows = |recordings: &[PlannedRecording]| -> u64 {
            let runs = recordings.iter().flat_map(|recording| &recording.runs);
            runs.map(|(_, rows)| rows.len() as u64).sum()
        };
        let included = count_rows(&recordings);
        let min_rows = if export.gamewam { GAMEWAM_MIN_ROWS } else { 1 };
        for recording in &mut recordings {
            recording.runs.retain(|(_, rows)| rows.len() >= min_rows);
        }
        recordings.retain(|recording| !recording.runs.is_empty());
        let unseen = without_video.iter().map(|entry| entry.selected_steps()).sum();
        left_out.insert(flag::NO_PICTURE, unseen);
        left_out.insert("too_short", included - count_rows(&recordings));
        left_out.retain(|_, steps| *steps > 0);
        ensure!(
            !recordings.is_empty(),
            "every step of {corpus} is left out ({}); add to it, or name a flag in --keep-flags",
            Vec::from_iter(left_out.iter().map(|(cause, steps)| format!("{cause} {steps}")))
                .join(", ")
        );
        let mut steps_by_input =
            PerInputSource { logged: count_rows(&recordings), ..Default::default() };
        for (source, steps) in recordings.iter().flat_map(PlannedRecording::unlogged_steps) {
            steps_by_input[source] += steps;
            steps_by_input.logged -= steps;
        }
        Ok(Self {
            location,
            corrections,
            export,
            rate,
            size,
            is_vizdoom,
            recordings,
            steps_by_input,
            left_out,
        })
    }

    /// Lists the slots that any recording has, in the order in which they first appear.
    pub fn slots(&self, slots: fn(&Entry) -> &Vec<String>) -> Vec<String> {
        let mut seen = BTreeSet::new();
        let all = self.recordings.iter().flat_map(|recording| slots(recording.entry));
        all.filter(|name| seen.insert(*name)).cloned().collect()
    }
}

impl<'a> PlannedRecording<'a> {
    fn read(
        entry: &'a Entry,
        location: &Location,
        corrections: &Corrections,
        left_out_flags: &[&'static str],
        leaves_out_gui: bool,
    ) -> Result<Self> {
        #[derive(Deserialize)]
        struct Row {
            step: u32,
            t_ns: i64,
            keys: Vec<String>,
            buttons: Vec<String>,
            pad_buttons: Option<Vec<String>>,
            actions: Option<Vec<String>>,
            cursor_dx: Option<f64>,
            cursor_dy: Option<f64>,
            mode: Option<Mode>,
            flags: Vec<String>,
        }
        let mut planned = Self {
            entry,
            video: entry.video.as_ref().context("it has no video")?,
            keys: BTreeSet::new(),
            buttons: BTreeSet::new(),
            pad_buttons: BTreeSet::new(),
            has_only_actions: false,
            is_pointer_game: false,
            episodes: Vec::new(),
            left_out: BTreeMap::new(),
            runs: Vec::new(),
            unlogged: Vec::new(),
        };
        read_table(&location.verified(&entry.episodes)?, |episode| {
            planned.episodes.push(episode);
            Ok(())
        })?;
        let columns = [
            "step",
            "t_ns",
            "keys",
            "buttons",
            "pad_buttons",
            "actions",
            "cursor_dx",
            "cursor_dy",
            "mode",
            "flags",
        ];
        let mut episodes = 0;
        let mut rows = 0;
        let mut gameplay_steps = 0;
        let mut moving_steps = 0;
        read_columns(&location.verified(&entry.steps)?, Some(&columns), |row: Row| {
            episodes += usize::from(row.step == 0);
            rows += 1;
            if !entry.is_selected(rows as u32 - 1) {
                return Ok(());
            }
            let has = |name: &&str| row.flags.iter().any(|found| found == name);
            let reason = match corrections.exclude(entry, row.t_ns) {
                true => Some(flag::EXCLUDED),
                false => left_out_flags.iter().copied().find(has),
            };
            let is_unusable = leaves_out_gui && row.mode == Some(Mode::Gui);
            if let Some(reason) = reason.or(is_unusable.then_some("gui")) {
                *planned.left_out.entry(reason).or_default() += 1;
                return Ok(());
            }
            match planned.runs.last_mut().filter(|(_, run)| run.end + 1 == rows && row.step > 0) {
                Some((_, run)) => run.end = rows,
                None => planned.runs.push((episodes - 1, rows - 1..rows)),
            }
            let source = InputSource::from_flags(|name| has(&name));
            let goes_on = |(last, range): &&mut (InputSource, Range<usize>)| {
                *last == source && range.end + 1 == rows && row.step > 0
            };
            match planned.unlogged.last_mut().filter(goes_on) {
                Some((_, range)) => range.end = rows,
                None if source == InputSource::Logged => {}
                None => planned.unlogged.push((source, rows - 1..rows)),
            }
            planned.has_only_actions |= row.actions.is_some_and(|actions| !actions.is_empty());
            if row.mode != Some(Mode::Gui) && source == InputSource::Logged {
                let travel = [row.cursor_dx, row.cursor_dy];
                gameplay_steps += 1;
                moving_steps += u64::from(travel.into_iter().flatten().any(|moved| moved != 0.0));
            }
            planned.keys.extend(row.keys);
            planned.buttons.extend(row.buttons);
            planned.pad_buttons.extend(row.pad_buttons.into_iter().flatten());
            Ok(())
        })?;
        let controls = [&planned.keys, &planned.buttons, &planned.pad_buttons];
        planned.has_only_actions &= controls.iter().all(|held| held.is_empty());
        planned.is_pointer_game = moving_steps > 0 && is_pointer_game(moving_steps, gameplay_steps);
        Ok(planned)
    }

    /// Returns the length of each range of unlogged steps whose run is still to be exported.
    fn unlogged_steps(&self) -> impl Iterator<Item = (InputSource, u64)> {
        let is_exported = |(_, rows): &&(InputSource, Range<usize>)| {
            let next = self.runs.partition_point(|(_, run)| run.end <= rows.start);
            self.runs.get(next).is_some_and(|(_, run)| run.contains(&rows.start))
        };
        self.unlogged.iter().filter(is_exported).map(|(source, rows)| (*source, rows.len() as u64))
    }

    /// A long run is cut into about equal parts, at key frames so that nothing is encoded again.
    pub fn pieces(&self, video: &Arc<Video>) -> Vec<Piece<'_>> {
        let longest = MAX_SECONDS * self.entry.rate.per_second() as usize;
        let is_key = |row: &usize| video.frame(*row).is_some_and(|frame| frame.is_key());
        let mut pieces = Vec::new();
        for (number, run) in &self.runs {
            let parts = run.len().div_ceil(longest);
            let even = |part| run.start + run.len() * part / parts;
            let cut = |part| (even(part - 1) + 1..=even(part)).rfind(is_key).unwrap_or(even(part));
            let cuts: Vec<usize> =
                [run.start].into_iter().chain((1..parts).map(cut)).chain([run.end]).collect();
            let episode = &self.episodes[*number];
            pieces.extend(cuts.windows(2).map(|pair| Piece { episode, rows: pair[0]..pair[1] }));
        }
        pieces
    }
}
