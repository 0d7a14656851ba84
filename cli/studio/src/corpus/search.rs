//! Searches for episodes, a page at a time. The manifest rules out most recordings unread.

use anyhow::Result;
use playtrace_schemas::{
    Mode,
    corpus::{Corrections, Entry, Split, Status, read_columns},
};
use serde::{Deserialize, Serialize};

use super::{state::Corpus, summary::motion_bin};
use crate::player::episode::{EpisodeRow, Span};

/// A page ends with the recording that reaches any of these limits.
const PAGE_EPISODES: usize = 48;
const PAGE_STEPS_READ: u64 = 1_000_000;
const PAGE_FAULTS: usize = 3;
/// Filtering by this flag finds the steps that have no flag.
const NO_FLAG: &str = "none";

#[derive(Deserialize)]
pub struct Filter {
    /// How many of the recordings that may match were searched by earlier pages.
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
    mode: Option<ModeFilter>,
    flag: Option<String>,
    held: Option<String>,
    axis: Option<Axis>,
    bin: Option<usize>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum ModeFilter {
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
    episodes: Vec<Hit>,
    faults: Vec<String>,
    next: Option<usize>,
}

#[derive(Serialize)]
struct Hit {
    #[serde(flatten)]
    row: EpisodeRow,
    matches: Option<Matches>,
}

/// The number of an episode's steps that match, and the first run of them.
#[derive(Serialize)]
struct Matches {
    steps: usize,
    first: Span,
}

pub fn page(corpus: &Corpus, filter: &Filter) -> Result<Page> {
    let manifest = corpus.reader.manifest()?;
    let corrections = filter.text.as_ref().map(|_| corpus.reader.corrections());
    let corrections = corrections.transpose()?.unwrap_or_default();
    let may_match = |entry: &&Entry| {
        filter.matches_recording(entry, &corrections) && filter.may_have_steps(corpus, entry)
    };
    let entries: Vec<&Entry> = manifest.recordings.iter().filter(may_match).collect();
    let mut page = Page { recordings: entries.len(), ..Page::default() };
    let mut steps_read = 0;
    for (index, entry) in entries.iter().enumerate().skip(filter.skip) {
        let is_full = page.episodes.len() >= PAGE_EPISODES || page.faults.len() >= PAGE_FAULTS;
        if is_full || steps_read >= PAGE_STEPS_READ {
            page.next = Some(index);
            break;
        }
        match filter.episodes(corpus, entry) {
            Ok(found) => page.episodes.extend(found),
            Err(fault) => page.faults.push(format!("{fault:#}")),
        }
        steps_read += if filter.columns().is_empty() { 0 } else { entry.stats.steps };
    }
    Ok(page)
}

impl Filter {
    fn mode(&self) -> Option<Option<Mode>> {
        self.mode.map(|mode| match mode {
            ModeFilter::Gameplay => Some(Mode::Gameplay),
            ModeFilter::Gui => Some(Mode::Gui),
            ModeFilter::None => None,
        })
    }

    /// The axis and the histogram bin of the mouse motion to find.
    fn motion(&self) -> Option<(usize, usize)> {
        self.axis.map(|axis| axis as usize).zip(self.bin)
    }

    fn matches_text<'a>(&self, fields: impl IntoIterator<Item = &'a String>) -> bool {
        let text = self.text.as_ref().map(|text| text.trim().to_lowercase());
        text.is_none_or(|text| fields.into_iter().any(|field| field.to_lowercase().contains(&text)))
    }

    /// Parses the text as an id that a page has shortened: a recording id's prefix, and a number.
    fn short_episode_id(&self) -> Option<(&str, &str)> {
        let parts = self.text.as_ref()?.trim().rsplit_once('-');
        parts.filter(|(prefix, number)| !prefix.is_empty() && number.parse::<u32>().is_ok())
    }

    fn matches_recording(&self, entry: &Entry, corrections: &Corrections) -> bool {
        let Entry { id, game, tester, task, .. } = entry;
        let names = [(&self.game, game), (&self.tester, tester), (&self.recording, id)];
        let tasks = corrections.for_recording(id).iter().flat_map(|correction| &correction.task);
        let lags = self.lag_from.zip(self.lag_below).map(|(from, below)| from..below);
        let left_out = || entry.ledger.iter().filter(|row| row.status == Status::LeftOut);
        names.iter().all(|(wanted, name)| wanted.as_ref().is_none_or(|wanted| wanted == *name))
            && self.split.is_none_or(|split| split == entry.split)
            && lags.is_none_or(|lags| entry.sync.is_some_and(|audit| lags.contains(&audit.lag_ms)))
            && (self.left_out.is_none() || left_out().any(|row| row.reason == self.left_out))
            && (self.short_episode_id().is_some_and(|(prefix, _)| id.starts_with(prefix))
                || self.matches_text([id, game, tester, task].into_iter().chain(tasks)))
    }

    /// Whether a recording may have a matching step, judged without reading its table.
    fn may_have_steps(&self, corpus: &Corpus, entry: &Entry) -> bool {
        let Entry { stats, ledger, .. } = entry;
        let summary = self.motion().and_then(|_| corpus.summaries.get(entry));
        let may_have = |mode: Option<Mode>| {
            let Some(mode) = mode else {
                return stats.steps > stats.modes.gameplay.steps + stats.modes.gui.steps;
            };
            let has_flag = |flag: &String| match flag.as_str() {
                NO_FLAG => ledger.is_empty() || ledger.iter().any(|row| row.status == Status::Kept),
                _ => stats.modes[mode].flags.contains_key(flag),
            };
            stats.modes[mode].steps > 0
                && self.flag.as_ref().is_none_or(has_flag)
                && self.held.as_ref().is_none_or(|name| stats.modes[mode].held.contains_key(name))
                && self.motion().zip(summary.as_ref()).is_none_or(|((axis, bin), summary)| {
                    summary.motion[mode][axis].get(bin) > Some(&0)
                })
        };
        let any_mode = || [Some(Mode::Gameplay), Some(Mode::Gui), None].into_iter().any(may_have);
        self.mode().map_or_else(any_mode, may_have)
    }

    /// The columns that the filter tests. There are none if it asks nothing about steps.
    fn columns(&self) -> Vec<&'static str> {
        let tested = [
            self.mode.map(|_| &["mode"][..]),
            self.flag.as_ref().map(|_| &["flags"][..]),
            self.held.as_ref().map(|_| &["keys", "buttons"][..]),
            self.motion().map(|_| &["mouse_dx", "mouse_dy"][..]),
        ];
        tested.into_iter().flatten().flatten().copied().collect()
    }

    fn matches_step(&self, step: &Columns) -> bool {
        let has_flag =
            |flag| if flag == NO_FLAG { step.flags.is_empty() } else { step.flags.contains(flag) };
        let holds = |name| step.keys.contains(name) || step.buttons.contains(name);
        let motion = [step.mouse_dx, step.mouse_dy];
        self.mode().is_none_or(|mode| mode == step.mode)
            && self.flag.as_ref().is_none_or(has_flag)
            && self.held.as_ref().is_none_or(holds)
            && self.motion().is_none_or(|(axis, bin)| motion_bin(motion[axis]) == bin)
    }

    fn episodes(&self, corpus: &Corpus, entry: &Entry) -> Result<Vec<Hit>> {
        let columns = self.columns();
        let mut by_episode = Vec::<Option<Matches>>::new();
        if !columns.is_empty() {
            let path = corpus.reader.verified_path(&entry.steps)?;
            read_columns(&path, Some(&[&columns[..], &["step"]].concat()), |row: Columns| {
                by_episode.extend((row.step == 0).then_some(None));
                if let Some(last) = by_episode.last_mut().filter(|_| self.matches_step(&row)) {
                    let matches = last.get_or_insert(Matches { steps: 0, first: [row.step; 2] });
                    matches.steps += 1;
                    matches.first[1] += usize::from(matches.first[1] == row.step);
                }
                Ok(())
            })?;
        }
        let mut by_episode = by_episode.into_iter();
        let rows = corpus.reader.episodes(entry)?.into_iter();
        let hits = rows.map(|row| Hit { row, matches: by_episode.next().flatten() });
        let is_hit = |Hit { row, matches }: &Hit| {
            (columns.is_empty() || matches.is_some())
                && (self.matches_text([&row.episode_id, &row.game, &row.tester, &row.task])
                    || self.short_episode_id().is_some_and(|(prefix, number)| {
                        row.episode_id.starts_with(prefix) && row.episode_id.ends_with(number)
                    }))
        };
        Ok(hits.filter(is_hit).collect())
    }
}
