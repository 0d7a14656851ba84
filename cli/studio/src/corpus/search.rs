//! The episodes behind a figure, a page at a time. The manifest rules out most recordings unread.

use anyhow::Result;
use playtrace_schemas::{
    Mode,
    corpus::{Corrections, Entry, Split, Status, read_columns},
};
use serde::{Deserialize, Serialize};

use super::{
    corrections,
    episode::episodes_of,
    manifest,
    survey::{self, bin_of},
    table_of,
};
use crate::{
    episode::{Row, Span},
    places::Place,
};

/// A page ends with the recording that reaches any of these.
const PAGE_EPISODES: usize = 48;
const PAGE_STEPS_READ: u64 = 1_000_000;
const PAGE_FAULTS: usize = 3;
/// As a flag, it asks for steps with no flag.
const NONE: &str = "none";

#[derive(Deserialize)]
pub struct Wanted {
    /// Recordings, of those that may match.
    #[serde(default)]
    skip: usize,
    game: Option<String>,
    tester: Option<String>,
    split: Option<Split>,
    recording: Option<String>,
    text: Option<String>,
    left_out: Option<String>,
    lag_from: Option<f64>,
    lag_below: Option<f64>,
    mode: Option<WantedMode>,
    flag: Option<String>,
    held: Option<String>,
    axis: Option<Axis>,
    bin: Option<usize>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum WantedMode {
    Gameplay,
    Gui,
    None,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Axis {
    Dx,
    Dy,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Columns {
    step: usize,
    mode: Option<Mode>,
    flags: Vec<String>,
    keys: Vec<String>,
    buttons: Vec<String>,
    mouse_dx: f64,
    mouse_dy: f64,
}

#[derive(Default, Serialize)]
pub struct Page {
    recordings: usize,
    episodes: Vec<Found>,
    faults: Vec<String>,
    next: Option<usize>,
}

#[derive(Serialize)]
struct Found {
    #[serde(flatten)]
    row: Row,
    matches: Option<Matches>,
}

#[derive(Clone, Copy, Serialize)]
struct Matches {
    steps: usize,
    first: Span,
}

pub fn page(place: &Place, wanted: &Wanted) -> Result<Page> {
    let manifest = manifest(place)?;
    let corrections =
        wanted.text.is_some().then(|| corrections(place)).transpose()?.unwrap_or_default();
    let may_match = |entry: &&Entry| {
        wanted.has_recording(entry, &corrections) && wanted.may_have_steps(place, entry)
    };
    let entries: Vec<&Entry> = manifest.recordings.iter().filter(may_match).collect();
    let (mut page, mut steps_read) = (Page { recordings: entries.len(), ..Page::default() }, 0);
    for (at, entry) in entries.iter().enumerate().skip(wanted.skip) {
        let is_full = page.episodes.len() >= PAGE_EPISODES || page.faults.len() >= PAGE_FAULTS;
        if is_full || steps_read >= PAGE_STEPS_READ {
            page.next = Some(at);
            break;
        }
        match wanted.episodes(place, entry) {
            Ok(found) => page.episodes.extend(found),
            Err(fault) => page.faults.push(format!("{fault:#}")),
        }
        steps_read += if wanted.columns().is_empty() { 0 } else { entry.stats.steps };
    }
    Ok(page)
}

impl Wanted {
    fn mode(&self) -> Option<Option<Mode>> {
        self.mode.map(|mode| match mode {
            WantedMode::Gameplay => Some(Mode::Gameplay),
            WantedMode::Gui => Some(Mode::Gui),
            WantedMode::None => None,
        })
    }

    fn motion(&self) -> Option<(usize, usize)> {
        self.axis.map(|axis| axis as usize).zip(self.bin)
    }

    fn has_text<'a>(&self, texts: impl IntoIterator<Item = &'a String>) -> bool {
        let Some(text) = self.text.as_ref().map(|text| text.trim().to_lowercase()) else {
            return true;
        };
        texts.into_iter().any(|found| found.to_lowercase().contains(&text))
    }

    /// The text as the start of a recording's id and an episode's number, as the pages shorten it.
    fn episode_named(&self) -> Option<(&str, &str)> {
        let parts = self.text.as_ref()?.trim().rsplit_once('-');
        parts.filter(|(start, number)| !start.is_empty() && number.parse::<u32>().is_ok())
    }

    fn has_recording(&self, entry: &Entry, corrections: &Corrections) -> bool {
        let names = [
            (&self.game, &entry.game),
            (&self.tester, &entry.tester),
            (&self.recording, &entry.id),
        ];
        let tasks =
            corrections.for_recording(&entry.id).iter().flat_map(|correction| &correction.task);
        let lags = self.lag_from.zip(self.lag_below).map(|(from, below)| from..below);
        let left_out = || entry.ledger.iter().filter(|row| row.status == Status::LeftOut);
        names.iter().all(|(wanted, name)| wanted.as_ref().is_none_or(|wanted| wanted == *name))
            && self.split.is_none_or(|split| split == entry.split)
            && lags.is_none_or(|lags| entry.sync.is_some_and(|audit| lags.contains(&audit.lag_ms)))
            && (self.left_out.is_none() || left_out().any(|row| row.reason == self.left_out))
            && (self.episode_named().is_some_and(|(start, _)| entry.id.starts_with(start))
                || self.has_text(
                    [&entry.id, &entry.game, &entry.tester, &entry.task].into_iter().chain(tasks),
                ))
    }

    fn may_have_steps(&self, place: &Place, entry: &Entry) -> bool {
        let (stats, digest) =
            (&entry.stats, self.motion().and_then(|_| survey::digest_of(place, entry)));
        let may_have = |mode: Option<Mode>| {
            let Some(mode) = mode else {
                return stats.steps > stats.modes.gameplay.steps + stats.modes.gui.steps;
            };
            let of_mode = &stats.modes[mode];
            let has_flag = |flag: &String| match flag == NONE {
                true => {
                    entry.ledger.is_empty()
                        || entry.ledger.iter().any(|row| row.status == Status::Kept)
                }
                false => of_mode.flags.contains_key(flag),
            };
            let in_bin = self.motion().zip(digest.as_ref());
            of_mode.steps > 0
                && self.flag.as_ref().is_none_or(has_flag)
                && self.held.as_ref().is_none_or(|name| of_mode.held.contains_key(name))
                && in_bin.is_none_or(|((axis, bin), digest)| {
                    digest.motion[mode][axis].get(bin) > Some(&0)
                })
        };
        self.mode().map_or_else(
            || [Some(Mode::Gameplay), Some(Mode::Gui), None].into_iter().any(may_have),
            may_have,
        )
    }

    /// None if it asks nothing of steps.
    fn columns(&self) -> Vec<&'static str> {
        let (held, moves) = (self.held.is_some(), self.motion().is_some());
        let needed = [
            ("mode", self.mode.is_some()),
            ("flags", self.flag.is_some()),
            ("keys", held),
            ("buttons", held),
            ("mouse_dx", moves),
            ("mouse_dy", moves),
        ];
        needed.into_iter().filter(|(_, is_needed)| *is_needed).map(|(name, _)| name).collect()
    }

    fn has_step(&self, step: &Columns) -> bool {
        let has_flag =
            |flag| if flag == NONE { step.flags.is_empty() } else { step.flags.contains(flag) };
        self.mode().is_none_or(|mode| mode == step.mode)
            && self.flag.as_ref().is_none_or(has_flag)
            && self
                .held
                .as_ref()
                .is_none_or(|name| step.keys.contains(name) || step.buttons.contains(name))
            && self
                .motion()
                .is_none_or(|(axis, bin)| bin_of([step.mouse_dx, step.mouse_dy][axis]) == bin)
    }

    fn episodes(&self, place: &Place, entry: &Entry) -> Result<Vec<Found>> {
        let (columns, mut matches) = (self.columns(), Vec::<Option<Matches>>::new());
        if !columns.is_empty() {
            let columns = [&columns[..], &["step"]].concat();
            read_columns(&table_of(place, &entry.steps)?, Some(&columns), |row: Columns| {
                matches.extend((row.step == 0).then_some(None));
                if let Some(last) = matches.last_mut().filter(|_| self.has_step(&row)) {
                    let found = last.get_or_insert(Matches { steps: 0, first: [row.step; 2] });
                    found.steps += 1;
                    found.first[1] += usize::from(found.first[1] == row.step);
                }
                Ok(())
            })?;
        }
        let found = episodes_of(place, entry)?.into_iter().enumerate();
        let found = found
            .map(|(number, row)| Found { row, matches: matches.get(number).copied().flatten() });
        let is_wanted = |Found { row, matches }: &Found| {
            (columns.is_empty() || matches.is_some())
                && (self.has_text([&row.episode_id, &row.game, &row.tester, &row.task])
                    || self.episode_named().is_some_and(|(start, number)| {
                        row.episode_id.starts_with(start) && row.episode_id.ends_with(number)
                    }))
        };
        Ok(found.filter(is_wanted).collect())
    }
}
