//! The real `playtrace-model` executable, on made-up recordings and a miniature model.

mod comparing;
mod compute;
mod conditions;
mod cuda_wheels;
mod data;
mod embed;
mod idm;
mod pointer;
mod processes;
mod resuming;
mod shapes;
mod sharing;
mod simulator;
mod teaching;
mod train;
mod twin;
mod unlogged;
mod updates;
mod window;
mod world;

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use playtrace_loader::{Dataset, LoadOptions};
use playtrace_schemas::{
    Rate, Size,
    corpus::Manifest,
    document::Document,
    recording::{self, EventKind},
    run::{Metrics, read_metrics},
};
use playtrace_testbed::{
    ChildGuard, copy_folder, fixture, recording_manifest, snapshot, wait_for, write_recording,
    write_recording_with,
};
use playtrace_util::progress::Collected;
use serde_json::Value;
use tch::Tensor;

const MINIATURE: &str = "
    picture = 32
    eval_windows = 24
    autoencoder = { width = 4, channels = 2, training = { steps = 80, batch = 8, learning_rate = 0.02 } }
    training = { batch = 4, learning_rate = 0.008 }
    model.layers = 2
    model.heads = 2
    model.head_size = 8
    model.video = { width = 32, feed_forward = 32 }
    model.action = { width = 32, feed_forward = 32 }";
/// These changes leave out the parts that most tests do not need.
const PLAIN: &str = "text.encoder = 'none'\nhistory.memory = 'none'";
const TRAIN: &str = "train corpus --config miniature.toml";

/// A scratch folder with `corpus`, of one recording, and `miniature.toml`.
struct Lab(tempfile::TempDir);

impl Lab {
    fn new() -> Self {
        let lab = Self(tempfile::Builder::new().prefix("café ").tempdir().unwrap());
        lab.write("miniature.toml", MINIATURE);
        lab.curate("first", 30, 20, "corpus");
        lab
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    fn read_json(&self, name: &str) -> Value {
        serde_json::from_slice(&self.read(name)).unwrap()
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    fn copy_fixture(&self, fixture_path: &str, name: &str) {
        copy_folder(&fixture(fixture_path), &self.path(name)).unwrap();
    }

    fn curate(&self, id: &str, seconds: i64, rate: u16, corpus: &str) {
        write_recording(&self.path(id), id, seconds).unwrap();
        self.add(id, rate, corpus);
    }

    /// Adds 12 seconds in which the tester `id` was given a `task`, and began with `input`.
    fn curate_with_task(&self, id: &str, task: &str, input: &[EventKind], corpus: &str) {
        let mut manifest = recording_manifest(id);
        manifest.tester = Some(id.into());
        manifest.task = Some(task.into());
        write_recording_with(&self.path(id), &manifest, 12, input).unwrap();
        self.add(id, 20, corpus);
    }

    /// Trains the miniature model, with `changes` on top. Returns its stderr.
    fn train(&self, arguments: &str, changes: &str) -> String {
        self.configure(changes);
        self.run(&format!("train --config changed.toml {arguments}")).1
    }

    /// Writes `changed.toml`. `changes` are dotted keys, as in `model.stem = 4`.
    fn configure(&self, changes: &str) {
        self.write("changed.toml", format!("{changes}\n{MINIATURE}"));
    }

    /// Curates the recording `id` into `corpus`.
    fn add(&self, id: &str, rate: u16, corpus: &str) {
        let options = playtrace_curator::Options {
            inputs: vec![self.path(id)],
            out: self.path(corpus),
            rate: Some(Rate::hz(rate)),
            size: Some(Size::new(48, 48)),
            model_play: true,
            ..Default::default()
        };
        assert!(
            playtrace_curator::curate(&options, &Collected::default()).unwrap().failed.is_empty()
        );
    }

    fn dataset(&self, corpus: &str, options: &LoadOptions) -> Dataset {
        Dataset::open(&[self.path(corpus)], options, &Collected::default()).unwrap()
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_playtrace-model"));
        command.current_dir(self.0.path()).args(arguments.split(' '));
        command.env("OMP_NUM_THREADS", "1").env("CUDA_VISIBLE_DEVICES", "");
        command
    }

    /// Returns the JSON result, and stderr.
    fn run(&self, arguments: &str) -> (Value, String) {
        let (stdout, stderr) = succeeds(self.command(arguments).arg("--json"));
        (serde_json::from_str(&stdout).unwrap(), stderr)
    }

    #[track_caller]
    fn assert_refuses(&self, arguments: &str, phrase: &str) {
        let before = snapshot(self.0.path()).unwrap();
        assert_fails(&mut self.command(arguments), &[phrase]);
        assert!(snapshot(self.0.path()).unwrap() == before, "{arguments} changed a file");
    }

    fn metrics(&self, run: &str) -> Vec<Metrics> {
        read_metrics(&self.path(run).join("metrics.jsonl")).unwrap()
    }

    /// Returns the distance between two runs' weights, relative to their norm.
    fn distance(&self, run: &str, other: &str) -> f64 {
        let [ours, theirs] = [run, other].map(|run| {
            let file = self.path(run).join("model.safetensors");
            let mut all = Tensor::read_safetensors(file).unwrap();
            let prefixes = ["adam.", "average.", "state."];
            all.retain(|(name, _)| !prefixes.iter().any(|prefix| name.starts_with(prefix)));
            all.sort_by(|a, b| a.0.cmp(&b.0));
            Tensor::cat(&all.iter().map(|(_, weight)| weight.flatten(0, -1)).collect::<Vec<_>>(), 0)
        });
        ((ours - &theirs).norm() / theirs.norm()).double_value(&[])
    }

    /// Asserts that the weights and metrics differ only by rounding.
    #[track_caller]
    fn assert_same_model(&self, run: &str, other: &str) {
        let distance = self.distance(run, other);
        assert!(distance < 1e-4, "{run} is {distance} from {other}");
        let [ours, theirs] = [run, other].map(|run| self.metrics(run));
        assert_eq!(ours.len(), theirs.len());
        for (ours, theirs) in ours.iter().zip(&theirs) {
            let is_near = |(name, value): (_, &f64)| (value - theirs.values[name]).abs() < 1e-4;
            assert!(ours.values.iter().all(is_near), "{run}: {ours:?}, not {theirs:?}");
        }
    }

    /// Trains until the metrics have `rows` rows, and leaves it running.
    fn start(&self, arguments: &str, run: &str, rows: usize) -> ChildGuard {
        let training = ChildGuard(self.command(arguments).stderr(Stdio::null()).spawn().unwrap());
        wait_for("metrics", || Ok(self.metrics(run).len() >= rows)).unwrap();
        training
    }
}

/// Returns stdout and stderr.
#[track_caller]
fn succeeds(command: &mut Command) -> (String, String) {
    let output = command.output().unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr).into();
    assert!(output.status.success(), "{stderr}");
    (String::from_utf8(output.stdout).unwrap(), stderr)
}

#[track_caller]
fn assert_fails(command: &mut Command, phrases: &[&str]) {
    let output = command.output().unwrap();
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(1), "{stderr}");
    assert!(phrases.iter().all(|phrase| stderr.contains(phrase)), "no {phrases:?} in: {stderr}");
}

#[track_caller]
fn assert_resumed_midway(stderr: &str) {
    assert!(stderr.contains("resuming from update") && !stderr.contains("update 0 "), "{stderr}");
}

fn episode_lengths(dataset: &Dataset) -> Vec<usize> {
    dataset.episodes.iter().map(|episode| episode.rows.len()).collect()
}

fn key_down(code: &str) -> EventKind {
    EventKind::Key { code: code.into(), down: true }
}
