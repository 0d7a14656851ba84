//! Applies a selection to the manifests of one or more corpora.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    ops::{Deref, Range},
    path::Path,
};

use anyhow::{Context, Result, bail, ensure};
use rayon::prelude::*;

use super::{
    DateRange, Selection, SelectionError,
    spans::{self, Target},
    step_filter::{StepFilter, passes},
};
use crate::corpus::{
    CorpusNames, Corrections, Entry, Episode, LiveFile, Manifest, Stats, flag, read_table,
};

const MAX_LISTED_NAMES: usize = 20;

/// The steps that spans name, by the id of their recording and then the number of their episode.
type SpansByRecording = HashMap<String, Vec<(u64, Range<u32>)>>;

/// Call [`Self::narrow`] for each corpus, and then [`Self::finish`].
pub struct Selector<'a> {
    selection: &'a Selection,
    steps: StepFilter<'a>,
    spans: Option<SpansByRecording>,
    has_chosen: bool,
}

impl<'a> Selector<'a> {
    /// Checks the selection's names against all of the corpora, and reads its file of spans.
    pub fn new(selection: &'a Selection, manifests: &[Manifest]) -> Result<Self> {
        let entries: Vec<&Entry> = manifests.iter().flat_map(|own| &own.recordings).collect();
        let of_corpora: Vec<_> = manifests.iter().map(|own| &own.corpus_names).collect();
        check_names(selection, &entries, &of_corpora)?;
        let steps = StepFilter::new(selection, &entries)?;
        let spans = resolve_spans(selection, &entries, &of_corpora)?;
        Ok(Self { selection, steps, spans, has_chosen: false })
    }

    /// Leaves only the chosen steps selected in `manifest`. `find` fetches a file of its corpus.
    pub fn narrow<P: Deref<Target = Path>>(
        &mut self,
        manifest: &mut Manifest,
        corrections: &Corrections,
        find: impl Fn(&LiveFile) -> Result<P> + Sync,
    ) -> Result<()> {
        if self.selection.is_everything() {
            return Ok(());
        }
        manifest.recordings.retain(|entry| self.admits(entry));
        if self.spans.is_some() || !self.steps.admits_all() {
            let narrow = |entry: &mut Entry| self.narrow_entry(entry, corrections, &find);
            manifest.recordings.par_iter_mut().try_for_each(narrow)?;
            manifest.recordings.retain(|entry| entry.selected_steps() > 0);
        }
        manifest.stats = Stats::sum(manifest.recordings.iter().map(|entry| &entry.stats));
        self.has_chosen |= !manifest.recordings.is_empty();
        Ok(())
    }

    /// Fails if no step was chosen, or if a task or a screen that was named is in none of the steps.
    pub fn finish(self) -> Result<(), SelectionError> {
        self.steps.ensure_all_seen()?;
        let is_met = self.has_chosen || self.selection.is_everything();
        is_met.then_some(()).ok_or(SelectionError::NothingLeft)
    }

    fn admits(&self, entry: &Entry) -> bool {
        let own = self.selection;
        let is_game = |game: &String| game.to_lowercase() == entry.game.to_lowercase();
        let is_on = |range: &DateRange| entry.date().is_some_and(|date| range.contains(&date));
        passes(&own.games, &own.skip_games, is_game)
            && passes(&own.builds, &own.skip_builds, |build| build == build_name(entry))
            && passes(&own.testers, &own.skip_testers, |tester| *tester == entry.tester)
            && passes(&own.dates, &own.skip_dates, is_on)
            && passes(&own.splits, &own.skip_splits, |split| *split == entry.split)
            && self.spans.as_ref().is_none_or(|spans| spans.contains_key(&entry.id))
    }

    fn narrow_entry<P: Deref<Target = Path>>(
        &self,
        entry: &mut Entry,
        corrections: &Corrections,
        find: &impl Fn(&LiveFile) -> Result<P>,
    ) -> Result<()> {
        let mut episodes = Vec::new();
        read_table(&find(&entry.episodes)?, |episode: Episode| {
            episodes.push(episode);
            Ok(())
        })?;
        let mut is_chosen = match self.steps.admits_all() {
            true => vec![true; entry.stats.steps as usize],
            false => self.steps.test(&find(&entry.steps)?, entry, &episodes, corrections)?,
        };
        if let Some(spans) = &self.spans {
            let is_in_span = rows_in_spans(&spans[&entry.id], &episodes)?;
            is_chosen.iter_mut().zip(is_in_span).for_each(|(row, is_in)| *row &= is_in);
        }
        entry.keep_selected(|row| is_chosen.get(row as usize) == Some(&true));
        Ok(())
    }
}

impl Entry {
    /// Leaves only those of the selected rows selected for which `keep` returns true.
    pub fn keep_selected(&mut self, keep: impl Fn(u32) -> bool) {
        let mut kept = Vec::<Range<u32>>::new();
        for row in self.selected_rows().flatten().filter(|&row| keep(row)) {
            match kept.last_mut().filter(|last| last.end == row) {
                Some(last) => last.end += 1,
                None => kept.push(row..row + 1),
            }
        }
        let is_whole = kept.first() == Some(&(0..self.stats.steps as u32));
        self.selected = (!is_whole).then_some(kept);
    }
}

/// An unknown build is named by the empty text, as an unknown tester is.
fn build_name(entry: &Entry) -> &str {
    entry.build().unwrap_or_default()
}

fn check_names(own: &Selection, entries: &[&Entry], of_corpora: &[&CorpusNames]) -> Result<()> {
    let values = |field: fn(&Entry) -> &str, more: fn(&CorpusNames) -> &BTreeSet<String>| {
        let more = of_corpora.iter().flat_map(|names| more(names)).map(String::as_str);
        entries.iter().map(|entry| field(entry)).chain(more).collect()
    };
    let games: BTreeSet<&str> = values(|entry| &entry.game, |names| &names.games);
    let is_game =
        |name: &&String| games.iter().any(|own| own.to_lowercase() == name.to_lowercase());
    if let Some(name) = own.games.iter().chain(&own.skip_games).find(|name| !is_game(name)) {
        bail!(unknown_name("game", name, &games));
    }
    ensure!(
        own.dates.is_empty() && own.skip_dates.is_empty()
            || entries.iter().any(|entry| entry.date().is_some()),
        "no recording has a date; if an older playtrace made the corpus, curate its sources again"
    );
    let lists: [(_, [&[String]; 2], BTreeSet<&str>); 4] = [
        ("build", [&own.builds, &own.skip_builds], values(build_name, |names| &names.builds)),
        (
            "tester",
            [&own.testers, &own.skip_testers],
            values(|entry| &entry.tester, |names| &names.testers),
        ),
        ("flag", [&own.flags, &own.skip_flags], flag::BY_SEVERITY.into()),
        ("flag to keep", [&own.keep_flags, &[]], flag::left_out_by_default().collect()),
    ];
    for (kind, names, known) in lists {
        if let Some(name) = names.into_iter().flatten().find(|name| !known.contains(&***name)) {
            bail!(unknown_name(kind, name, &known));
        }
    }
    Ok(())
}

fn unknown_name(kind: &'static str, name: &str, known: &BTreeSet<&str>) -> SelectionError {
    let listed: Vec<_> =
        known.iter().take(MAX_LISTED_NAMES).map(|own| format!("{own:?}")).collect();
    let remedy = match known.len().saturating_sub(MAX_LISTED_NAMES) {
        0 => format!("choose from: {}", listed.join(", ")),
        more => format!("choose from: {}, and {more} more", listed.join(", ")),
    };
    SelectionError::UnknownName { kind, name: name.into(), remedy }
}

fn resolve_spans(
    selection: &Selection,
    entries: &[&Entry],
    of_corpora: &[&CorpusNames],
) -> Result<Option<SpansByRecording>> {
    let mut targets = match (&selection.from, &selection.spans) {
        (None, None) => return Ok(None),
        (Some(file), _) => spans::read(file)?,
        (None, Some(_)) => Vec::new(),
    };
    targets.extend(selection.spans.iter().flatten().map(Target::from));
    let recordings: BTreeMap<String, &Entry> =
        entries.iter().map(|&entry| (entry.id.clone(), entry)).collect();
    let mut episodes = BTreeMap::new();
    for &entry in entries {
        episodes.extend((0..entry.stats.episodes).map(|at| (entry.episode_id(at), (entry, at))));
    }
    // A query over a whole corpus also names play that its subset lacks.
    targets.retain(|(Target::Recording(id) | Target::Steps(id, _))| {
        let next = episodes.range(id.clone()..).next();
        next.is_some_and(|(known, _)| known.starts_with(id))
            || !of_corpora.iter().any(|names| names.has_id(id))
    });
    let mut spans = SpansByRecording::new();
    let mut add = |target: Target| {
        let (entry, numbers, steps) = match target {
            Target::Recording(id) => {
                let entry = *by_prefix(&recordings, "recording", &id)?;
                (entry, 0..entry.stats.episodes, 0..u32::MAX)
            }
            Target::Steps(id, steps) => {
                let &(entry, number) = by_prefix(&episodes, "episode", &id)?;
                (entry, number..number + 1, steps)
            }
        };
        spans.entry(entry.id.clone()).or_default().extend(numbers.map(|at| (at, steps.clone())));
        anyhow::Ok(())
    };
    targets.into_iter().try_for_each(&mut add).with_context(|| match &selection.from {
        Some(file) => format!("{} does not fit the corpus", file.display()),
        None => "the spans do not fit the corpus".into(),
    })?;
    Ok(Some(spans))
}

fn by_prefix<'a, T>(by_id: &'a BTreeMap<String, T>, kind: &str, given: &str) -> Result<&'a T> {
    let mut matches = by_id.range(given.to_owned()..).take_while(|(id, _)| id.starts_with(given));
    match (matches.next(), matches.next()) {
        (Some((id, _)), Some(_)) if id != given => {
            bail!("several {kind}s' ids begin with {given}; give more of the one you mean")
        }
        (Some((_, found)), _) => Ok(found),
        (None, _) => bail!("there is no {kind} {given}; run the query again on this corpus"),
    }
}

fn rows_in_spans(spans: &[(u64, Range<u32>)], episodes: &[Episode]) -> Result<Vec<bool>> {
    let mut by_episode: Vec<_> =
        episodes.iter().map(|own| vec![false; own.steps as usize]).collect();
    for (number, steps) in spans {
        let Some(episode) = episodes.get(*number as usize) else { continue };
        ensure!(
            steps.start < episode.steps,
            "a span starts at step {} of {}, which has only {} steps; run the query again on this \
             corpus",
            steps.start,
            episode.episode_id,
            episode.steps
        );
        let end = steps.end.min(episode.steps);
        by_episode[*number as usize][steps.start as usize..end as usize].fill(true);
    }
    Ok(by_episode.concat())
}
