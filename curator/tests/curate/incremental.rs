//! A corpus that was changed a little at a time is the one that a single curation would make.

use std::fs;

use playtrace_curator::{Edit, Options, forget_recording};
use playtrace_schemas::{Mode, Size, corpus::flag};
use playtrace_testbed::{Corpus, FakeGame, Phase::*};

use crate::{Bench, corrections::edit, quiet};

fn curate(bench: &Bench, input: &str) -> Corpus {
    bench.curate_with(&Options { size: Some(Size::new(64, 64)), ..bench.options(input) })
}

fn duplicated(corpus: &Corpus) -> Vec<String> {
    let steps = corpus.steps.iter().filter(|step| step.has_flag(flag::DUPLICATE));
    let mut episodes: Vec<_> = steps.map(|step| step.episode_id.clone()).collect();
    episodes.dedup();
    episodes
}

#[test]
fn duplicates_follow_each_recording_that_comes_or_goes() {
    let plays = [("short", 1, 100), ("other", 2, 100), ("long", 1, 140)];
    let plays = plays.map(|(id, seed, steps)| FakeGame::new(id, seed, &[(Turn, steps)]));
    let bench = Bench::playing(&plays.each_ref());
    curate(&bench, "in/short");
    assert!(duplicated(&curate(&bench, "in/other")).is_empty());
    let grown = curate(&bench, "in/long");
    assert_eq!(duplicated(&grown), ["short-0000"]);

    fs::rename(bench.out(), bench.path("grown")).unwrap();
    assert!(curate(&bench, "in").steps == grown.steps);
    forget_recording(&[bench.out()], "long", &quiet()).unwrap();
    assert!(duplicated(&bench.corpus()).is_empty());
}

#[test]
fn a_correction_relabels_only_the_recordings_that_show_its_screen() {
    let with_menu = [(Turn, 50), (Menu, 30), (Turn, 30), (Menu, 20), (Turn, 20)];
    let plays = [
        FakeGame::new("a", 1, &with_menu),
        FakeGame::new("b", 2, &with_menu),
        FakeGame::new("c", 3, &[(Turn, 80)]),
    ];
    let bench = Bench::playing(&plays.each_ref());
    curate(&bench, "in");
    let as_play = Edit { mode: Some(Mode::Gameplay), ..Edit::default() };
    assert_eq!(edit(&bench, 50..=79, as_play).relabelled, 2);
    let exclusion = Edit { exclude: Some(true), ..Edit::default() };
    assert_eq!(edit(&bench, 0..=4, exclusion).relabelled, 1);

    let corrected = bench.corpus();
    for entry in &corrected.manifest.recordings {
        fs::remove_file(bench.out().join(&entry.steps.path)).unwrap();
    }
    assert!(bench.curate_with(&bench.no_inputs()).steps == corrected.steps);
}
