//! The real `playtrace-model` executable, on made-up recordings and a miniature model.

use std::{
    fs,
    path::PathBuf,
    process::{Command, Output, Stdio},
};

use playtrace_schemas::{
    Rate, Size,
    corpus::Manifest,
    document::Document,
    progress::Collected,
    run::{Metrics, read_metrics},
};
use playtrace_testbed::{Owned, copy_folder, fixture, snapshot, wait_for, write_recording};
use serde_json::Value;

const MINIATURE: &str = "
    picture = 32
    eval_windows = 24
    autoencoder = { width = 4, channels = 2, training = { steps = 80, batch = 8, learning_rate = 0.02 } }
    training = { batch = 4, learning_rate = 0.008 }
    [model]
    layers = 2
    heads = 2
    head_size = 8
    video = { width = 32, feed_forward = 32 }
    action = { width = 32, feed_forward = 32 }";
const TRAIN: &str = "train corpus --config miniature.toml";

/// A scratch folder with `corpus`, of one recording, and `miniature.toml`.
struct Lab(tempfile::TempDir);

impl Lab {
    fn new() -> Self {
        let lab = Self(tempfile::Builder::new().prefix("café ").tempdir().unwrap());
        fs::write(lab.path("miniature.toml"), MINIATURE).unwrap();
        lab.curate("first", 30, 20, "corpus");
        lab
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn curate(&self, id: &str, seconds: i64, rate: u16, corpus: &str) {
        write_recording(&self.path(id), id, seconds).unwrap();
        let (inputs, out) = (vec![self.path(id)], self.path(corpus));
        let (rate, size) = (Some(Rate::hz(rate)), Some(Size::new(48, 48)));
        let options = playtrace_curator::Options { inputs, out, rate, size, ..Default::default() };
        assert_eq!(playtrace_curator::curate(&options, &Collected::default()).unwrap().curated, 1);
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_playtrace-model"));
        command.current_dir(self.0.path()).args(arguments.split(' '));
        command.env("OMP_NUM_THREADS", "1").env("CUDA_VISIBLE_DEVICES", "");
        command
    }

    /// Returns the result, and what was said on the way.
    fn run(&self, arguments: &str) -> (Value, String) {
        let Output { status, stdout, stderr } =
            self.command(arguments).arg("--json").output().unwrap();
        let said = String::from_utf8(stderr).unwrap();
        assert!(status.success(), "{said}");
        (serde_json::from_slice(&stdout).unwrap(), said)
    }

    #[track_caller]
    fn assert_refuses(&self, arguments: &str, phrase: &str) {
        let before = snapshot(self.0.path()).unwrap();
        let Output { status, stderr, .. } = self.command(arguments).output().unwrap();
        let said = String::from_utf8(stderr).unwrap();
        assert!(status.code() == Some(1) && said.contains(phrase), "no {phrase:?} in: {said}");
        assert!(snapshot(self.0.path()).unwrap() == before, "{arguments} changed a file");
    }

    fn metrics(&self, run: &str) -> Vec<Metrics> {
        read_metrics(&self.path(run).join("metrics.jsonl")).unwrap()
    }

    /// Trains until the metrics have `rows` rows, and leaves it running.
    fn start(&self, arguments: &str, run: &str, rows: usize) -> Owned {
        let training = Owned(self.command(arguments).stderr(Stdio::null()).spawn().unwrap());
        wait_for("metrics", || Ok(self.metrics(run).len() >= rows)).unwrap();
        training
    }
}

#[test]
fn a_small_corpus_trains_and_the_run_alone_is_evaluated() {
    let lab = Lab::new();
    let (_, said) = lab.run(&format!("{TRAIN} --out run --steps 600"));
    assert!(
        said.contains("device: cpu") && said.contains("too small to fill its splits"),
        "{said}"
    );
    let metrics = lab.metrics("run");
    assert_eq!((metrics.len(), metrics[49].step), (50, 600));
    for loss in ["loss", "loss_video", "loss_motion", "loss_keys", "loss_mode"] {
        assert!(metrics[49].values[loss] < 0.8 * metrics[0].values[loss], "{loss}");
    }

    let (mut with_corpus, _) = lab.run("eval run --corpus corpus");
    assert_eq!(with_corpus["corpus"].take(), "corpus");
    fs::remove_dir_all(lab.path("corpus")).unwrap();
    let (scores, _) = lab.run("eval run");
    assert_eq!(scores, with_corpus);
    assert!(
        scores["steps"]["gameplay"].as_u64() > Some(0) && scores["steps"]["gui"].as_u64() > Some(0)
    );
    // In the made-up game the picture tells the time, so actions and modes can be foreseen.
    let of = |name: &str| {
        (scores[name].as_f64().unwrap(), scores["baselines"]["constant"][name].as_f64().unwrap())
    };
    for (model, constant) in ["key_f1", "mode_accuracy", "video_psnr"].map(of) {
        assert!(model > constant, "{scores:#}");
    }
    assert!(of("motion_error").0 < of("motion_error").1, "{scores:#}");
    assert!(fs::read(lab.path("run/eval/predictions.png")).unwrap().starts_with(b"\x89PNG"));
}

#[test]
fn a_run_that_is_stopped_killed_and_resumed_equals_an_unbroken_one() {
    let lab = Lab::new();
    let train = format!("{TRAIN} --steps 400 --seed 5 --out");
    lab.run(&format!("{train} unbroken"));

    drop(lab.start(&format!("{train} broken"), "broken", 2));
    let rows_at_checkpoint = lab.metrics("broken").len();
    let mut killed = lab.start("train --out broken --resume", "broken", rows_at_checkpoint + 2);
    killed.0.kill().unwrap();
    killed.0.wait().unwrap();
    assert!(lab.metrics("broken").len() < 50, "it was cut short");
    fs::remove_dir_all(lab.path("broken/cache")).unwrap();
    let (_, said) = lab.run(&format!("{train} broken --resume"));
    assert!(said.contains("resuming from step") && !said.contains("from step 0 "), "{said}");

    assert_eq!(lab.metrics("broken"), lab.metrics("unbroken"));
    assert!(snapshot(&lab.path("broken")).unwrap() == snapshot(&lab.path("unbroken")).unwrap());
}

#[test]
fn mistakes_are_explained_and_nothing_is_overwritten() {
    let lab = Lab::new();
    lab.run(&format!("{TRAIN} --out run --steps 3"));
    lab.curate("slow", 8, 10, "slow-corpus");
    lab.curate("brief", 1, 20, "brief-corpus");
    lab.curate("other", 3, 20, "other-corpus");
    for folder in ["empty", "photos"] {
        fs::create_dir(lab.path(folder)).unwrap();
    }
    Manifest::default().write(&lab.path("empty")).unwrap();
    fs::write(lab.path("photos/cat.jpg"), "purr").unwrap();
    for (arguments, phrase) in [
        ("train typo --out new", "typo does not exist"),
        ("train first --out new", "first holds a recording; give a corpus"),
        ("train empty --out new", "empty is an empty corpus"),
        ("train brief-corpus --out new", "the longest has 20"),
        ("train corpus slow-corpus --out new", "--rate 10"),
        ("train corpus --out new --preset huge", "choose from: tiny"),
        ("train corpus --out new --config typo.toml", "typo.toml"),
        ("train corpus --out new --device cuda", "CUDA cannot be used: "),
        ("train corpus --out new --resume", "no run to resume"),
        ("train corpus --out run", "add --resume"),
        ("train corpus --out first", "first holds a recording"),
        ("train corpus --out corpus", "corpus holds a corpus"),
        ("train corpus --out photos", "photos holds other files"),
        ("train corpus --out run --resume --seed 9", "another --seed"),
        ("train corpus --out run --resume --steps 2", "already at step 3"),
        ("train other-corpus --out run --resume", "is not the data that run began with"),
        ("eval typo", "typo does not exist"),
        ("eval corpus", "corpus holds a corpus; give a run"),
        ("eval run --corpus slow-corpus", "curate it with --rate 20"),
    ] {
        lab.assert_refuses(arguments, phrase);
    }
    assert!(!lab.path("new").exists());

    let video = fs::read_dir(lab.path("corpus/video")).unwrap().next().unwrap().unwrap().path();
    fs::write(&video, "another").unwrap();
    lab.assert_refuses("eval run --corpus corpus", ".mp4 has changed since it was curated");
    fs::remove_file(video).unwrap();
    lab.assert_refuses("train corpus --out new", ".mp4 is missing");

    fs::write(lab.path("run/model.safetensors"), "torn").unwrap();
    lab.assert_refuses("eval run", "model.safetensors is missing or damaged");
}

#[test]
fn a_version_1_run_evaluates_and_resumes() {
    let lab = Lab::new();
    copy_folder(&fixture("v1"), &lab.path("v1")).unwrap();
    let stored: Value =
        serde_json::from_slice(&fs::read(lab.path("v1/run/eval/scores.json")).unwrap()).unwrap();
    let (scores, _) = lab.run("eval v1/run");
    for name in ["motion_error", "video_psnr", "autoencoder_psnr"] {
        let ratio = scores[name].as_f64().unwrap() / stored[name].as_f64().unwrap();
        assert!((ratio - 1.0).abs() < 0.01, "{name}");
    }
    lab.run("train v1/corpus --out v1/run --resume --steps 202");
    assert_eq!(lab.metrics("v1/run").last().unwrap().step, 202);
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
        playtrace_curator::correct(&lab.path("corpus"), edit, &Collected::default()).unwrap();
        playtrace_loader::Dataset::open(&[lab.path("corpus")], &Collected::default()).unwrap()
    };
    let dataset = exclude(100..=149);
    let lengths: Vec<usize> = dataset.episodes.iter().map(|episode| episode.rows.len()).collect();
    assert_eq!(lengths, [100, 450]);
    assert_eq!(dataset.frame_of(playtrace_loader::Position { episode: 1, step: 0 }), (0, 150));
    exclude(0..=599);
    lab.assert_refuses("train corpus --out run --config miniature.toml", "too short to train on");
}
