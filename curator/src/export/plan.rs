//! Which steps are exported, and where they are cut into LeRobot's episodes.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    sync::Arc,
};

use anyhow::{Context, Result, bail, ensure};
use playtrace_media::Video;
use playtrace_schemas::{
    Mode, Rate, Size,
    corpus::{Corrections, Entry, Episode, LiveFile, Manifest, flag, read_columns, read_table},
};
use playtrace_util::progress::Progress;
use rayon::prelude::*;
use serde::Deserialize;

use super::{Export, gamewam};

/// LeRobot's timestamps are float32, and miss its own tolerance beyond 1,024 s.
pub const MAX_SECONDS: usize = 960;

pub struct Plan<'a> {
    pub rate: Rate,
    pub size: Size,
    /// The rows have ViZDoom's actions, which cannot say that a menu is open.
    pub is_vizdoom: bool,
    /// By split, as LeRobot gives each as a range of episodes.
    pub recordings: Vec<Planned<'a>>,
    pub left_out: BTreeMap<&'static str, u64>,
}

pub struct Planned<'a> {
    pub entry: &'a Entry,
    pub video: &'a LiveFile,
    pub keys: BTreeSet<String>,
    pub buttons: BTreeSet<String>,
    pub pad_buttons: BTreeSet<String>,
    pub has_only_actions: bool,
    episodes: Vec<Episode>,
    /// Steps, by the reason for which they are left out.
    left_out: BTreeMap<&'static str, u64>,
    /// Unbroken runs of rows, each with its episode's number.
    runs: Vec<(usize, Range<usize>)>,
}

pub struct Piece<'a> {
    pub episode: &'a Episode,
    /// Of the recording's steps, and so of its frames.
    pub rows: Range<usize>,
}

impl<'a> Plan<'a> {
    pub fn of(manifest: &'a Manifest, export: &Export, progress: &dyn Progress) -> Result<Self> {
        let (corpus, corrections) = (export.corpus.display(), Corrections::read(&export.corpus)?);
        let chosen = manifest.recordings.iter().filter(|entry| {
            export.game.as_ref().is_none_or(|game| game.to_lowercase() == entry.game.to_lowercase())
                && export.split.is_none_or(|split| split == entry.split)
        });
        let (seen, blind): (Vec<&Entry>, Vec<_>) = chosen.partition(|entry| entry.video.is_some());
        let first = seen.first().with_context(|| {
            format!("{corpus} has no play with video that matches; see `playtrace inspect`")
        })?;
        let (rate, size) = (first.rate, first.size);
        if let Some(other) = seen.iter().find(|entry| (entry.rate, entry.size) != (rate, size)) {
            bail!(
                "{corpus} mixes {size} at {rate} Hz with {} at {} Hz; choose a --game, or even them with \
                 `playtrace curate INPUT... --out CORPUS --rate {rate} --size {size}`",
                other.size,
                other.rate
            );
        }
        corrections.ensure_none_lost(manifest, &export.corpus)?;
        manifest.unsearched_warning().inspect(|warning| progress.warn(warning));
        let pending = corrections.pending(manifest).count();
        if pending > 0 {
            progress.warn(&format!(
                "recordings whose corrections are not yet applied: {pending}; their exclusions hold, \
                 and `playtrace curate --out {corpus}` applies their modes and tasks"
            ));
        }

        progress.stage("reading", 0, seen.len() as u64);
        let is_vizdoom =
            export.gamewam && seen.iter().all(|entry| entry.game.to_lowercase().contains("doom"));
        let read = |entry| {
            Planned::read(entry, export, &corrections, is_vizdoom).inspect(|_| progress.advance(""))
        };
        let mut recordings: Vec<Planned> = seen.into_par_iter().map(read).collect::<Result<_>>()?;
        recordings.sort_by_key(|recording| recording.entry.split as u8);
        let mut left_out = BTreeMap::<_, u64>::new();
        for (reason, steps) in recordings.iter().flat_map(|recording| &recording.left_out) {
            *left_out.entry(*reason).or_default() += steps;
        }
        let in_runs = |all: &[Planned]| -> u64 {
            all.iter().flat_map(|it| &it.runs).map(|(_, rows)| rows.len() as u64).sum()
        };
        let included = in_runs(&recordings);
        let shortest = if export.gamewam { gamewam::MIN_ROWS } else { 1 };
        recordings.iter_mut().for_each(|it| it.runs.retain(|(_, rows)| rows.len() >= shortest));
        recordings.retain(|recording| !recording.runs.is_empty());
        left_out.insert(flag::NO_PICTURE, blind.iter().map(|entry| entry.stats.steps).sum());
        left_out.insert("too_short", included - in_runs(&recordings));
        left_out.retain(|_, steps| *steps > 0);
        ensure!(
            !recordings.is_empty(),
            "every step of {corpus} is left out, as {left_out:?}; add to it, or see --keep-flags"
        );
        Ok(Self { rate, size, is_vizdoom, recordings, left_out })
    }

    /// The names that any recording has, in the order met.
    pub fn slots(&self, of: fn(&Entry) -> &Vec<String>) -> Vec<String> {
        let mut met = BTreeSet::new();
        let all = self.recordings.iter().flat_map(|recording| of(recording.entry));
        all.filter(|name| met.insert(*name)).cloned().collect()
    }
}

impl<'a> Planned<'a> {
    fn read(
        entry: &'a Entry,
        export: &Export,
        corrections: &Corrections,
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
            mode: Option<Mode>,
            flags: Vec<String>,
        }
        let video = entry.video.as_ref().context("it has no video")?;
        let (keys, buttons, pad_buttons, has_only_actions, episodes, runs) = Default::default();
        let mut planned = Self {
            entry,
            video,
            keys,
            buttons,
            pad_buttons,
            has_only_actions,
            episodes,
            left_out: BTreeMap::new(),
            runs,
        };
        read_table(&entry.episodes.verified_in(&export.corpus)?, |episode| {
            planned.episodes.push(episode);
            Ok(())
        })?;
        let (path, mut episodes, mut rows) = (entry.steps.verified_in(&export.corpus)?, 0, 0);
        read_columns(
            &path,
            Some(&["step", "t_ns", "keys", "buttons", "pad_buttons", "actions", "mode", "flags"]),
            |row: Row| {
                episodes += usize::from(row.step == 0);
                rows += 1;
                let has = |name: &&str| row.flags.iter().any(|found| found == name);
                let is_excluded = has(&flag::EXCLUDED) || corrections.exclude(entry, row.t_ns);
                let mut wrong = flag::KNOWN_WRONG.into_iter().filter(has);
                let reason = match is_excluded {
                    true => Some(flag::EXCLUDED),
                    false => wrong.find(|name| !export.keep_flags.iter().any(|kept| kept == name)),
                };
                let is_unusable = leaves_out_gui && row.mode == Some(Mode::Gui);
                if let Some(reason) = reason.or(is_unusable.then_some("gui")) {
                    *planned.left_out.entry(reason).or_default() += 1;
                    return Ok(());
                }
                match planned.runs.last_mut().filter(|(_, run)| run.end + 1 == rows && row.step > 0)
                {
                    Some((_, run)) => run.end = rows,
                    None => planned.runs.push((episodes - 1, rows - 1..rows)),
                }
                planned.has_only_actions |= row.actions.is_some_and(|actions| !actions.is_empty());
                planned.keys.extend(row.keys);
                planned.buttons.extend(row.buttons);
                planned.pad_buttons.extend(row.pad_buttons.into_iter().flatten());
                Ok(())
            },
        )?;
        planned.has_only_actions &= [&planned.keys, &planned.buttons, &planned.pad_buttons]
            .iter()
            .all(|held| held.is_empty());
        Ok(planned)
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
