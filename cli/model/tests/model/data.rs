//! Which steps a run trains on, and which it is scored on.

use playtrace_schemas::corpus::{Correction, Selection, StepTime};
use playtrace_testbed::{Corpus, FakeGame, Phase};

use super::*;

impl Lab {
    fn scored_on(&self, arguments: &str) -> Value {
        self.run(&format!("eval {arguments}")).0["scored_on"].take()
    }
}

#[test]
fn an_exclusion_that_is_saved_and_not_applied_is_left_out_of_training_and_eval() {
    let lab = Lab::new();
    lab.train("corpus --out run --steps 2", PLAIN);
    lab.curate("second", 10, 20, "other");
    let exclude = |corpus: &str, id: &str, steps| {
        let times = Corpus::read(&lab.path(corpus)).unwrap().column(|step| StepTime::from(step));
        let unchanged = Correction::for_steps(id, &times, Rate::hz(20), steps);
        Correction { exclude: Some(true), ..unchanged }.append(&lab.path(corpus)).unwrap();
    };
    exclude("corpus", "first", 100..150);
    assert_eq!(episode_lengths(&lab.dataset("corpus", &LoadOptions::default())), [100, 450]);
    let stderr = lab.train("corpus --out next --steps 2", PLAIN);
    assert!(stderr.contains("steps left out: 50 (excluded 50)"), "{stderr}");

    let before = lab.scored_on("next");
    let run = lab.read_json("next/run.json");
    let held_out_ns = run["trained_on"]["except"][0][1]["start"].as_i64().unwrap();
    let step =
        ((held_out_ns - recording_manifest("").start_ns) / Rate::hz(20).start_ns(1)) as usize;
    exclude("corpus", "first", step..step + 20);
    assert_ne!(lab.scored_on("next"), before);

    exclude("other", "second", 10..200);
    lab.assert_refuses("eval run --corpus other", "excluded 190");
}

#[test]
fn steps_that_are_known_to_be_wrong_are_left_out_unless_their_flag_is_kept() {
    let lab = Lab::new();
    let script = [(Phase::Turn, 100), (Phase::Black, 10), (Phase::Turn, 90)];
    FakeGame::new("faulty", 1, &script).write(&lab.path("faulty")).unwrap();
    lab.add("faulty", 20, "flagged");
    // The codec may leave a trace of the last picture in the first black one.
    let kept = episode_lengths(&lab.dataset("flagged", &LoadOptions::default()));
    assert!(matches!(kept[..], [100 | 101, 90]), "{kept:?}");
    let selection = Selection { keep_flags: vec!["black".into()], ..Selection::default() };
    let keeping = LoadOptions { selection, ..LoadOptions::default() };
    assert_eq!(episode_lengths(&lab.dataset("flagged", &keeping)), [200]);
    let stderr = lab.train("flagged --out run --steps 2", PLAIN);
    assert!(stderr.contains(&format!("(black {})", 110 - kept[0])), "{stderr}");
}

#[test]
fn keeping_a_flag_brings_back_a_recording_of_which_every_step_has_it() {
    let lab = Lab::new();
    let mut late = FakeGame::new("late", 2, &[(Phase::Turn, 200)]).typing(100, "F9");
    late.lag_ms = [300; 2];
    late.write(&lab.path("late")).unwrap();
    lab.add("late", 20, "corpus");
    let learns_its_key = |run: &str, changes: &str| {
        lab.train(&format!("corpus --out {run} --steps 1"), &format!("{PLAIN}\n{changes}"));
        fs::read_to_string(lab.path(run).join("run.json")).unwrap().contains("F9")
    };
    assert!(!learns_its_key("plain", ""));
    assert!(learns_its_key("keeping", "data.keep_flags = ['out_of_sync']"));
}

#[test]
fn motion_that_is_not_raw_teaches_no_motion() {
    let lab = Lab::new();
    let manifest = recording::Manifest { raw_motion: false, ..recording_manifest("pointer") };
    write_recording_with(&lab.path("pointer"), &manifest, 12, &[]).unwrap();
    lab.add("pointer", 20, "travel");
    lab.train("travel --out run --steps 4", PLAIN);
    for row in lab.metrics("run") {
        assert!(row.values["loss_motion"] == 0.0 && row.values["loss_keys"] > 0.0, "{row:?}");
    }
    assert_eq!(lab.run("eval run").0["motion_error"], Value::Null);
}

#[test]
fn filters_do_not_change_what_is_held_out() {
    let lab = Lab::new();
    lab.curate_with_task("second", "", &[key_down("KeyA")], "corpus");
    lab.train("corpus --out all --steps 2", PLAIN);
    lab.train("corpus --out some --steps 2", &format!("{PLAIN}\ndata.testers = ['script']"));
    assert_eq!(lab.scored_on("some"), lab.scored_on("all"));
}

#[test]
fn a_fine_tuned_run_is_not_scored_on_what_its_parent_trained_on() {
    let lab = Lab::new();
    lab.train("corpus --out parent --steps 2", PLAIN);
    lab.curate_with_task("second", "", &[key_down("KeyA")], "other");
    lab.run("train other --out child --init parent --steps 2");
    lab.run("train other --out grandchild --init child --steps 2");
    let scored = |run: &str| lab.scored_on(&format!("{run} --corpus corpus"));
    assert_eq!([scored("child"), scored("grandchild")], [scored("parent"), scored("parent")]);
    lab.train("other --out unrelated --steps 2", PLAIN);
    assert_ne!(scored("unrelated"), scored("parent"));
}

#[test]
fn excluded_steps_are_never_trained_on_or_spliced_over() {
    let lab = Lab::new();
    let exclude = |steps| {
        let edit = playtrace_curator::Edit {
            episode_id: "first-0000".into(),
            steps: Some(steps),
            exclude: Some(true),
            ..Default::default()
        };
        playtrace_curator::correct_steps(&lab.path("corpus"), edit, &Collected::default()).unwrap();
        lab.dataset("corpus", &LoadOptions::default())
    };
    let dataset = exclude(100..=149);
    assert_eq!(episode_lengths(&dataset), [100, 450]);
    assert_eq!(dataset.frame_of(playtrace_loader::Position { episode: 1, step: 0 }), (0, 150));
    exclude(0..=599);
    lab.assert_refuses("train corpus --out run --config miniature.toml", "too short to train on");
}
