//! Finds words in the tasks, the notes and the screens' names.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use playtrace_schemas::corpus::{Entry, read_batches};
use serde::Deserialize;

use super::{
    query::Hit,
    scope::{Candidate, Scope},
    spans,
};
use crate::episodes;

/// Text that has the words scores more than this, and a picture scores less.
pub const MIN_SCORE: f32 = 0.5;
/// These words count only in a query that has no others.
const STOP_WORDS: [&str; 14] =
    ["a", "an", "and", "at", "for", "in", "is", "it", "of", "on", "or", "the", "to", "with"];
/// A word of this many letters matches its longer forms, as `jump` matches `jumping`.
const MIN_STEM_LETTERS: usize = 3;
const MAX_ENDING_LETTERS: usize = 4;
/// Such a form may be another word, as `maple` is, so it scores this much less than the word itself.
const INEXACT_COST: f32 = 0.04;
/// Of two overlapping hits with the same score, the earlier kind is the narrower, and stays whole.
const KINDS: [&str; 3] = ["note", "screen", "task"];

pub struct Words {
    words: BTreeSet<String>,
    keeps_stop_words: bool,
}

/// The columns that an older table lacks keep their defaults.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Row<'a> {
    step: u32,
    t_ns: i64,
    screen_name: Option<&'a str>,
    span_task: Option<&'a str>,
    note: Option<&'a str>,
}

impl Words {
    pub fn parse(text: &str) -> Result<Self> {
        let keeps_stop_words = split(text, false).is_empty();
        let words = split(text, keeps_stop_words);
        ensure!(!words.is_empty(), "{text:?} has no word to search for; give letters or digits");
        Ok(Self { words, keeps_stop_words })
    }

    /// A text matches if it has more than half of the words, or if it has no other words. The score
    /// rises with the share of the words that it has, and falls a little with its other words.
    fn score(&self, text: &str) -> Option<f32> {
        let own = split(text, self.keeps_stop_words);
        let share_in = |words: &BTreeSet<String>, others: &BTreeSet<String>| {
            let found = words.iter().filter(|word| others.iter().any(|own| is_same(word, own)));
            found.count() as f32 / words.len().max(1) as f32
        };
        let recall = share_in(&self.words, &own);
        let precision = share_in(&own, &self.words);
        let exact = self.words.intersection(&own).count() as f32 / self.words.len() as f32;
        let score = MIN_SCORE + 0.4 * recall + 0.1 * precision - INEXACT_COST * (recall - exact);
        (recall > 0.5 || precision == 1.0).then_some(score)
    }

    pub fn search(&self, scope: &Scope) -> Result<Vec<Hit>> {
        let candidate =
            |entry| Some(Candidate { entry, bound: self.bound(scope, entry)?, details: () });
        let candidates = scope.manifest.recordings.iter().filter_map(candidate).collect();
        scope.best_hits(candidates, |entry, ()| self.hits(scope, entry))
    }

    /// Returns the best score that a recording can have, without reading its tables.
    fn bound(&self, scope: &Scope, entry: &Entry) -> Option<f32> {
        // Then only the tables know which tasks and notes their steps have.
        if scope.manifest.subset_name.is_some() || !scope.corrections.are_applied_to(entry) {
            return Some(1.0);
        }
        let tasks = entry.task_changes.iter().map(|change| &change.task).chain([&entry.task]);
        let saved = scope.corrections.for_recording(&entry.id).iter();
        let saved = saved.flat_map(|line| line.task.iter().chain(&line.note));
        let screens = entry.steps_by_screen.keys().filter_map(|id| scope.screen_names.get(id));
        tasks.chain(saved).chain(screens).filter_map(|text| self.score(text)).reduce(f32::max)
    }

    /// Returns a hit for each run of selected steps that have one matching text.
    fn hits(&self, scope: &Scope, entry: &Entry) -> Result<Vec<Hit>> {
        let mut episodes = episodes::read_with_rows(scope.location, entry)?.into_iter();
        let mut episode = None;
        // Most steps have the texts of the step before, which are kept with their scores and labels.
        let mut known: [(String, Option<(f32, String)>); KINDS.len()] = Default::default();
        let mut runs: [Vec<Hit>; KINDS.len()] = Default::default();
        let mut add = |row: Row, number: u32| {
            episode = if row.step == 0 { episodes.next() } else { episode.take() };
            let Some((episode, _)) = episode.as_ref().filter(|_| entry.is_selected(number)) else {
                return;
            };
            let note = scope.corrections.note_at(entry, row.t_ns).or(row.note);
            let task = scope.corrections.task_at(entry, row.t_ns).or(row.span_task);
            let texts = [note, row.screen_name, task.or(Some(&episode.task))];
            for (((text, kind), runs), known) in
                texts.into_iter().zip(KINDS).zip(&mut runs).zip(&mut known)
            {
                let Some(text) = text.filter(|text| !text.is_empty()) else { continue };
                if known.0 != text {
                    *known =
                        (text.into(), self.score(text).map(|own| (own, format!("{kind}: {text}"))));
                }
                let Some((score, matched)) = &known.1 else { continue };
                let goes_on = |last: &&mut Hit| {
                    (&last.episode_id, last.start + last.steps, last.matched.as_ref())
                        == (&episode.episode_id, row.step, Some(matched))
                };
                match runs.last_mut().filter(goes_on) {
                    Some(last) => last.steps += 1,
                    None => runs.push(Hit {
                        episode_id: episode.episode_id.clone(),
                        step: row.step,
                        start: row.step,
                        steps: 1,
                        score: *score,
                        recording_id: entry.id.clone(),
                        game: entry.game.clone(),
                        matched: Some(matched.clone()),
                    }),
                }
            }
        };
        let mut numbers = 0..;
        let columns = ["step", "t_ns", "screen_name", "span_task", "note"];
        read_batches(&scope.location.verified(&entry.steps)?, Some(&columns), |batch| {
            let rows: Vec<Row> = serde_arrow::from_record_batch(batch)?;
            rows.into_iter().zip(&mut numbers).for_each(|(row, number)| add(row, number));
            Ok(())
        })?;
        // Every step of a run matches alike, and the middle one shows it best.
        let centred = |hit: Hit| Hit { step: hit.start + hit.steps / 2, ..hit };
        Ok(spans::without_overlaps(runs.into_iter().flatten().map(centred).collect()))
    }
}

/// Returns a text's words in lower case. Chinese and Japanese have no spaces, so each of their
/// characters counts as a word.
fn split(text: &str, keeps_stop_words: bool) -> BTreeSet<String> {
    let mut spaced = String::new();
    for c in text.to_lowercase().chars() {
        match c {
            '\u{3040}'..='\u{9fff}' => spaced.extend([' ', c, ' ']),
            _ => spaced.push(if c.is_alphanumeric() { c } else { ' ' }),
        }
    }
    let words = spaced.split_whitespace();
    words.filter(|word| keeps_stop_words || !STOP_WORDS.contains(word)).map(String::from).collect()
}

fn is_same(a: &str, b: &str) -> bool {
    let (stem, word) = if a.len() <= b.len() { (a, b) } else { (b, a) };
    let is_ending = |ending: &str| {
        let letters = stem.chars().count();
        letters >= MIN_STEM_LETTERS
            && ending.chars().count() <= MAX_ENDING_LETTERS.min(letters)
            && word.chars().all(char::is_alphabetic)
    };
    word.strip_prefix(stem).is_some_and(|ending| ending.is_empty() || is_ending(ending))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_matches_by_its_words_whatever_their_case_order_and_endings() {
        let score = |query, text| Words::parse(query).unwrap().score(text);
        assert_eq!(score("The Élan jump", "jump, élan!"), Some(1.0));
        assert!(score("jump", "jumping").is_some_and(|score| score < 1.0));
        assert!(score("floor", "fell through the floor") < score("floor", "floor"));
        assert!(score("open the inventory screen", "inventory").is_some());
        assert!(score("地図", "世界地図を開く").is_some());
        assert_eq!(score("red door", "red key"), None);
        assert_eq!(score("level 100", "level 1000"), None);
        assert_eq!(score("the door", "the"), None);
        assert!(Words::parse(" ?! ").is_err());
    }
}
