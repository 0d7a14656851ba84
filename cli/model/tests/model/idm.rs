//! `--model idm`.

use std::io::Write;

use playtrace_schemas::protocol::infer::{Reply, Request};
use playtrace_testbed::{FakeGame, Phase};

use super::*;

pub const MINIATURE_IDM: &str = "
    picture = 48
    model = { channels = 8, pixel_channels = 2, width = 16, layers = 1, window = 12 }
    training = { batch = 4, learning_rate = 0.01 }";

impl Lab {
    fn train_idm(&self, arguments: &str, changes: &str) -> (Value, String) {
        self.write("idm.toml", format!("{changes}\n{MINIATURE_IDM}"));
        self.run(&format!("train --model idm --config idm.toml {arguments}"))
    }

    /// Returns the model's replies to the requests for these pictures.
    fn infer(&self, run: &str, requests: &[&[u8]]) -> Vec<Reply> {
        let mut lines = fs::File::create(self.path("requests")).unwrap();
        for &pictures in requests {
            let request = serde_json::to_string(&Request { pictures: pictures.into() }).unwrap();
            writeln!(lines, "{request}").unwrap();
        }
        let stdin = fs::File::open(self.path("requests")).unwrap();
        let (stdout, _) = succeeds(self.command(&format!("infer {run}")).stdin(stdin));
        let replies = stdout.lines().map(|line| serde_json::from_str(line).unwrap());
        replies.filter(|reply| !matches!(reply, Reply::Note(_))).collect()
    }
}

#[test]
fn it_reads_the_turns_in_a_world_that_it_never_saw() {
    let lab = Lab::new();
    // The player turns with a mouse in one pair of worlds, and with a stick in the other.
    for (device, menu_key, axis) in
        [("mouse", "Escape", "mouse right"), ("pad", "start", "axis right_x")]
    {
        for (part, seed, steps) in [("train", 1, 300), ("test", 2, 100)] {
            let id = format!("{device}-{part}");
            let game = FakeGame::new(&id, seed, &[(Phase::Turn, steps), (Phase::Stand, 10)]);
            FakeGame { menu_key, ..game }.write(&lab.path(&id)).unwrap();
            lab.add(&id, 20, &format!("{id}-corpus"));
        }
        lab.train_idm(&format!("{device}-train-corpus --out {device} --steps 150"), "");
        let (scores, _) = lab.run(&format!("eval {device} --corpus {device}-test-corpus"));
        let turn = &scores["axes"][0];
        let score = |method: &str, measure: &str| turn[method][measure].as_f64().unwrap();
        assert!(turn["name"] == axis && score("model", "r") > 0.93, "{scores}");
        assert!((0.85..1.15).contains(&score("model", "scale")), "{scores}");
        assert!(score("past_only", "r") < 0.75 && turn["commonest"]["r"].is_null(), "{scores}");
    }
    assert!(lab.run("eval mouse").0["steps"]["gameplay"].as_u64().unwrap() > 10);
    assert!(lab.path("mouse/eval/predictions.png").exists());

    // An untrained world model obeys nothing, while the judge finds the real turns in its tokens.
    let world = "picture = 48
        eval.frames = 4
        tokenizer = { width = 8, perceptual = 0, training = { steps = 150, batch = 8, learning_rate = 0.01 } }
        model = { layers = 2, width = 32, heads = 2, feed_forward = 32, context = 2 }
        refiner.layers = 1";
    lab.write("world.toml", world);
    lab.run("train mouse-train-corpus --model whamm --config world.toml --out world --steps 1");
    let (scores, _) = lab.run("eval world --corpus mouse-test-corpus --encoder none --with mouse");
    let turn = &scores["obedience"]["axes"][0][1];
    let [model, floor] = ["model", "floor"].map(|whose| turn[whose].as_f64().unwrap());
    assert!(floor > 0.6 && model < 0.45, "{scores}");

    // Requests that overlap by the context give the answers of one long request.
    let dataset = lab.dataset("mouse-test-corpus", &LoadOptions::default());
    let pictures = dataset.videos[0].pictures(0..20, Size::new(48, 48)).unwrap();
    let later = &pictures[pictures.len() / 2..];
    let [Reply::About(about), Reply::Steps(all), Reply::Steps(half)] =
        &lab.infer("mouse", &[&pictures, later])[..]
    else {
        panic!("the model did not describe itself and answer twice")
    };
    assert_eq!((about.context, all.len(), half.len()), (2, 20, 10));
    for (whole, part) in all[10..].iter().zip(half).skip(about.context) {
        let [whole, part] = [whole, part].map(|step| step.gameplay.as_ref().unwrap());
        assert!((whole.input.mouse[0] - part.input.mouse[0]).abs() < 0.05, "{whole:?} {part:?}");
        assert!((0.0..=1.0).contains(&whole.confidence));
    }
    assert!(all[0].gui.is_none(), "the model saw no menu");
}

#[test]
fn a_run_that_is_split_up_uncached_or_resumed_comes_to_the_same_weights() {
    let lab = Lab::new();
    lab.train_idm("corpus --out whole --steps 4", "compute.cache = 'always'");
    let lean = "compute = { accumulate = 2, recompute = true, cache = 'never' }";
    lab.train_idm("corpus --out lean --steps 4", lean);
    lab.assert_same_model("lean", "whole");

    fs::remove_file(lab.path("lean/model.safetensors")).unwrap();
    lab.run("train --out lean --resume");
    lab.assert_same_model("lean", "whole");
    let (_, stderr) = lab.run("train corpus --out tuned --init whole --steps 1");
    assert!(stderr.contains("100% of the weights"), "{stderr}");

    lab.assert_refuses("play whole --env vizdoom:basic", "cannot play");
    lab.assert_refuses("eval whole --with whole", "for world models");
    lab.copy_fixture("v2/wham", "wham");
    lab.assert_refuses("infer wham", "--model idm");
}

/// A change to the optical flow would silently spoil every stored run.
#[test]
fn a_stored_run_gives_the_scores_that_it_gave() {
    let lab = Lab(tempfile::tempdir().unwrap());
    lab.copy_fixture("v5/idm", "run");
    let stored = lab.read_json("run/eval/scores.json");
    let (scores, _) = lab.run("eval run");
    for measure in ["r", "scale"] {
        let [then, now] = [&stored, &scores].map(|all| all["axes"][0]["model"][measure].as_f64());
        assert!((then.unwrap() - now.unwrap()).abs() < 0.02, "{stored} {scores}");
    }
}
