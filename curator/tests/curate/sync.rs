//! The sync audit, on planted offsets.

use playtrace_curator::Options;
use playtrace_schemas::corpus::flag;
use playtrace_testbed::{Corpus, FakeGame, Phase::*};

use crate::{Bench, spans};

fn lagging(steps: usize, lag_ms: [i64; 2]) -> FakeGame {
    let script = [(Turn, steps / 2), (Menu, 20), (Turn, steps / 2)];
    FakeGame { lag_ms, ..FakeGame::new("a", 2, &script) }
}

#[test]
fn planted_offsets_are_recovered_and_outliers_flagged_with_mouse_or_stick() {
    let cases = [(-300, "Escape"), (-130, "start"), (0, "Escape"), (70, "Escape"), (300, "start")];
    for (planted, menu_key) in cases {
        let corpus =
            Bench::playing(&[&FakeGame { menu_key, ..lagging(160, [planted; 2]) }]).curate();
        let audit = corpus.manifest.recordings[0].sync.unwrap();
        assert!((audit.lag_ms - planted as f64).abs() <= 20.0, "{planted}: {audit:?}");
        assert_eq!(audit.outlier, planted.abs() > 100);
        assert!(corpus.steps.iter().all(|step| step.has_flag(flag::OUT_OF_SYNC) == audit.outlier));
    }
}

#[test]
fn a_corrected_recording_has_the_steps_of_one_that_was_never_off() {
    let truth = Bench::playing(&[&lagging(160, [0; 2])]).curate();
    for (planted, missing) in [(200, (0, 3)), (-300, (174, 179))] {
        let bench = Bench::playing(&[&lagging(160, [planted; 2])]);
        bench.curate();
        let (report, _) = bench.attempt(&Options { fix_sync: Some(true), ..bench.options("in") });
        assert_eq!((report.encoded, report.relabelled), (0, 1));
        let steps = bench.corpus().steps;
        assert_eq!(spans(&steps, |step| step.has_flag(flag::MISSING_INPUT)), [missing]);
        let pairs = steps.iter().zip(&truth.steps);
        for (step, truth) in pairs.filter(|(step, _)| !step.has_flag(flag::MISSING_INPUT)) {
            assert_eq!(
                (step.t_ns, step.mouse_dx, &step.pressed, step.mode),
                (truth.t_ns, truth.mouse_dx, &truth.pressed, truth.mode)
            );
            assert!(!step.has_flag(flag::OUT_OF_SYNC));
        }
    }
}

#[test]
fn drift_is_measured_and_corrected_with_no_input_lost_on_the_way() {
    let bench = Bench::playing(&[&lagging(1180, [150, -150])]);
    let raw = bench.curate();
    let audit = raw.manifest.recordings[0].sync.unwrap();
    assert!(audit.outlier && audit.lag_ms.abs() <= 20.0, "{audit:?}");
    assert!((audit.drift_ms_per_minute.unwrap() + 300.0).abs() <= 30.0, "{audit:?}");
    let fixed = bench.curate_with(&Options { fix_sync: Some(true), ..bench.options("in") });
    assert!((fixed.sum(|step| step.mouse_dx) - raw.sum(|step| step.mouse_dx)).abs() < 1e-6);
    let opening = |corpus: &Corpus| corpus.steps.iter().position(|step| step.mouse_dx != 0.0);
    assert_eq!([opening(&raw), opening(&fixed)], [Some(0), Some(3)]);
}

#[test]
fn with_no_turning_there_is_no_estimate() {
    let corpus =
        Bench::playing(&[&FakeGame::new("a", 2, &[(Stand, 40), (Menu, 60), (Stand, 40)])]).curate();
    assert_eq!(corpus.manifest.recordings[0].sync, None);
}

#[test]
fn fixing_sync_holds_until_it_is_turned_off() {
    let bench = Bench::playing(&[&lagging(160, [200; 2])]);
    let is_out_of_sync = |fix_sync| {
        let corpus = bench.curate_with(&Options { fix_sync, ..bench.options("in") });
        corpus.steps[50].has_flag(flag::OUT_OF_SYNC)
    };
    let asked = [None, Some(true), None, Some(false), None];
    assert_eq!(asked.map(is_out_of_sync), [true, false, false, true, true]);
}
