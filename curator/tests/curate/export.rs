//! Exports corpora to LeRobot and curates them back. `scripts/test-lerobot` uses LeRobot's readers.

use std::{fs, path::Path, process::Command, sync::Arc};

use arrow_array::{RecordBatch, StringArray};
use playtrace_curator::{
    Edit, ExportOptions, ExportReport, LeRobotVersion, Options, correct_steps, export,
    freeze_subset,
};
use playtrace_schemas::{
    Mode, Rate, Size,
    corpus::{Correction, Selection, Step, StepSpan, StepTime},
    recording::Manifest,
};
use playtrace_testbed::{
    Corpus, FakeGame, Phase, copy_folder, fixture, read_frame_number, recording_manifest, snapshot,
    write_numbered, write_recording, write_recording_with,
};
use playtrace_util::progress::{Collected, Progress};

use crate::{
    Bench, actions,
    lerobot::{read_batches, write_batch},
};

fn numbered() -> Bench {
    let bench = Bench::new();
    write_numbered(&bench.path("in")).unwrap();
    bench.curate();
    bench
}

/// Curates a desktop recording with a menu in it, as play of `game`.
pub fn recorded_as(game: &str) -> Bench {
    let bench = Bench::new();
    write_recording(&bench.path("in"), "a", 6).unwrap();
    bench.curate_with(&Options { game: Some(game.into()), ..bench.options("in") });
    bench
}

fn stored(name: &str) -> Bench {
    let bench = Bench::new();
    copy_folder(&fixture(name), &bench.path("corpus")).unwrap();
    bench
}

pub fn request(bench: &Bench, version: LeRobotVersion) -> ExportOptions {
    let corpus = bench.path("corpus");
    let out = bench.path("exported");
    ExportOptions { corpus, out, version, gamewam: false, selection: Selection::default() }
}

/// Returns the report, the export's own pictures, and the corpus that it curates into, in its order.
fn round_trip(request: &ExportOptions) -> (ExportReport, Vec<u8>, Corpus) {
    let exported = export(request, &Collected::default()).unwrap();
    let files = snapshot(&request.out.join("videos")).unwrap();
    let pictures =
        files.keys().flat_map(|name| decoded(&request.out.join("videos").join(name))).collect();
    let back = Bench::new();
    let mut corpus = back.curate_with(&back.options(&request.out));
    let number = |id: &str| id.rsplit('-').nth(1).unwrap().to_owned();
    corpus.episodes.sort_by_key(|episode| number(&episode.episode_id));
    corpus.steps.sort_by_key(|step| number(&step.episode_id));
    let shown: Vec<usize> =
        corpus.pictures().unwrap().iter().map(|rgb| read_frame_number(rgb, 224)).collect();
    if corpus.episodes[0].game == "shades" && corpus.steps[0].pad_axes.is_some() {
        assert_eq!(shown, corpus.column(|step| step.mouse_dx as usize));
    }
    (exported, pictures, corpus)
}

fn decoded(video: &Path) -> Vec<u8> {
    let mut ffmpeg = Command::new("ffmpeg");
    ffmpeg.args(["-v", "error", "-i"]).arg(video);
    let output = ffmpeg.args(["-f", "rawvideo", "-pix_fmt", "rgb24", "-"]).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
    output.stdout
}

/// An export has neither the ids of episodes nor those of screens.
fn unnamed<'a>(steps: impl IntoIterator<Item = &'a Step>) -> Vec<Step> {
    let unnamed =
        |step: &Step| Step { episode_id: String::new(), step: 0, screen: None, ..step.clone() };
    steps.into_iter().map(unnamed).collect()
}

#[test]
fn the_same_steps_come_back_and_the_video_is_copied() {
    for version in [LeRobotVersion::V2, LeRobotVersion::V3] {
        let real = Bench::new();
        let task = Some("café <b>".into());
        real.curate_with(&Options { task, ..real.options(fixture("v1/recording")) });
        for bench in [numbered(), real] {
            let corpus = bench.corpus();
            let (exported, pictures, back) = round_trip(&request(&bench, version));
            assert_eq!(unnamed(&back.steps), unnamed(&corpus.steps));
            let facts = |corpus: &Corpus| {
                let episodes = corpus.episodes.iter().cloned();
                Vec::from_iter(episodes.map(|row| (row.game, row.tester, row.task, row.steps)))
            };
            assert_eq!(facts(&back), facts(&corpus));
            assert_eq!(exported.frames_encoded, 0);
            assert!(pictures == corpus.pictures().unwrap().concat());
        }
    }
}

#[test]
fn excluded_steps_stay_out_and_only_the_frames_before_the_next_key_frame_are_encoded() {
    for version in [LeRobotVersion::V2, LeRobotVersion::V3] {
        let bench = numbered();
        let edit = Edit {
            episode_id: "numbered-0000".into(),
            steps: Some(45..=52),
            exclude: Some(true),
            ..Edit::default()
        };
        correct_steps(&bench.path("corpus"), edit, &Collected::default()).unwrap();
        let (exported, _, back) = round_trip(&request(&bench, version));
        assert_eq!((exported.episodes, exported.frames_encoded), (3, 11));
        assert_eq!(exported.left_out["excluded"], 8);
        let steps = bench.corpus().steps;
        let included = steps.iter().filter(|step| !step.has_flag("excluded"));
        assert_eq!(unnamed(&back.steps), unnamed(included));
        let info = fs::read_to_string(bench.path("exported/meta/info.json")).unwrap();
        assert!(!info.contains("KeyP"));
    }
}

#[test]
fn a_long_episode_is_cut_at_key_frames_into_parts_that_lerobot_can_time() {
    let bench = Bench::new();
    let manifest = Manifest { fps: Rate::hz(1), ..recording_manifest("long") };
    write_recording_with(&bench.path("in"), &manifest, 1100, &[]).unwrap();
    let size = Some(Size::new(32, 32));
    bench.curate_with(&Options { rate: Some(Rate::hz(1)), size, ..bench.options("in") });
    let (exported, _, back) = round_trip(&request(&bench, LeRobotVersion::V3));
    let lengths: Vec<u32> = back.episodes.iter().map(|episode| episode.steps).collect();
    assert_eq!(lengths.len(), 2);
    assert!(lengths.iter().all(|steps| steps.abs_diff(550) < 16), "{lengths:?}");
    assert_eq!((exported.steps, exported.frames_encoded), (1100, 0));
    assert!(bench.path("exported/data/chunk-000/file-001.parquet").exists());
}

#[test]
fn a_version_1_corpus_exports() {
    let bench = stored("v1/corpus");
    let (_, _, back) = round_trip(&request(&bench, LeRobotVersion::V3));
    let input =
        |corpus: &Corpus| corpus.column(|step| (step.keys.clone(), step.mouse_dx, step.mode));
    assert_eq!(input(&back), input(&bench.corpus()));
}

#[test]
fn gamewams_layout_keeps_actions_turns_and_modes() {
    let bench = recorded_as("minetest");
    let corpus = bench.corpus();
    let (_, _, back) =
        round_trip(&ExportOptions { gamewam: true, ..request(&bench, LeRobotVersion::V2) });
    assert_eq!(back.episodes[0].game, "minecraft");
    assert_eq!(actions(&back), actions(&corpus));
    let turns = |corpus: &Corpus| {
        corpus.column(|step| (step.mode, step.yaw_deg.map(|yaw| yaw as f32), step.cursor_x))
    };
    assert_eq!(turns(&back), turns(&corpus));
    assert!(back.steps.iter().any(|step| step.mode == Some(Mode::Gui)));
}

#[test]
fn vizdooms_layout_leaves_out_menus_as_it_has_no_mode() {
    let bench = recorded_as("doom");
    let (exported, ..) =
        round_trip(&ExportOptions { gamewam: true, ..request(&bench, LeRobotVersion::V2) });
    assert_eq!((exported.steps, exported.left_out), (80, [("gui", 40)].into()));
}

#[test]
fn what_cannot_be_exported_is_refused_with_its_remedy_and_leaves_nothing() {
    let bench = numbered();
    let assert_refused = |request: ExportOptions, words: &str| {
        let error = export(&request, &Collected::default()).unwrap_err();
        assert!(!bench.path("exported").exists());
        assert!(format!("{error:#}").contains(words), "{error:#}");
    };
    let plain = || request(&bench, LeRobotVersion::V2);
    assert_refused(ExportOptions { gamewam: true, ..plain() }, "give its profile");
    assert_refused(
        ExportOptions { gamewam: true, version: LeRobotVersion::V3, ..plain() },
        "only v2.1",
    );
    let selection = Selection { games: vec!["chess".into()], ..Selection::default() };
    assert_refused(ExportOptions { selection, ..plain() }, "there is no game \"chess\"");
    assert_refused(ExportOptions { out: bench.path("in"), ..plain() }, "holds a recording");

    write_recording(&bench.path("other"), "other", 2).unwrap();
    bench.curate_with(&Options { rate: Some(Rate::hz(10)), ..bench.options("other") });
    assert_refused(plain(), "--rate 20 --size 224x224");
}

#[test]
fn a_row_whose_action_no_longer_agrees_with_its_step_is_refused() {
    let bench = numbered();
    export(&request(&bench, LeRobotVersion::V2), &Collected::default()).unwrap();
    let path = bench.path("exported/data/chunk-000/episode_000000.parquet");
    let batch = read_batches(&path).remove(0);
    let mut columns = batch.columns().to_vec();
    let texts = columns.pop().unwrap();
    let texts = texts.as_any().downcast_ref::<StringArray>().unwrap().iter().flatten();
    let edited = texts.map(|text| text.replace("KeyP", "KeyO"));
    columns.push(Arc::new(StringArray::from_iter_values(edited)));
    write_batch(&path, &RecordBatch::try_new(batch.schema(), columns).unwrap());
    let back = Bench::new();
    let (report, _) = back.attempt(&back.options(bench.path("exported")));
    assert!(report.failed[0].cause.contains("row 50 has been changed"), "{:?}", report.failed);
}

#[test]
fn a_duplicate_that_is_exported_alone_comes_back_as_no_duplicate() {
    let mut plays = ["a", "b"].map(|id| FakeGame::new(id, 1, &[(Phase::Turn, 100)]));
    plays[1].manifest.game = "copy".into();
    let bench = Bench::playing(&plays.each_ref());
    assert!(bench.curate().steps[150].has_flag("duplicate"));
    let (.., back) = round_trip(&ExportOptions {
        selection: Selection {
            games: vec!["copy".into()],
            keep_flags: vec!["duplicate".into()],
            ..Selection::default()
        },
        ..request(&bench, LeRobotVersion::V3)
    });
    assert!(back.steps.iter().all(|step| !step.has_flag("duplicate")));
}

#[test]
fn an_exclusion_that_is_saved_and_not_applied_is_honoured_and_reported() {
    let bench = numbered();
    let times = bench.corpus().column(|step| StepTime::from(step));
    let unchanged = Correction::for_steps("numbered", &times, Rate::hz(20), 45..53);
    Correction { exclude: Some(true), ..unchanged }.append(&bench.path("corpus")).unwrap();
    let (exported, _, back) = round_trip(&request(&bench, LeRobotVersion::V3));
    assert_eq!((exported.left_out["excluded"], back.steps.len()), (8, times.len() - 8));
    let verified = playtrace_curator::verify(&bench.path("corpus"), &Collected::default()).unwrap();
    assert_eq!((verified.pending_corrections, verified.failed.len()), (1, 0));
}

#[test]
fn steps_that_are_known_to_be_wrong_are_left_out_and_counted_unless_their_flag_is_kept() {
    let script = [
        (Phase::Turn, 40),
        (Phase::Black, 10),
        (Phase::Turn, 30),
        (Phase::Load, 40),
        (Phase::Turn, 20),
    ];
    let bench = Bench::playing(&[&FakeGame::new("a", 3, &script)]);
    bench.curate();
    let (exported, ..) = round_trip(&request(&bench, LeRobotVersion::V3));
    assert_eq!((exported.steps, exported.left_out), (90, [("black", 10), ("loading", 40)].into()));
    let keeping = ExportOptions {
        selection: Selection { keep_flags: vec!["loading".into()], ..Selection::default() },
        out: bench.path("kept"),
        ..request(&bench, LeRobotVersion::V3)
    };
    assert_eq!(round_trip(&keeping).0.steps, 130);
}

#[test]
fn an_export_that_was_killed_can_be_run_again() {
    struct Copying<'a>(&'a Bench);
    impl Progress for Copying<'_> {
        /// What is on the disk at this moment is what a kill would leave.
        fn advance(&self, _: &str) {
            if self.0.path("exported").exists() {
                copy_folder(&self.0.path("exported"), &self.0.path("killed")).unwrap();
            }
        }
        fn note(&self, _: &str) {}
        fn warn(&self, _: &str) {}
    }
    let bench = numbered();
    export(&request(&bench, LeRobotVersion::V2), &Copying(&bench)).unwrap();
    assert!(bench.path("killed/videos").exists() && !bench.path("killed/meta/info.json").exists());
    round_trip(&ExportOptions { out: bench.path("killed"), ..request(&bench, LeRobotVersion::V2) });
    let [again, whole] = ["killed", "exported"].map(|name| snapshot(&bench.path(name)).unwrap());
    assert!(again == whole);
}

#[test]
fn the_stored_version_2_corpus_exports_as_it_is() {
    let bench = stored("v2/corpus");
    let exported = export(&request(&bench, LeRobotVersion::V3), &Collected::default()).unwrap();
    let left_out: u64 = exported.left_out.values().sum();
    assert!(exported.steps > 0);
    assert_eq!(exported.steps + left_out as usize, bench.corpus().steps.len());
}

#[test]
fn a_subset_exports_the_same_bytes_after_its_corpus_has_grown_and_been_corrected() {
    let bench = Bench::new();
    write_recording(&bench.path("in"), "a", 6).unwrap();
    let size = Some(Size::new(32, 32));
    let options = |input| Options { game: Some("minetest".into()), size, ..bench.options(input) };
    bench.curate_with(&options("in"));
    let correct = |steps, edit| {
        let edit = Edit { episode_id: "a-0000".into(), steps: Some(steps), ..edit };
        correct_steps(&bench.path("corpus"), edit, &Collected::default()).unwrap();
    };
    correct(10..=19, Edit { task: Some("dig".into()), ..Edit::default() });
    let span = |start, steps| StepSpan { episode_id: "a".into(), start, steps };
    let selection =
        Selection { spans: Some(vec![span(3, 40), span(70, 45)]), ..Selection::default() };
    freeze_subset(&bench.path("corpus"), "some", selection, &Collected::default()).unwrap();

    let export_all = |time: &str| {
        let forms =
            [(LeRobotVersion::V2, false), (LeRobotVersion::V3, false), (LeRobotVersion::V2, true)];
        for (number, (version, gamewam)) in forms.into_iter().enumerate() {
            let options = ExportOptions {
                corpus: bench.path("corpus@some"),
                out: bench.path(&format!("{time}/{number}")),
                gamewam,
                ..request(&bench, version)
            };
            let exported = export(&options, &Collected::default()).unwrap();
            assert_eq!((exported.episodes, exported.steps), (2, 85));
        }
        snapshot(&bench.path(time)).unwrap()
    };
    let before = export_all("before");
    write_recording(&bench.path("more"), "b", 2).unwrap();
    bench.curate_with(&options("more"));
    let task = Some("build".into());
    correct(0..=99, Edit { mode: Some(Mode::Gui), task, exclude: Some(true), ..Edit::default() });
    assert!(export_all("after") == before);

    // The reader of LeRobot's format begins an episode wherever `task_index` changes.
    let back = Bench::new();
    let episodes =
        back.curate_with(&Options { size, ..back.options(bench.path("after/1")) }).episodes;
    let mut tasks = Vec::from_iter(episodes.iter().map(|episode| (episode.steps, &*episode.task)));
    tasks.sort();
    assert_eq!(tasks, [(7, ""), (10, "dig"), (23, ""), (45, "")]);
}
