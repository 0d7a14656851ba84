//! What a run was trained on, in terms that hold for any later corpus and under any filter.

use std::{collections::BTreeSet, ops::Range};

use playtrace_schemas::corpus::Split;
use serde::{Deserialize, Serialize};

use crate::{Dataset, Partition, Span};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TrainingRecord {
    recordings: BTreeSet<String>,
    /// The parts of those recordings that were held out.
    except: Vec<(String, Range<i64>)>,
    /// The record of the run that this one was fine-tuned from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<Box<TrainingRecord>>,
}

impl TrainingRecord {
    /// Allows all of `dataset` that `partition` trains on, and any step of the same recordings that
    /// `dataset` leaves out.
    pub fn new(dataset: &Dataset, partition: &Partition) -> Self {
        let id = |span: &Span| dataset.episodes[span.episode].recording_id.clone();
        let recordings: BTreeSet<String> = partition.train.iter().map(id).collect();
        let times = |span: &Span| {
            let at =
                |step| dataset.episodes[span.episode].start_ns + dataset.rate.start_ns(step as i64);
            (id(span), at(span.steps.start)..at(span.steps.end))
        };
        let except = partition.held_out.iter().map(times).filter(|(id, _)| recordings.contains(id));
        Self { except: except.collect(), recordings, parent: None }
    }

    /// Also allows the recordings of `wider` that `partition` of `dataset` put on neither side, if
    /// they are no held-out tester's, and are of a split that it trains on or of one of `other_splits`.
    pub fn widen_to(
        &mut self,
        wider: &Dataset,
        dataset: &Dataset,
        partition: &Partition,
        other_splits: &[Split],
    ) {
        let held_out = partition.held_out.iter().map(|span| &dataset.episodes[span.episode]);
        let held_ids: BTreeSet<&String> =
            held_out.clone().map(|episode| &episode.recording_id).collect();
        let mut held_testers: BTreeSet<&String> = held_out.map(|episode| &episode.tester).collect();
        held_testers.retain(|tester| dataset.splits_by_tester && !tester.is_empty());
        let allowed = wider.episodes.iter().filter(|episode| {
            (partition.trains_on_split_of(episode) || other_splits.contains(&episode.split))
                && !held_ids.contains(&episode.recording_id)
                && !held_testers.contains(&episode.tester)
        });
        self.recordings.extend(allowed.map(|episode| episode.recording_id.clone()));
    }

    /// Forgets the recordings that `dataset` does not have.
    pub fn narrow_to(&mut self, dataset: &Dataset) {
        let present: BTreeSet<&String> =
            dataset.episodes.iter().map(|episode| &episode.recording_id).collect();
        self.recordings.retain(|id| present.contains(id));
        self.except.retain(|(id, _)| present.contains(id));
    }

    /// The spans of at least `length` steps of `dataset` that the run itself may train on.
    pub fn trainable_in(&self, dataset: &Dataset, length: usize) -> Vec<Span> {
        let mut spans = Vec::new();
        for whole in dataset.spans() {
            let mut start = 0;
            let end = whole.steps.end;
            for unseen in
                self.own_unseen(dataset, &whole).into_iter().chain(std::iter::once(end..end))
            {
                spans.push(Span { episode: whole.episode, steps: start..unseen.start });
                start = unseen.end;
            }
        }
        spans.retain(|span| span.steps.len() >= length);
        spans
    }

    /// All logged play of `dataset` that neither the run nor any run that it began from has seen.
    pub fn unseen_in(&self, dataset: &Dataset) -> Vec<Span> {
        self.unseen_within(dataset, dataset.logged_spans())
    }

    /// Like [`Self::unseen_in`], but leaves the test split alone unless the run trained on some of it.
    pub fn held_out_in(&self, dataset: &Dataset) -> Vec<Span> {
        let trains_on_test = dataset.episodes.iter().any(|episode| {
            episode.split == Split::Test && self.recordings.contains(&episode.recording_id)
        });
        let mut spans = self.unseen_in(dataset);
        spans.retain(|span| trains_on_test || dataset.episodes[span.episode].split != Split::Test);
        spans
    }

    /// Like [`Self::unseen_in`], but only within `spans`.
    pub fn unseen_within(&self, dataset: &Dataset, spans: Vec<Span>) -> Vec<Span> {
        let unseen = |span: &Span| {
            let episode = span.episode;
            self.own_unseen(dataset, span).into_iter().map(move |steps| Span { episode, steps })
        };
        let own: Vec<Span> = spans.iter().flat_map(unseen).collect();
        match &self.parent {
            Some(parent) => parent.unseen_within(dataset, own),
            None => own,
        }
    }

    fn own_unseen(&self, dataset: &Dataset, span: &Span) -> Vec<Range<usize>> {
        let episode = &dataset.episodes[span.episode];
        if !self.recordings.contains(&episode.recording_id) {
            return vec![span.steps.clone()];
        }
        let steps_before = |t_ns: i64| {
            let step = dataset.rate.tick_after((t_ns - episode.start_ns - 1).max(-1));
            (step as usize).clamp(span.steps.start, span.steps.end)
        };
        let held_out = self.except.iter().filter(|(id, _)| *id == episode.recording_id);
        let steps = held_out.map(|(_, times)| steps_before(times.start)..steps_before(times.end));
        steps.filter(|steps| !steps.is_empty()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WINDOW: usize = 33;

    fn recordings(count: usize) -> Dataset {
        let play = [".".repeat(400), "G".repeat(100), ".".repeat(400)].concat();
        Dataset::sketched(&vec![(Split::Train, &*play); count])
    }

    #[test]
    fn a_grown_corpus_is_unseen_except_for_what_trained() {
        let first = recordings(1);
        let grown = recordings(2);
        let partition = Partition::new(&first, WINDOW).unwrap();
        let record = TrainingRecord::new(&first, &partition);
        let expected =
            [partition.held_out.clone(), vec![Span { episode: 1, steps: 0..900 }]].concat();
        assert_eq!(record.unseen_in(&grown), expected);
        assert_eq!(record.trainable_in(&grown, WINDOW), partition.train);
    }

    #[test]
    fn only_logged_play_is_offered_for_scoring() {
        let dataset = Dataset::sketched(&[(Split::Val, "..ii...??"), (Split::Val, "iii")]);
        let record = TrainingRecord { recordings: [].into(), except: Vec::new(), parent: None };
        let logged = [0..2, 4..7].map(|steps| Span { episode: 0, steps });
        assert_eq!(record.held_out_in(&dataset), logged);
    }

    #[test]
    fn what_a_parent_trained_on_is_not_unseen() {
        let dataset = recordings(3);
        let record = |id: &str, parent| TrainingRecord {
            recordings: [id.into()].into(),
            except: Vec::new(),
            parent,
        };
        let child = record("0", Some(record("2", None).into()));
        assert_eq!(child.unseen_in(&dataset), [Span { episode: 1, steps: 0..900 }]);
    }
}
