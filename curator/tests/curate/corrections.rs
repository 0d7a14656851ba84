//! People's edits, and what they teach.

use playtrace_curator::{
    Edit, Options, Report, changes::ChangeKind, correct_steps, forget_recording,
};
use playtrace_schemas::{
    Mode, Rate,
    corpus::{Step, flag},
};
use playtrace_testbed::{Corpus, FakeGame, Phase::*};
use rand::{RngExt, SeedableRng, rngs::StdRng};

use crate::{Bench, ordinary_variants, quiet, spans};

pub fn edit(bench: &Bench, steps: std::ops::RangeInclusive<u32>, edit: Edit) -> Report {
    let edit = Edit { episode_id: "a-0000".into(), steps: Some(steps), ..edit };
    correct_steps(&bench.out(), edit, &quiet()).unwrap().report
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
fn excluding_part_of_a_task_is_reported_as_no_change_of_task() {
    let bench = turning();
    let changed_steps = |steps, edit| {
        let edit = Edit { episode_id: "a-0000".into(), steps: Some(steps), ..edit };
        let totals = correct_steps(&bench.out(), edit, &quiet()).unwrap().changes.totals;
        Vec::from_iter(totals.into_iter().map(|(kind, total)| (kind, total.steps)))
    };
    let task = Edit { task: Some("climb".into()), ..Edit::default() };
    assert_eq!(changed_steps(20..=40, task), [(ChangeKind::TaskAdded, 21)]);
    let exclusion = Edit { exclude: Some(true), ..Edit::default() };
    assert_eq!(changed_steps(25..=26, exclusion), [(ChangeKind::Excluded, 2)]);
}

/// Three recordings that each show one menu twice. The last is of another game.
fn menus() -> (Bench, [FakeGame; 3]) {
    let script = [(Turn, 80), (Menu, 30), (Turn, 60), (Stand, 30), (Menu, 20), (Turn, 40)];
    let mut plays =
        [("a", 1), ("b", 2), ("c", 3)].map(|(id, seed)| FakeGame::new(id, seed, &script));
    plays[2].manifest.game = "another".into();
    let bench = Bench::playing(&plays.each_ref());
    assert_eq!(modes(&bench.curate()), plays.each_ref().map(FakeGame::modes).concat());
    (bench, plays)
}

fn modes(corpus: &Corpus) -> Vec<Option<Mode>> {
    corpus.column(|step| step.mode)
}

fn as_mode(mode: Mode) -> Edit {
    Edit { mode: Some(mode), ..Edit::default() }
}

#[test]
fn one_correction_relabels_the_same_picture_throughout_its_game_and_no_other() {
    let (bench, plays) = menus();
    // The sources are not needed.
    std::fs::remove_dir_all(bench.path("in")).unwrap();

    assert_eq!(edit(&bench, 80..=109, as_mode(Mode::Gameplay)).relabelled, 2);
    let corpus = bench.corpus();
    assert_eq!(modes(&corpus), [vec![Some(Mode::Gameplay); 520], plays[2].modes()].concat());
    assert_eq!(corpus.steps[260 + 90].mode_source.as_deref(), Some("lookalike"));
}

#[test]
fn a_correction_of_a_moment_changes_nothing_else() {
    let (bench, plays) = menus();
    edit(&bench, 80..=81, as_mode(Mode::Gameplay));
    let mut expected = plays.each_ref().map(FakeGame::modes).concat();
    expected[80..82].fill(Some(Mode::Gameplay));
    assert_eq!(modes(&bench.corpus()), expected);
}

#[test]
fn random_true_corrections_make_no_step_wrong() {
    let script = [
        (Turn, 50),
        (Menu, 25),
        (Stand, 20),
        (Black, 4),
        (Notice, 20),
        (Freeze, 20),
        (Turn, 40),
        (Load, 12),
        (Stand, 20),
        (Menu, 9),
        (Turn, 20),
    ];
    let plays = [("a", 1), ("b", 2)].map(|(id, seed)| FakeGame::new(id, seed, &script));
    let truth = plays.each_ref().map(FakeGame::modes).concat();
    let bench = Bench::playing(&plays.each_ref());
    let mut before = modes(&bench.curate());
    let mut random = StdRng::seed_from_u64(0);
    for _ in 0..16 {
        let first = random.random_range(0..truth.len() / 2);
        let length = 1 << random.random_range(0..6);
        let is_same = |&step: &usize| truth[step] == truth[first];
        let last = (first..truth.len() / 2).take(length).take_while(is_same).last().unwrap();
        edit(&bench, first as u32..=last as u32, as_mode(truth[first].unwrap()));
        let after = modes(&bench.corpus());
        let is_spoilt = |&step: &usize| before[step] == truth[step] && after[step] != truth[step];
        assert_eq!((0..truth.len()).find(is_spoilt), None, "after {first}-{last}");
        before = after;
    }
}

#[test]
fn an_answer_settles_its_screen_in_a_recording_that_comes_later() {
    let (bench, plays) = menus();
    let corpus = bench.corpus();
    let screens = corpus.manifest.screens();
    let menu = screens.iter().find(|own| Some(&own.screen.id) == corpus.steps[90].screen.as_ref());
    menu.unwrap().answer(Mode::Gameplay, Some("tip".into())).append(&bench.out()).unwrap();

    FakeGame::new("b2", 4, &plays[0].script).write(&bench.path("in/b2")).unwrap();
    let corpus = bench.curate();
    assert_eq!(modes(&corpus), [vec![Some(Mode::Gameplay); 780], plays[2].modes()].concat());
    let is_tip = |step: &Step| step.screen_name.as_deref() == Some("tip");
    assert_eq!(spans(&corpus.steps[520..], is_tip), [(80, 109), (200, 219)]);
}

#[test]
fn forgetting_the_recording_that_has_an_answer_warns_of_its_loss() {
    let (bench, _) = menus();
    let manifest = bench.corpus().manifest;
    let screens = manifest.screens();
    let menu =
        screens.iter().find(|own| own.game != "another" && own.screen.mode == Mode::Gui).unwrap();
    menu.answer(Mode::Gameplay, None).append(&bench.out()).unwrap();
    bench.curate();

    let progress = quiet();
    forget_recording(&[bench.out()], &menu.entry.id, &progress).unwrap();
    assert!(progress.messages().contains("answer again"));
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
        let error = correct_steps(&bench.out(), edit, &quiet()).unwrap_err();
        assert!(error.to_string().contains(remedy));
    }
    assert!(!bench.path("corpus/corrections").exists());
}
