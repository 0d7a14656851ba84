//! Tests of playtrace's own recordings, and of the corpus folder.

use std::{collections::BTreeSet, fs};

use playtrace_curator::Options;
use playtrace_schemas::{Mode, Rate, Size, checksum::sha256_of, corpus::Split};
use playtrace_testbed::{Corpus, copy_folder, fixture, write_recording};

use crate::{Bench, repairs, shown_frames};

fn with_recordings(ids: &[&str], seconds: i64) -> Bench {
    let bench = Bench::new();
    for id in ids {
        write_recording(&bench.path("in").join(id), id, seconds).unwrap();
    }
    bench
}

/// Asserts that the folder holds only the manifest and the files that it names, intact.
fn assert_only_live_files(bench: &Bench) {
    let mut found = bench.corpus_files();
    for file in bench.corpus().manifest.files() {
        let content = found.remove(std::path::Path::new(&file.path)).unwrap();
        assert_eq!(sha256_of(&content), file.sha256);
    }
    assert_eq!(found.keys().collect::<Vec<_>>(), ["corpus.backup.json", "corpus.json"]);
}

#[test]
fn each_step_has_its_own_picture_action_and_mode() {
    let bench = with_recordings(&["a"], 6);
    let corpus = bench.curate();
    assert_eq!(shown_frames(&corpus), (0..120).map(|step| step % 60).collect::<Vec<_>>());
    for step in &corpus.steps {
        let expected =
            if step.step % 60 < 40 { (Mode::Gameplay, 5.0, 0.0) } else { (Mode::Gui, 0.0, 1.0) };
        assert_eq!((step.mode.unwrap(), step.mouse_dx, step.mouse_dy), expected, "{step:?}");
        assert_eq!(step.mode_source.as_deref(), Some("cursor"));
        assert!((0.95..1.0).contains(&step.mode_confidence), "{step:?}");
    }
    let gameplay = &corpus.manifest.stats.modes.gameplay;
    assert_eq!((gameplay.steps, gameplay.held["KeyW"], gameplay.mouse_dx.mean()), (80, 80, 5.0));
    let gui = &corpus.manifest.stats.modes.gui;
    assert_eq!((gui.steps, gui.mouse_dy.sum), (40, 40.0));
}

#[test]
fn curating_adds_to_a_corpus_and_keeps_its_settings() {
    let bench = with_recordings(&["a", "b"], 2);
    let size = Some(Size::new(32, 16));
    bench.curate_with(&Options { rate: Some(Rate::hz(10)), size, ..bench.options("in/a") });
    let corpus = bench.curate_with(&bench.options("in/b"));
    let episodes: Vec<_> =
        corpus.episodes.iter().map(|row| (&*row.episode_id, row.steps, row.width)).collect();
    assert_eq!(episodes, [("a-0000", 20, 32), ("b-0000", 20, 32)]);

    let corpus = bench.curate_with(&Options { rate: Some(Rate::hz(35)), ..bench.options("in/a") });
    assert_eq!(corpus.episodes.iter().map(|episode| episode.steps).collect::<Vec<_>>(), [70, 20]);
    assert_eq!(corpus.sum(|step| step.mouse_dx), 400.0);
    assert_only_live_files(&bench);
}

#[test]
fn a_rerun_on_any_number_of_cores_gives_the_same_bytes_and_clears_up_after_a_kill() {
    let bench = with_recordings(&["a", "b", "c"], 2);
    bench.curate_with(&Options { jobs: Some(1), ..bench.options("in") });
    for kept in ["corrections/mine.json", "steps/notes.txt"] {
        bench.write(&format!("corpus/{kept}"), "someone's");
    }
    let before = bench.corpus_files();
    bench.write("corpus/.staging/0/video", "half");
    bench.write("corpus/steps/a-0123456789ab.parquet", "half");
    let journal =
        r#"{"format":"playtrace-journal","version":1,"files":["steps/a-0123456789ab.parquet"]}"#;
    bench.write("corpus/.journal/killed.json", journal);
    bench.curate_with(&Options { jobs: Some(3), ..bench.options("in") });
    assert!(bench.corpus_files() == before);
}

#[test]
fn no_recording_is_in_two_splits_even_as_a_copy() {
    let ids: Vec<String> = (0..50).map(|id| id.to_string()).collect();
    let bench = with_recordings(&ids.iter().map(String::as_str).collect::<Vec<_>>(), 1);
    copy_folder(&bench.path("in/7"), &bench.path("in/copy")).unwrap();
    let (report, messages) =
        bench.attempt(&Options { size: Some(Size::new(16, 16)), ..bench.options("in") });
    assert_eq!((report.curated, report.failed.len()), (50, 0));
    assert!(messages.contains("copy is a copy of"));
    let episodes = bench.corpus().episodes;
    assert!(episodes.iter().all(|episode| episode.split == Split::from_id(&episode.recording_id)));
    let splits: BTreeSet<_> = episodes.iter().map(|episode| episode.split.name()).collect();
    assert_eq!(splits.len(), 3);
}

#[test]
fn a_damaged_segment_costs_only_its_own_steps() {
    let bench = with_recordings(&["a"], 6);
    bench.write("in/a/video/000001.mkv", "not video");
    bench.write("in/a/video/._000000.mkv", "left by macOS");
    let (_, messages) = bench.attempt(&bench.options("in"));
    assert!(messages.contains("steps left out: 40"), "{messages}");
    let corpus = bench.corpus();
    let episodes = corpus.episodes.iter().map(|episode| (episode.steps, episode.video_start));
    assert_eq!(episodes.collect::<Vec<_>>(), [(40, Some(0)), (40, Some(40))]);
    assert_eq!(shown_frames(&corpus)[40], 20);
    assert_eq!(repairs(&corpus), "step_without_frame=40");
}

#[test]
fn a_warning_for_many_recordings_is_given_once() {
    let ids = ["a", "b", "c", "d", "e"];
    let bench = with_recordings(&ids, 4);
    ids.iter().for_each(|id| _ = bench.write(&format!("in/{id}/video/000001.mkv"), "not video"));
    let (_, messages) = bench.attempt(&bench.options("in"));
    assert_eq!(messages.matches("steps left out").count(), 1, "{messages}");
    assert!(messages.contains("5 such warnings") && messages.contains("c and 2 more"));
}

#[test]
fn bad_recordings_are_named_and_leave_the_rest_and_their_earlier_selves() {
    let bench = with_recordings(&["a", "b", "c", "d"], 2);
    bench.curate_with(&bench.options("in/a"));
    bench.write("in/a/video/000000.mkv", "not video");
    bench.write("in/b/recording.json", "{");
    bench.write("in/c/events/000000.arrows", "not events, and long enough");
    let (report, _) = bench.attempt(&bench.options("in"));
    let culprits = [
        "a/video/000000.mkv is cut off",
        "b/recording.json is damaged",
        "c/events/000000.arrows is damaged",
    ];
    assert_eq!(report.failed.len(), culprits.len());
    for (failure, culprit) in report.failed.iter().zip(culprits) {
        assert!(failure.cause.contains(culprit), "{failure:?}");
    }
    let ids: Vec<_> = bench.corpus().episodes.into_iter().map(|row| row.recording_id).collect();
    assert_eq!(ids, ["a", "d"]);
    assert_only_live_files(&bench);
}

#[test]
fn a_partial_copy_is_reported_and_replaces_nothing() {
    let bench = with_recordings(&["a"], 6);
    write_recording(&bench.path("in/short"), "a", 2).unwrap();
    bench.copy_fixture("v1/recording", "in/cut");
    let events = bench.path("in/cut/events/000000.arrows");
    fs::write(&events, &fs::read(&events).unwrap()[..40_000]).unwrap();
    copy_folder(&bench.path("in/a/events"), &bench.path("in/headless/events")).unwrap();

    let (report, messages) = bench.attempt(&bench.options("in"));
    assert!(messages.contains("its events are cut off"), "{messages}");
    assert!(report.failed[0].cause.contains("no recording.json"));
    let before = bench.corpus_files();
    let (report, _) = bench.attempt(&bench.options("in/short"));
    assert!(report.failed[0].cause.contains("has less in it"), "{report:?}");
    assert!(bench.corpus_files() == before);
    assert!(bench.corpus().episodes.iter().any(|episode| episode.steps == 120));
}

#[test]
fn a_version_1_recording_gives_the_steps_of_the_version_1_corpus_which_can_be_added_to() {
    let bench = with_recordings(&["a"], 1);
    let stored = Corpus::read(&fixture("v1/corpus")).unwrap();
    let fresh = bench.curate_with(&bench.options(fixture("v1/recording")));
    let input = |corpus: &Corpus| {
        corpus.column(|s| (s.t_ns, s.frame_t_ns, s.keys.clone(), s.mouse_dx, s.cursor_x, s.mode))
    };
    assert_eq!(input(&fresh), input(&stored));

    fs::remove_dir_all(bench.out()).unwrap();
    bench.copy_fixture("v1/corpus", "corpus");
    assert_eq!(bench.curate().pictures().unwrap().len(), stored.steps.len() + 20);
    assert_only_live_files(&bench);
}
