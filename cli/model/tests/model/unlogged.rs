//! Training and scoring on corpora that have plain video, or input that a model inferred.

use playtrace_schemas::corpus::InputSource;
use playtrace_testbed::set_input_source;

use super::*;

/// The pictures play no part in these tests, so the autoencoder hardly trains.
const QUICK: &str = "
    picture = 16
    eval_windows = 4
    text.encoder = 'none'
    history.memory = 'none'
    autoencoder = { width = 4, channels = 2, training = { steps = 1, batch = 2 } }
    model = { layers = 1, mask = 'joint' }
    training.batch = 4";
const VIDEO_STEPS: usize = 240;

impl Lab {
    /// Trains for two updates. `changes` are dotted keys. Returns stderr.
    fn train_quickly(&self, corpus: &str, run: &str, changes: &str) -> String {
        self.write("quick.toml", format!("{changes}\n{QUICK}"));
        self.run(&format!("train {corpus} --out {run} --steps 2 --config quick.toml")).1
    }

    /// Copies `corpus` as `name`, in which the input of the recording `video` is from `source`.
    fn copy_with_source(&self, corpus: &str, name: &str, source: InputSource) {
        copy_folder(&self.path(corpus), &self.path(name)).unwrap();
        set_input_source(&self.path(name), "video", 0..VIDEO_STEPS, source).unwrap();
    }
}

#[test]
fn input_that_was_not_logged_trains_by_its_weight_and_is_never_scored() {
    let lab = Lab::new();
    lab.train_quickly("corpus", "alone", "");
    lab.curate_with_task("video", "", &[key_down("F9")], "corpus");
    lab.copy_with_source("corpus", "plain", InputSource::Missing);
    lab.copy_with_source("corpus", "labelled", InputSource::Inferred);

    let stderr = lab.train_quickly("labelled", "weighted", "");
    assert!(stderr.contains("240 inferred input (at a weight of 0.5), and 0 no input"), "{stderr}");
    assert!(lab.read_json("weighted/run.json")["layout"]["keys"].to_string().contains("F9"));
    lab.train_quickly("labelled", "ignoring", "data.inferred_weight = 0");
    lab.train_quickly("plain", "unlabelled", "");
    assert_eq!(lab.distance("ignoring", "unlabelled"), 0.0);

    let frames = |run: &str| {
        let tensors = Tensor::read_safetensors(lab.path(run).join("held-out.safetensors"));
        tensors.unwrap().into_iter().find(|(name, _)| name == "frames").unwrap().1
    };
    assert!(["weighted", "unlabelled"].iter().all(|run| frames(run).equal(&frames("alone"))));
    for filter in ["--flags inferred_input", "--tester video --keep-flags inferred_input"] {
        lab.assert_refuses(&format!("eval alone --corpus labelled {filter}"), "of logged play");
    }

    for (corpus, run) in [("labelled", "unlabelled"), ("plain", "weighted")] {
        let resume = format!("train {corpus} --out {run} --resume --steps 3");
        lab.assert_refuses(&resume, "when `label` infers input or undoes that");
    }
}

#[test]
fn plain_video_alone_teaches_video_and_no_action_and_cannot_train_a_world_model() {
    let lab = Lab::new();
    set_input_source(&lab.path("corpus"), "first", 0..600, InputSource::Missing).unwrap();
    let stderr = lab.train_quickly("corpus", "run", "");
    assert!(stderr.contains("holding out nothing") && stderr.contains("no action"), "{stderr}");
    for Metrics { values, .. } in lab.metrics("run") {
        assert_eq!(["loss_motion", "loss_keys", "loss_mode"].map(|name| values[name]), [0.0; 3]);
        assert!(values["loss_video"] > 0.0);
    }
    lab.assert_refuses("eval run", "that has logged input");
    lab.assert_refuses("train corpus --model wham --out world", "infer the input with");
}
