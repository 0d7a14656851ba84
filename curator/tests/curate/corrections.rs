//! People's edits, and what they teach.

use playtrace_curator::{Edit, Options, Report, correct};
use playtrace_schemas::{
    Mode, Rate,
    corpus::{Step, flag},
};
use playtrace_testbed::{FakeGame, Phase::*};

use crate::{Bench, ordinary_variants, quiet, spans};

pub fn edit(bench: &Bench, steps: std::ops::RangeInclusive<u32>, edit: Edit) -> Report {
    let edit = Edit { episode_id: "a-0000".into(), steps: Some(steps), ..edit };
    correct(&bench.out(), edit, &quiet()).unwrap()
}

fn turning() -> Bench {
    let bench = Bench::playing(&[&FakeGame::new("a", 1, &[(Turn, 100)])]);
    bench.curate();
    bench
}

#[test]
fn a_correction_overrides_all_evidence_and_survives_another_rate() {
    let bench = turning();
    let video = bench.corpus().manifest.recordings[0].video.clone();
    edit(&bench, 20..=39, Edit { mode: Some(Mode::Gui), ..Edit::default() });
    edit(&bench, 50..=89, Edit { exclude: Some(true), ..Edit::default() });
    edit(&bench, 60..=69, Edit { exclude: Some(false), ..Edit::default() });
    edit(&bench, 95..=95, Edit { exclude: Some(true), ..Edit::default() });
    let corpus = bench.corpus();
    assert_eq!(spans(&corpus.steps, |step| step.mode == Some(Mode::Gui)), [(20, 39)]);
    assert_eq!(corpus.manifest.recordings[0].video, video);

    let steps =
        bench.curate_with(&Options { rate: Some(Rate::hz(10)), ..bench.options("in") }).steps;
    let is_corrected = |step: &Step| step.mode_source.as_deref() == Some("correction");
    assert_eq!(spans(&steps, |step| is_corrected(step) && step.mode_confidence == 1.0), [(10, 19)]);
    assert_eq!(spans(&steps, |step| step.has_flag(flag::EXCLUDED)), [(25, 29), (35, 44), (47, 47)]);
}

#[test]
fn one_correction_relabels_the_same_screen_throughout_its_game_and_no_other() {
    let script = [(Turn, 80), (Notice, 30), (Turn, 60), (Stand, 30), (Notice, 20), (Turn, 40)];
    let mut plays =
        [("a", 1), ("b", 2), ("c", 3)].map(|(id, seed)| FakeGame::new(id, seed, &script));
    plays[2].manifest.game = "another".into();
    let bench = Bench::playing(&plays.each_ref());
    assert!(bench.curate().steps.iter().all(|step| step.mode == Some(Mode::Gameplay)));
    // The sources are not needed.
    std::fs::remove_dir_all(bench.path("in")).unwrap();

    let report = edit(&bench, 80..=109, Edit { mode: Some(Mode::Gui), ..Edit::default() });
    assert_eq!(report.relabelled, 2);
    let corpus = bench.corpus();
    let expected = [plays[0].modes(), plays[1].modes(), vec![Some(Mode::Gameplay); 260]].concat();
    assert_eq!(corpus.column(|step| step.mode), expected);
    assert!(corpus.steps[260 + 90].mode_source.as_ref().unwrap().contains("lookalike"));
}

#[test]
fn corrections_written_by_hand_apply_in_any_ordinary_form_and_a_bad_line_is_named() {
    let bench = turning();
    let line = r#"{"version":1,"recording_id":"a","start_ns":1000000000000,"end_ns":1005000000000,"task":"café"}"#;
    let refresh = bench.no_inputs();
    let variants = ordinary_variants(&format!("{line}\n"), "café");
    for variant in &variants[..6] {
        bench.write("corpus/corrections/mine.jsonl", variant);
        assert_eq!(bench.curate_with(&refresh).episodes[0].task, "café");
    }
    bench.write("corpus/corrections/mine.jsonl", &variants[6]);
    let error = bench.curate_error(&refresh);
    assert!(error.contains("mine.jsonl is not UTF-8"), "{error}");
    let misspelt = line.replace("task", "tsak");
    bench.write("corpus/corrections/mine.jsonl", format!("{line}\n{misspelt}\n"));
    let error = bench.curate_error(&refresh);
    assert!(["line 2 of", "mine.jsonl", "tsak"].iter().all(|part| error.contains(part)), "{error}");
}

#[test]
fn an_edit_of_steps_that_do_not_exist_is_refused_and_not_stored() {
    let bench = turning();
    for (episode_id, last, remedy) in [
        ("a-0000", 100, "has the steps 0-99"),
        ("a-0001", 5, "has no episode"),
        ("b", 5, "has no episode"),
    ] {
        let edit = Edit {
            episode_id: episode_id.into(),
            steps: Some(0..=last),
            exclude: Some(true),
            ..Edit::default()
        };
        let error = correct(&bench.out(), edit, &quiet()).unwrap_err();
        assert!(error.to_string().contains(remedy));
    }
    assert!(!bench.path("corpus/corrections").exists());
}
