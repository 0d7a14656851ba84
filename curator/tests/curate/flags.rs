//! Quality flags, and the ledger.

use playtrace_curator::Options;
use playtrace_schemas::corpus::{Status, flag};
use playtrace_testbed::{FakeGame, Phase::*, write_recording};

use crate::{Bench, spans};

#[test]
fn each_fault_is_flagged_where_it_is_and_counted_once() {
    let script = [
        (Turn, 40),
        (Freeze, 30),
        (Turn, 30),
        (Black, 10),
        (Turn, 30),
        (Load, 40),
        (Turn, 20),
        (Stand, 70),
        (Turn, 30),
    ];
    let bench = Bench::playing(&[&FakeGame::new("a", 3, &script)]);
    let summary = bench.attempt(&bench.options("in")).0.corpus;
    let steps = bench.corpus().steps;
    let flagged = |name| spans(&steps, |step| step.has_flag(name));
    assert_eq!(
        [flag::BLACK, flag::LOADING, flag::LONG_IDLE].map(flagged),
        [[(100, 109)], [(140, 179)], [(200, 269)]]
    );
    // The codec takes a frame or two to settle.
    assert!(matches!(flagged(flag::FROZEN)[..], [(40..=43, 70)]));
    let seconds = |reason| {
        let lines = summary.ledger.iter().filter(|line| line.reason.as_deref() == Some(reason));
        lines.map(|line| line.seconds).sum::<f64>()
    };
    assert_eq!([flag::BLACK, flag::LOADING, flag::LONG_IDLE].map(seconds), [0.5, 2.0, 3.5]);
    assert!((summary.recorded_seconds - 15.0).abs() < 1e-6);
}

#[test]
fn time_with_no_picture_is_in_the_ledger_as_left_out() {
    let bench = Bench::new();
    write_recording(&bench.path("in/a"), "a", 6).unwrap();
    bench.write("in/a/video/000001.mkv", "not video");
    let summary = bench.attempt(&bench.options("in")).0.corpus;
    let line = summary.ledger.iter().find(|line| line.status == Status::LeftOut).unwrap();
    assert_eq!((&*line.game, &*line.tester), ("shades", "script"));
    assert_eq!((line.reason.as_deref(), line.seconds), (Some("damaged_video"), 2.0));
    assert!((summary.recorded_seconds - 6.0).abs() < 1e-6);
}

#[test]
fn footage_under_two_ids_is_flagged_in_the_shorter_whichever_came_first() {
    let plays = [("short", 4, 120), ("long", 4, 200), ("other", 5, 200)]
        .map(|(id, seed, steps)| FakeGame::new(id, seed, &[(Turn, steps)]));
    let bench = Bench::playing(&plays.each_ref());
    bench.curate_with(&bench.options("in/short"));
    let corpus = bench.curate();
    let duplicates = corpus.steps.iter().filter(|step| step.has_flag(flag::DUPLICATE));
    let episodes: Vec<_> = duplicates.map(|step| &*step.episode_id).collect();
    assert_eq!(episodes, ["short-0000"; 120]);
    std::fs::remove_dir_all(bench.path("corpus/video")).unwrap();
    assert!(bench.curate().steps == corpus.steps, "encoding again must not lose the flags");
}

#[test]
fn the_same_scenery_with_other_input_is_no_duplicate() {
    let still = |id, codes| FakeGame::new(id, 4, &[(Stand, 200)]).typing(0, codes);
    let plays = [still("a", "F1 F2 F1 F2"), still("b", "F2 F2 F3")];
    let corpus = Bench::playing(&plays.each_ref()).curate();
    assert!(!corpus.steps.iter().any(|step| step.has_flag(flag::DUPLICATE)));
}

#[test]
fn motion_that_is_not_raw_is_flagged() {
    let mut plays = [("a", 1), ("b", 2)].map(|(id, seed)| FakeGame::new(id, seed, &[(Turn, 30)]));
    plays[1].manifest.raw_motion = false;
    let corpus = Bench::playing(&plays.each_ref()).curate();
    let flagged = corpus.column(|step| step.has_flag(flag::POINTER_MOTION));
    assert_eq!(flagged, [[false; 30], [true; 30]].concat());
}

#[test]
fn a_models_own_play_enters_a_corpus_only_if_it_is_asked_for() {
    let mut plays = [("a", 1), ("b", 2)].map(|(id, seed)| FakeGame::new(id, seed, &[(Turn, 30)]));
    plays[1].manifest.played_by_model = true;
    let bench = Bench::playing(&plays.each_ref());
    let (report, messages) = bench.attempt(&bench.options("in"));
    assert!(report.curated == 1 && messages.contains("--model-play"), "{messages}");
    let asked = Options { model_play: true, ..bench.options("in") };
    assert_eq!(bench.curate_with(&asked).episodes.len(), 2);
}
