//! The filter bar's words, which are those of the command line, as a [`Selection`].

use std::{
    collections::BTreeSet,
    slice,
    sync::atomic::{AtomicBool, AtomicUsize, Ordering},
};

use anyhow::{Context, Result, ensure};
use playtrace_schemas::{
    Mode,
    corpus::{Corrections, Entry, LiveFile, Manifest, Selection, Selector, Split, StepSpan, flag},
};
use rayon::prelude::*;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::{figure::Figure, reader::spans_by_episode, state::Corpus};
use crate::player::episode::{EpisodeRow, Span};

/// The names and values of a URL's query, in which a name may be repeated.
pub type Query = Vec<(String, String)>;

/// As a mode or a flag in a link of the overview, this value names the steps that have none.
const NONE: &str = "none";
const MAX_OFFERED_VALUES: usize = 1000;
/// A figure such as a mouse speed can match millions of single steps, whose spans would fill the memory.
const MAX_FIGURE_SPANS: usize = 500_000;

pub struct Filter {
    selection: Selection,
    figure: Figure,
}

/// An episode, and the runs of its steps that pass a filter.
pub struct MatchingEpisode {
    pub row: EpisodeRow,
    pub spans: Vec<Span>,
}

impl Filter {
    /// Ignores the parameters that are no filter.
    pub fn parse(query: &Query) -> Result<Self> {
        Ok(Self { selection: parse_selection(query)?, figure: Figure::parse(query)? })
    }

    /// Returns a selection of the same steps. What only the studio can filter by becomes spans.
    pub fn to_selection(&self, corpus: &Corpus) -> Result<Selection> {
        if self.figure == Figure::default() {
            return Ok(self.selection.clone());
        }
        let manifest = corpus.reader.manifest()?;
        let corrections = corpus.reader.corrections()?;
        let total = AtomicUsize::new(0);
        let find_spans = |entries: &[Entry]| {
            let mut matcher = self.matcher(corpus, &manifest, &corrections)?;
            let mut found = Vec::new();
            for entry in entries {
                for MatchingEpisode { row, spans } in matcher.episodes(entry)? {
                    ensure!(
                        total.fetch_add(spans.len(), Ordering::Relaxed) < MAX_FIGURE_SPANS,
                        "this filter of the overview matches over {MAX_FIGURE_SPANS} separate \
                         spans; remove it, or add a filter such as a game or a tester"
                    );
                    found.extend(spans.into_iter().map(|[first, end]| StepSpan {
                        episode_id: row.episode_id.clone(),
                        start: first as u32,
                        steps: (end - first) as u32,
                    }));
                }
            }
            anyhow::Ok(found)
        };
        let share = manifest.recordings.len().div_ceil(rayon::current_num_threads()).max(1);
        let parts = manifest.recordings.par_chunks(share).map(find_spans);
        let spans = parts.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
        Ok(Selection { spans: Some(spans), ..self.selection.clone() })
    }

    pub fn matcher<'a>(
        &'a self,
        corpus: &'a Corpus,
        manifest: &Manifest,
        corrections: &'a Corrections,
    ) -> Result<Matcher<'a>> {
        let selector = Selector::new(&self.selection, slice::from_ref(manifest))?;
        Ok(Matcher { filter: self, corpus, corrections, selector, steps_read: 0 })
    }

    /// Whether some step of a recording may pass, judged by the totals in the manifest.
    fn may_match(&self, corpus: &Corpus, entry: &Entry) -> bool {
        let Selection { modes, skip_modes, flags, .. } = &self.selection;
        let stats = &entry.stats;
        let may_match_in = |mode: Mode| {
            // An exclusion counts as soon as it is saved, and the totals do not have it then.
            let may_have = |name: &String| {
                name == flag::EXCLUDED || stats.modes[mode].flags.contains_key(name)
            };
            (modes.is_empty() || modes.contains(&mode))
                && !skip_modes.contains(&mode)
                && stats.modes[mode].steps > 0
                && (flags.is_empty() || flags.iter().any(may_have))
                && self.figure.may_match_in(mode, corpus, entry)
        };
        let has_unlabelled = stats.steps > stats.modes.gameplay.steps + stats.modes.gui.steps;
        modes.is_empty() && has_unlabelled || Mode::ALL.into_iter().any(may_match_in)
    }
}

/// Applies a filter to one recording at a time, so that a page need not wait for the whole corpus.
pub struct Matcher<'a> {
    filter: &'a Filter,
    corpus: &'a Corpus,
    corrections: &'a Corrections,
    selector: Selector<'a>,
    /// The number of steps in the tables that have been read so far.
    pub steps_read: u64,
}

impl Matcher<'_> {
    pub fn episodes(&mut self, entry: &Entry) -> Result<Vec<MatchingEpisode>> {
        let Self { filter: filter @ Filter { figure, .. }, corpus, corrections, .. } = *self;
        if !figure.matches_recording(entry, corrections) || !filter.may_match(corpus, entry) {
            return Ok(Vec::new());
        }
        let was_read = AtomicBool::new(false);
        let find = |file: &LiveFile| {
            was_read.fetch_or(*file == entry.steps, Ordering::Relaxed);
            corpus.reader.verified_path(file)
        };
        let mut alone = Manifest { recordings: vec![entry.clone()], ..Manifest::default() };
        self.selector.narrow(&mut alone, corrections, find)?;
        let mut chosen = alone.recordings.pop();
        let mut episodes = Vec::new();
        if let Some(chosen) = &mut chosen {
            figure.narrow(chosen, find)?;
            let rows = corpus.reader.episodes(chosen)?;
            let spans = spans_by_episode(chosen, &rows);
            episodes.extend(rows.into_iter().zip(spans).filter_map(|(row, spans)| {
                let matches = !spans.is_empty() && figure.matches_episode(&row);
                matches.then_some(MatchingEpisode { row, spans })
            }));
        }
        self.steps_read += if was_read.into_inner() { entry.stats.steps } else { 0 };
        Ok(episodes)
    }
}

fn parse_selection(query: &Query) -> Result<Selection> {
    let mut lists = Map::new();
    let mut add = |is_skipped: bool, field: &str, value: &str| {
        let name = if is_skipped { format!("skip_{field}") } else { field.into() };
        if let Value::Array(list) = lists.entry(name).or_insert(json!([])) {
            list.push(value.into());
        }
    };
    for (name, value) in query {
        let word = name.strip_prefix("skip-").unwrap_or(name);
        let is_skipped = word != name;
        let field = format!("{}s", word.trim_end_matches('s'));
        match (&*field, &**value) {
            ("modes", NONE) => {
                Mode::ALL.iter().for_each(|mode| add(!is_skipped, &field, mode.name()));
            }
            ("flags", NONE) => {
                flag::BY_SEVERITY.iter().for_each(|flag| add(!is_skipped, &field, flag));
            }
            ("splits" | "modes" | "flags", _) => {
                value.split(',').for_each(|part| add(is_skipped, &field, part));
            }
            ("games" | "builds" | "testers" | "dates" | "screens" | "tasks", _) => {
                add(is_skipped, &field, value);
            }
            _ => {}
        }
    }
    serde_json::from_value(lists.into()).context("a filter is not valid")
}

/// The values that the filter bar offers for each of its words.
#[derive(Serialize)]
pub struct FilterValues {
    game: Vec<String>,
    build: Vec<String>,
    tester: Vec<String>,
    date: Vec<String>,
    split: Vec<&'static str>,
    mode: Vec<&'static str>,
    screen: Vec<String>,
    task: Vec<String>,
    flags: Vec<&'static str>,
}

pub fn values(corpus: &Corpus) -> Result<FilterValues> {
    fn distinct<T: Ord + ToString>(values: impl Iterator<Item = T>) -> Vec<String> {
        let sorted = BTreeSet::from_iter(values).into_iter();
        sorted.take(MAX_OFFERED_VALUES).map(|value| value.to_string()).collect()
    }
    let manifest = corpus.reader.manifest()?;
    let corrections = corpus.reader.corrections()?;
    let entries = || manifest.recordings.iter();
    let screens = || entries().flat_map(|entry| &entry.screens);
    let named_screens = distinct(screens().filter_map(|screen| screen.name.as_ref()));
    let other_screens = screens().filter(|screen| screen.name.is_none()).map(|screen| &screen.id);
    let tasks = entries().flat_map(|entry| {
        let changed = entry.task_changes.iter().map(|change| &change.task);
        let corrected = corrections.for_recording(&entry.id).iter().flat_map(|line| &line.task);
        changed.chain(corrected).chain([&entry.task])
    });
    Ok(FilterValues {
        game: distinct(entries().map(|entry| &entry.game)),
        build: distinct(entries().filter_map(Entry::build)),
        tester: distinct(entries().map(|entry| &entry.tester)),
        date: distinct(entries().filter_map(Entry::date)),
        split: Split::ALL.map(Split::name).into(),
        mode: Mode::ALL.map(Mode::name).into(),
        screen: [named_screens, distinct(other_screens)].concat(),
        task: distinct(tasks.filter(|task| !task.is_empty())),
        flags: flag::BY_SEVERITY.into(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(query: &str) -> Result<Selection> {
        let pairs = query.split('&').filter_map(|pair| pair.split_once('='));
        parse_selection(&pairs.map(|(name, value)| (name.into(), value.into())).collect())
    }

    #[test]
    fn the_words_are_those_of_the_command_line() {
        let query = "in=corpus&game=a,b&game=c&skip-flags=idle,black&flag=frozen&skip-date=2026-03";
        let expected = json!({
            "games": ["a,b", "c"],
            "flags": ["frozen"],
            "skip_dates": ["2026-03"],
            "skip_flags": ["idle", "black"],
        });
        assert_eq!(json!(parse(query).unwrap()), expected);
        assert_eq!(parse("mode=none").unwrap().skip_modes, Mode::ALL);
        assert!(format!("{:#}", parse("date=today").unwrap_err()).contains("is not a date"));
    }
}
