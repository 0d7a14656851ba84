//! A subset reads the same for good, and only erasing and forgetting reach into it.

use std::{fs, path::PathBuf};

use playtrace_curator::{
    Edit, Options, Preview, cut, delete_subset, forget, forget_recording, freeze_subset, rebuild,
    verify,
};
use playtrace_schemas::{
    Mode, Rate, Size,
    corpus::{Entry, Manifest, Selection, SplitBy, Step, flag},
};
use playtrace_testbed::{Corpus, FakeGame, Phase::*};

use crate::{Bench, corrections::edit, quiet};

const MASK: &str = "name = 'shades'\nmasks = [{ left = 0.5, top = 0.5, right = 1, bottom = 1 }]";

/// Recordings `a` by ann and `b` by bob each have a menu from step 40 to 59, of 100. In `a`, F9 is
/// tapped at step 25. The subset `play` has the rest of both.
fn with_subset() -> Bench {
    let plays = [("a", 1, "ann"), ("b", 2, "bob")].map(|(id, seed, tester)| {
        let mut play = FakeGame::new(id, seed, &[(Turn, 40), (Menu, 20), (Turn, 40)]);
        play.manifest.tester = Some(tester.into());
        play.shows_cursor = true;
        if id == "a" { play.typing(25, "F9") } else { play }
    });
    let bench = Bench::playing(&plays.each_ref());
    bench.curate_with(&Options { size: Some(Size::new(64, 64)), ..bench.options("in") });
    freeze(&bench, "play", Selection { modes: vec![Mode::Gameplay], ..Selection::default() });
    bench
}

fn freeze(bench: &Bench, name: &str, selection: Selection) {
    let report = freeze_subset(&bench.out(), name, selection, &quiet()).unwrap();
    assert!(report.failed.is_empty(), "{:?}", report.failed);
}

fn subset_path(bench: &Bench, name: &str) -> PathBuf {
    bench.path(&format!("corpus@{name}"))
}

fn select(bench: &Bench, name: &str, selection: &Selection) -> Manifest {
    let corpus = playtrace_storage::Corpus::open(&subset_path(bench, name)).unwrap();
    corpus.select(selection).unwrap().manifest
}

/// Returns the selected steps of a subset, each with its picture.
pub fn read(bench: &Bench, name: &str) -> Vec<(Step, Vec<u8>)> {
    let manifest = select(bench, name, &Selection::default());
    let whole = Corpus::with_manifest(&bench.out(), manifest).unwrap();
    let is_selected = whole
        .manifest
        .recordings
        .iter()
        .flat_map(|entry| (0..entry.stats.steps as u32).map(|row| entry.is_selected(row)));
    let rows = whole.steps.iter().cloned().zip(whole.pictures().unwrap());
    rows.zip(is_selected).filter_map(|(row, is_selected)| is_selected.then_some(row)).collect()
}

/// Returns the numbers that the subset's steps of recording `a` have in its source.
fn source_steps(bench: &Bench) -> Vec<i64> {
    let steps = read(bench, "play").into_iter().map(|(step, _)| step);
    let of_a = steps.filter(|step| step.episode_id.starts_with("a-"));
    of_a.map(|step| (step.t_ns - 1_000_000_000_000) / 50_000_000).collect()
}

fn file_count(bench: &Bench, folder: &str) -> usize {
    fs::read_dir(bench.out().join(folder)).map_or(0, Iterator::count)
}

#[test]
fn a_subset_reads_the_same_after_corrections_new_play_and_another_rate_until_it_is_deleted() {
    let bench = with_subset();
    let frozen = read(&bench, "play");
    assert_eq!(source_steps(&bench), (0..40).chain(60..100).collect::<Vec<_>>());
    assert_eq!(file_count(&bench, "video"), 2);

    edit(&bench, 0..=19, Edit { mode: Some(Mode::Gui), ..Edit::default() });
    edit(
        &bench,
        70..=79,
        Edit { exclude: Some(true), task: Some("rest".into()), ..Edit::default() },
    );
    FakeGame::new("c", 3, &[(Turn, 30)]).write(&bench.path("in/c")).unwrap();
    bench.curate();
    assert!(read(&bench, "play") == frozen);
    assert_eq!(file_count(&bench, "steps"), 3, "a glob reads only the corpus as it is now");

    let corpus = bench.curate_with(&Options { rate: Some(Rate::hz(10)), ..bench.options("in") });
    assert_eq!(corpus.steps.len(), 115);
    assert!(read(&bench, "play") == frozen);
    assert!(verify(&subset_path(&bench, "play"), &quiet()).unwrap().failed.is_empty());

    delete_subset(&bench.out(), "play", &quiet()).unwrap();
    let counts =
        ["video", "evidence", "retained/steps", "subsets"].map(|own| file_count(&bench, own));
    assert_eq!((counts, &*bench.faults()), ([3, 3, 0, 0], ""));
}

#[test]
fn a_subset_with_gaps_keeps_its_steps_and_its_settings_when_the_corpus_changes_its_own() {
    let play = FakeGame::new("a", 1, &[(Turn, 20), (Stand, 60), (Turn, 20)]);
    let bench = Bench::playing(&[&play.typing(30, "KeyH KeyU KeyN KeyY KeyL KeyR Digit2 Enter")]);
    let before =
        bench.curate_with(&Options { size: Some(Size::new(64, 64)), ..bench.options("in") });
    assert_eq!(before.episodes.len(), 2);
    freeze(&bench, "all", Selection::default());
    let frozen = read(&bench, "all");
    let split_by = Some(SplitBy::Tester);
    bench.curate_with(&Options { rate: Some(Rate::hz(7)), split_by, ..bench.options("in") });
    assert!(read(&bench, "all") == frozen);
    assert_eq!(select(&bench, "all", &Selection::default()).settings, before.manifest.settings);
}

#[test]
fn a_subset_takes_filters_and_spans_that_name_the_rest_of_its_corpus() {
    let bench = with_subset();
    freeze(&bench, "anns", Selection { testers: vec!["ann".into()], ..Selection::default() });
    let from = Some(bench.write("spans.csv", "episode_id,step,steps\nb-0000,0,9\na-0000,5,3"));
    let selection = Selection { from, skip_testers: vec!["bob".into()], ..Selection::default() };
    let entries = select(&bench, "anns", &selection).recordings;
    assert_eq!(entries.iter().map(Entry::selected_steps).collect::<Vec<_>>(), [3]);
}

#[test]
fn a_cut_takes_from_a_subset_the_keys_that_fix_sync_had_moved_out_of_it() {
    let play = FakeGame { lag_ms: [200; 2], ..FakeGame::new("a", 2, &[(Turn, 160)]) };
    let bench = Bench::playing(&[&play.typing(78, "F9")]);
    let options = Options { size: Some(Size::new(64, 64)), ..bench.options("in") };
    bench.curate_with(&Options { fix_sync: Some(true), ..options });
    freeze(&bench, "all", Selection::default());
    let has_key = || read(&bench, "all").iter().any(|(step, _)| !step.keys.is_empty());
    assert!(has_key());
    let source = bench.path("in/a");
    cut(&source, Preview::read(&source, drop).unwrap().cut_range_ns(&(70..80))).unwrap();
    bench.curate();
    assert!(!has_key());
}

#[test]
fn a_subset_has_no_step_that_was_excluded_before_it_was_frozen() {
    let bench = with_subset();
    edit(&bench, 10..=19, Edit { exclude: Some(true), ..Edit::default() });
    freeze(&bench, "all", Selection::default());
    let steps = read(&bench, "all");
    assert_eq!(steps.len(), 190);
    assert!(!steps.iter().any(|(step, _)| step.has_flag(flag::EXCLUDED)));
}

#[test]
fn erasing_reaches_a_subset_at_any_rate_and_leaves_its_other_labels() {
    for rate in [20, 10] {
        let bench = with_subset();
        let before = source_steps(&bench);
        edit(&bench, 0..=9, Edit { mode: Some(Mode::Gui), ..Edit::default() });
        bench.curate_with(&Options { rate: Some(Rate::hz(rate)), ..bench.options("in") });
        let steps = u32::from(rate)..=u32::from(rate) * 3 / 2 - 1;
        edit(&bench, steps, Edit { erase: true, ..Edit::default() });

        let left: Vec<i64> = before.into_iter().filter(|step| !(20..30).contains(step)).collect();
        assert_eq!(source_steps(&bench), left);
        let steps = read(&bench, "play");
        assert!(steps.iter().all(|(step, _)| step.mode == Some(Mode::Gameplay)));
        assert!(!steps.iter().any(|(step, _)| step.keys.contains(&"F9".into())));
        assert_eq!(bench.corpus().manifest.subsets[0].removed_steps, 10);
        assert_eq!(bench.faults(), "");
        for file in fs::read_dir(bench.path("corpus/video")).unwrap() {
            let path = file.unwrap().path();
            let frames = playtrace_media::Video::open(&path).unwrap().times_ns().len();
            let is_of_a = path.file_name().unwrap().to_string_lossy().starts_with("a-");
            assert!(!is_of_a || [90, 45].contains(&frames), "{path:?} has {frames} frames");
        }
    }
}

#[test]
fn a_new_mask_and_a_cut_in_the_source_reach_a_subset() {
    let bench = with_subset();
    let before = source_steps(&bench);
    bench.curate_with(&bench.with_profile(MASK, bench.options("in")));
    assert_eq!(source_steps(&bench), before);
    assert!(read(&bench, "play").iter().all(|(_, rgb)| rgb[3 * (64 * 50 + 50)] < 16));

    let source = bench.path("in/a");
    cut(&source, Preview::read(&source, drop).unwrap().cut_range_ns(&(20..30))).unwrap();
    let kept = bench.curate().column(|step| (step.episode_id.starts_with("a-"), step.t_ns));
    let steps = read(&bench, "play");
    assert!(source_steps(&bench).starts_with(&before[..20]));
    assert!(steps.iter().all(|(step, _)| {
        kept.contains(&(step.episode_id.starts_with("a-"), step.t_ns))
            && !step.keys.contains(&"F9".into())
    }));
}

#[test]
fn forgetting_leaves_nothing_of_a_tester_or_a_recording_in_a_subset() {
    let bench = with_subset();
    freeze(&bench, "anns", Selection { testers: vec!["ann".into()], ..Selection::default() });
    bench.curate_with(&Options { rate: Some(Rate::hz(10)), ..bench.options("in") });
    let mut of_bob = read(&bench, "play");
    of_bob.retain(|(step, _)| step.episode_id.starts_with("b-"));

    forget(&[bench.out()], "ann", &quiet()).unwrap();
    assert!(read(&bench, "play") == of_bob && read(&bench, "anns").is_empty());
    assert!(!bench.corpus_files().keys().any(|path| path.to_string_lossy().contains("/a-")));
    assert!(!fs::read_to_string(bench.path("corpus/corpus.json")).unwrap().contains("\"ann\""));

    forget_recording(&[bench.out()], "b", &quiet()).unwrap();
    assert!(read(&bench, "play").is_empty());
    assert_eq!((file_count(&bench, "video"), &*bench.faults()), (0, ""));
}

#[test]
fn a_subset_is_never_replaced_or_written_to_and_a_bad_name_changes_nothing() {
    let bench = with_subset();
    let before = bench.corpus_files();
    let names = [
        ("play", "already has"),
        ("", "cannot name"),
        ("../x", "cannot name"),
        ("a@b", "cannot name"),
    ];
    for (name, phrase) in names {
        let error = freeze_subset(&bench.out(), name, Selection::default(), &quiet()).unwrap_err();
        assert!(error.to_string().contains(phrase), "{error}");
    }
    let error = delete_subset(&bench.out(), "plya", &quiet()).unwrap_err();
    assert!(error.to_string().contains("choose from: play"), "{error}");
    let into_subset = Options { out: subset_path(&bench, "play"), ..bench.options("in") };
    assert!(bench.curate_error(&into_subset).contains("subset"));
    assert!(bench.corpus_files() == before && !into_subset.out.exists());
}

#[test]
fn a_subset_survives_the_loss_of_both_manifests() {
    let bench = with_subset();
    freeze(&bench, "été_1.0", Selection::default());
    let frozen = ["play", "été_1.0"].map(|name| read(&bench, name));
    edit(&bench, 0..=19, Edit { mode: Some(Mode::Gui), ..Edit::default() });
    let corpus = bench.curate_with(&Options { rate: Some(Rate::hz(10)), ..bench.options("in") });
    for name in ["corpus/corpus.json", "corpus/corpus.backup.json"] {
        fs::remove_file(bench.path(name)).unwrap();
    }
    assert!(rebuild(&bench.out(), &quiet()).unwrap().failed.is_empty());
    assert!(["play", "été_1.0"].map(|name| read(&bench, name)) == frozen);
    assert!(bench.corpus().steps == corpus.steps);
    assert_eq!(bench.faults(), "");
}

#[test]
fn a_stored_subset_keeps_the_labels_that_its_corpus_has_since_changed() {
    let bench = Bench::new();
    bench.copy_fixture("v5/corpus", "corpus");
    let frozen = read(&bench, "play");
    assert!(!frozen.is_empty() && frozen.iter().all(|(step, _)| step.mode == Some(Mode::Gameplay)));
    assert!(frozen.iter().all(|(step, _)| step.note.is_none()));
    let corpus = bench.curate_with(&bench.no_inputs());
    assert_eq!(corpus.steps[3].note.as_deref(), Some("Fell through the floor"));
    assert!(read(&bench, "play") == frozen);
}
