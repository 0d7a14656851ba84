//! The real `playtrace-model` executable, on made-up recordings and a miniature model.

mod compute;
mod conditions;
mod data;
mod processes;
mod sharing;
mod simulator;
mod train;
mod twin;
mod window;
mod world;

use std::{
    fs,
    path::PathBuf,
    process::{Command, Output, Stdio},
};

use playtrace_schemas::{
    Rate, Size,
    corpus::Manifest,
    document::Document,
    recording::{self, EventKind},
    run::{Metrics, read_metrics},
};
use playtrace_testbed::{
    Owned, copy_folder, fixture, recording_manifest, snapshot, wait_for, write_recording,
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
        self.add(id, rate, corpus);
    }

    /// Adds 12 seconds in which the tester `id` was told a `task`, and began with `input`.
    fn curate_told(&self, id: &str, task: &str, input: &[EventKind], corpus: &str) {
        let (tester, task) = (Some(id.into()), Some(task.into()));
        let manifest = recording::Manifest { tester, task, ..recording_manifest(id) };
        write_recording_with(&self.path(id), &manifest, 12, input).unwrap();
        self.add(id, 20, corpus);
    }

    /// Trains the miniature model, with `changes` on top. Returns what was said.
    fn train(&self, arguments: &str, changes: &str) -> String {
        self.configure(changes);
        self.run(&format!("train --config changed.toml {arguments}")).1
    }

    /// Writes `changed.toml`. `changes` are dotted keys, as in `model.stem = 4`.
    fn configure(&self, changes: &str) {
        fs::write(self.path("changed.toml"), format!("{changes}\n{MINIATURE}")).unwrap();
    }

    fn add(&self, id: &str, rate: u16, corpus: &str) {
        let (inputs, out) = (vec![self.path(id)], self.path(corpus));
        let (rate, size) = (Some(Rate::hz(rate)), Some(Size::new(48, 48)));
        let options = playtrace_curator::Options {
            inputs,
            out,
            rate,
            size,
            model_play: true,
            ..Default::default()
        };
        assert_eq!(
            playtrace_curator::curate(&options, &Collected::default()).unwrap().failed.len(),
            0
        );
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

    /// Between the weights of two runs, as a share of their size.
    fn distance(&self, run: &str, other: &str) -> f64 {
        let [ours, theirs] = [run, other].map(|run| {
            let mut all =
                Tensor::read_safetensors(self.path(run).join("model.safetensors")).unwrap();
            all.retain(|(name, _)| {
                !["adam.", "average.", "state."].iter().any(|it| name.starts_with(it))
            });
            all.sort_by(|a, b| a.0.cmp(&b.0));
            Tensor::cat(&all.iter().map(|(_, weight)| weight.flatten(0, -1)).collect::<Vec<_>>(), 0)
        });
        ((ours - &theirs).norm() / theirs.norm()).double_value(&[])
    }

    /// In weights and in metrics, but for rounding.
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
    fn start(&self, arguments: &str, run: &str, rows: usize) -> Owned {
        let training = Owned(self.command(arguments).stderr(Stdio::null()).spawn().unwrap());
        wait_for("metrics", || Ok(self.metrics(run).len() >= rows)).unwrap();
        training
    }
}

fn key_down(code: &str) -> EventKind {
    EventKind::Key { code: code.into(), down: true }
}
