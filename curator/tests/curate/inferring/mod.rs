//! `label`, with a stand-in for the model.

mod changes;
mod model;
mod resuming;

use std::{fs, ops::RangeInclusive};

use playtrace_curator::{
    Edit, LabelOptions, LabelReport, LeRobotVersion, Options, correct_steps, export,
    infer::audit::AuditFault, label, undo_labels,
};
use playtrace_schemas::{
    Mode, Rate, Size,
    corpus::{Entry, InputSource, Step, flag},
    recording::PAD_AXES,
};
use playtrace_testbed::{Corpus, FakeGame, Phase::Turn, set_input_source};
use playtrace_util::progress::Collected;

use crate::{Bench, quiet, spans};
use model::{CONFIDENCE, FakeModel, SIDE, brightness, motion};

const PROFILE: &str = "name = 'fake'\ndegrees_per_count = 0.5\n[bindings]\nforward = ['KeyW']";

/// Curates the logged recording `a` of 100 steps, and a plain video whose steps are all gameplay.
fn with_video(steps: usize) -> Bench {
    let bench = Bench::playing(&[&FakeGame::new("a", 1, &[(Turn, 100)])]);
    FakeGame::new("b", 2, &[(Turn, steps)]).write(&bench.path("b")).unwrap();
    fs::rename(bench.path("b/video/000000.mkv"), bench.path("in/stream.mkv")).unwrap();
    let options = Options { size: Some(Size::new(SIDE, SIDE)), ..bench.options("in") };
    let corpus = bench.curate_with(&bench.with_profile(PROFILE, options));
    let video = video_entry(&corpus);
    assert_eq!((video.stats.episodes, video.stats.modes.gameplay.steps), (1, steps as u64));
    bench
}

fn options(bench: &Bench) -> LabelOptions {
    LabelOptions { corpus: bench.out(), run_name: "idm".into(), shard: None, audits: true }
}

fn label_with(bench: &Bench, model: &mut FakeModel) -> LabelReport {
    let report = label(&options(bench), model, &quiet()).unwrap();
    assert_eq!((&report.failed[..], &*bench.faults()), (&[][..], ""));
    assert!(!bench.out().join(".labelling").exists());
    report
}

fn video_entry(corpus: &Corpus) -> &Entry {
    corpus.manifest.recordings.iter().find(|entry| entry.id != "a").unwrap()
}

fn video_steps(corpus: &Corpus) -> Vec<Step> {
    corpus.steps.iter().filter(|step| !step.episode_id.starts_with("a-0000")).cloned().collect()
}

fn inferred_spans(steps: &[Step]) -> Vec<(u32, u32)> {
    spans(steps, |step| step.has_flag(flag::INFERRED_INPUT))
}

/// Returns the warnings.
fn edit_video(bench: &Bench, steps: RangeInclusive<u32>, edit: Edit) -> String {
    let episode_id = video_entry(&bench.corpus()).episode_id(0);
    let progress = Collected::default();
    let edit = Edit { episode_id, steps: Some(steps), ..edit };
    assert_eq!(correct_steps(&bench.out(), edit, &progress).unwrap().report.failed, []);
    assert_eq!(bench.faults(), "");
    progress.messages()
}

#[test]
fn unlogged_steps_get_the_answer_for_their_own_pictures_and_an_undo_restores_every_file() {
    let bench = with_video(300);
    let (before, files_before) = (bench.corpus(), bench.corpus_files());
    let report = label_with(&bench, &mut FakeModel::new("1"));
    assert_eq!((report.recordings, report.newly_labelled, report.steps), (1, 1, 299));
    assert_eq!(report.mean_confidence, Some(CONFIDENCE.gameplay.into()));

    let corpus = bench.corpus();
    let steps = video_steps(&corpus);
    let pictures = corpus.steps.iter().zip(corpus.pictures().unwrap());
    let of_video = pictures.filter(|(step, _)| step.episode_id == steps[0].episode_id);
    let levels: Vec<f32> = of_video.map(|(_, rgb)| brightness(&rgb)).collect();
    assert_eq!(inferred_spans(&steps), [(0, 298)]);
    assert!(steps[299].has_flag(flag::MISSING_INPUT) && steps[299].input_confidence.is_none());
    let is_down = |index: usize| steps[index].mouse_dx > 0.0;
    let if_so =
        |holds: bool, names: &[&'static str]| if holds { names.to_vec() } else { Vec::new() };
    for (index, step) in steps[..299].iter().enumerate() {
        // FFmpeg's program and its library round the colours differently.
        assert!((step.mouse_dx - f64::from(motion(&levels, index))).abs() < 0.3, "{index}");
        assert_eq!(step.yaw_deg, Some(step.mouse_dx / 2.0));
        assert_eq!(step.flags, [flag::INFERRED_INPUT]);
        assert_eq!(step.keys, if_so(is_down(index), &["KeyW"]));
        assert_eq!(step.pad_buttons.clone().unwrap(), if_so(is_down(index), &["south"]));
        assert_eq!(step.actions.clone().unwrap(), if_so(is_down(index), &["forward"]));
        assert_eq!(step.pad_axes.as_deref(), Some(&[0.0, 0.0, 0.5, 0.0, 0.0, 0.0][..]));
        let begins = is_down(index) && (index == 0 || !is_down(index - 1));
        let ends = is_down(index) && index < 298 && !is_down(index + 1);
        assert_eq!(step.pressed, if_so(begins, &["KeyW", "south"]));
        assert_eq!(step.released, if_so(ends, &["KeyW", "south"]));
    }
    assert!(steps.iter().filter(|step| !step.pressed.is_empty()).count() > 10);
    let entry = video_entry(&corpus);
    assert_eq!(entry.pad_slots, PAD_AXES);
    assert_eq!(entry.inferred_input.as_ref().unwrap().model.run, "idm");
    let logged =
        |corpus: &Corpus| corpus.manifest.recordings.iter().find(|own| own.id == "a").cloned();
    assert_eq!(logged(&corpus).unwrap().steps, logged(&before).unwrap().steps);
    assert_eq!(corpus.column(|step| step.mode), before.column(|step| step.mode));

    // The model is often sure of a key, and the log has none.
    assert_eq!((report.audit.len(), &*report.audit[0].recording_id), (1, "a"));
    assert!(matches!(report.audit[0].result.faults[..], [AuditFault::NotLogged { .. }]));
    let files = bench.corpus_files();
    let again = label_with(&bench, &mut FakeModel { max_requests: 0, ..FakeModel::new("1") });
    assert_eq!((again.newly_labelled, again.steps, again.speed), (0, 299, None));
    assert!(again.audit[0].result == report.audit[0].result && bench.corpus_files() == files);

    assert_eq!(undo_labels(&bench.out(), &quiet()).unwrap().steps, 299);
    assert!(bench.corpus_files() == files_before);
}

#[test]
fn another_game_is_skipped_and_another_rate_is_refused_with_the_command_that_fixes_it() {
    let bench = with_video(40);
    let before = bench.corpus_files();
    let mut model = FakeModel { max_requests: 0, ..FakeModel::new("1") };
    model.about.games = vec!["doom".into()];
    let skipped = label_with(&bench, &mut model).skipped;
    assert_eq!(skipped.len(), 2);
    assert!(skipped[0].reason.contains("its game is fake, and the model learned doom"));

    model.about.games = vec!["fake".into()];
    model.about.rate = Rate::hz(10);
    let report = label(&options(&bench), &mut model, &quiet()).unwrap();
    let command = format!(" --out '{}' --rate 10`", bench.out().display());
    assert_eq!((report.failed.len(), report.skipped.len()), (1, 1));
    assert!(report.failed[0].cause.contains(&command), "{:?}", report.failed);
    assert!(bench.corpus_files() == before);

    bench.curate_with(&Options { rate: Some(Rate::hz(10)), ..bench.options("in/stream.mkv") });
    model.max_requests = 1;
    assert_eq!(label_with(&bench, &mut model).steps, 19);

    let options = Options { game: Some("doom".into()), ..bench.options("in/stream.mkv") };
    assert_eq!(inferred_spans(&bench.curate_with(&options).steps), []);
}

#[test]
fn only_the_steps_that_a_sync_fix_left_without_input_are_filled_in_a_logged_recording() {
    let play = FakeGame { lag_ms: [200; 2], ..FakeGame::new("a", 1, &[(Turn, 160)]) };
    let bench = Bench::playing(&[&play]);
    let before = bench.curate_with(&Options { fix_sync: Some(true), ..bench.options("in") });
    let unaudited = LabelOptions { audits: false, ..options(&bench) };
    assert!(label(&unaudited, &mut FakeModel::new("1"), &quiet()).unwrap().audit.is_empty());
    let corpus = bench.corpus();
    assert_eq!(inferred_spans(&corpus.steps), [(0, 3)]);
    assert!(corpus.steps[4..] == before.steps[4..] && bench.faults().is_empty());
    assert_eq!(corpus.manifest.recordings[0].sync, before.manifest.recordings[0].sync);
    assert!(corpus.steps[..4].iter().all(|step| step.mode == Some(Mode::Gameplay)));
}

#[test]
fn inferred_input_that_is_exported_and_curated_again_is_no_log() {
    let bench = Bench::playing(&[&FakeGame::new("a", 1, &[(Turn, 160)])]);
    let size = Some(Size::new(64, 64));
    let logged = bench.curate_with(&Options { size, ..bench.options("in") });
    assert!(logged.manifest.recordings[0].sync.is_some());
    set_input_source(&bench.out(), "a", 0..160, InputSource::Inferred).unwrap();
    let request = crate::export::request(&bench, LeRobotVersion::V3);
    export(&request, &quiet()).unwrap();
    let back = Bench::new();
    let corpus = back.curate_with(&Options { size, ..back.options(&request.out) });
    assert_eq!(inferred_spans(&corpus.steps), [(0, 159)]);
    assert!(corpus.steps.iter().any(|step| step.mouse_dx != 0.0));
    assert_eq!(corpus.manifest.recordings[0].sync, None);
}
