//! `--model wham` and `whamm`.

use super::{simulator::steps_held, *};

pub const MINIATURE_WORLD: &str = "
    picture = 32
    eval = { clips = 12, frames = 4 }
    tokenizer.width = 4
    tokenizer.codes = 64
    tokenizer.channels = 4
    tokenizer.training = { steps = 300, batch = 8, learning_rate = 0.01 }
    training.learning_rate = 0.01
    model = { layers = 2, width = 32, heads = 2, feed_forward = 32, context = 5 }
    refiner.layers = 1";
const NO_PERCEPTUAL: &str = "tokenizer.perceptual = 0";

impl Lab {
    fn configure_world(&self, changes: &str) -> &'static str {
        self.write("world.toml", format!("{changes}\n{MINIATURE_WORLD}"));
        "train corpus --config world.toml"
    }

    fn train_world(&self, arguments: &str, changes: &str) -> (Value, String) {
        self.run(&format!("{} {arguments}", self.configure_world(changes)))
    }
}

fn learns_the_game_and_its_player(model: &str, changes: &str) {
    let lab = Lab::new();
    let (report, _) = lab.train_world(
        &format!("--out run --model {model} --steps 500"),
        &format!("{NO_PERCEPTUAL}\n{changes}"),
    );
    assert!(report["tokenizer"]["psnr"].as_f64().unwrap() > 24.0, "{report}");
    assert!(lab.metrics("run").len() >= 20);

    let (scores, _) = lab.run("eval run --encoder none");
    let score = |measure: &str, whose: &str| scores[measure][whose].as_f64().unwrap();
    let gain = |measure| score(measure, "model") - score(measure, "baseline");
    assert!(gain("psnr") > 0.0 && gain("wasserstein_distance") < 0.0, "{scores}");
    assert!(scores["frechet_distance"].is_null() && lab.path("run/eval/predictions.png").exists());

    let inputs = lab.simulate("run --temperature 0");
    assert!(steps_held(&inputs[..36], "KeyW") >= 30, "{inputs:?}");
    assert!(steps_held(&inputs[44..56], "KeyW") <= 2, "{inputs:?}");
    assert_eq!(inputs[20]["mouse"][0], 5.0);
}

#[test]
fn wham_learns_the_game_and_its_player() {
    learns_the_game_and_its_player("wham", "");
}

#[test]
fn whamm_learns_the_game_and_its_player() {
    learns_the_game_and_its_player("whamm", "");
}

#[test]
fn whamm_with_motion_compensation_learns_the_game_and_its_player() {
    learns_the_game_and_its_player("whamm", "flow.width = 4");
}

#[test]
fn a_run_that_is_stopped_split_up_or_uncached_comes_to_the_same_weights() {
    let lab = Lab::new();
    lab.train_world("--out seed --model whamm --steps 1", NO_PERCEPTUAL);
    let arguments = "--init seed --steps 20";
    let (_, stderr) = lab.train_world(&format!("--out plain {arguments}"), "");
    assert!(stderr.contains("100% of the weights"), "{stderr}");
    let compute = "compute = { accumulate = 2, recompute = true, cache = 'never' }";
    lab.train_world(&format!("--out lean {arguments}"), compute);
    let train = lab.configure_world("training.batch = 2");
    lab.mpirun(2, &format!("{train} --out shared {arguments}"));
    for other in ["lean", "shared"] {
        assert!(lab.distance(other, "plain") < 1e-3, "{other}");
    }

    let train = format!("{} --init seed --steps 200", lab.configure_world(""));
    drop(lab.start(&format!("{train} --out stopped"), "stopped", 3));
    assert_resumed_midway(&lab.run("train --out stopped --resume").1);
    lab.run(&format!("{train} --out unbroken"));
    lab.assert_same_model("stopped", "unbroken");
}

#[test]
fn the_least_context_and_clips_are_enough() {
    let lab = Lab::new();
    let least = MINIATURE_WORLD
        .replace("context = 5", "context = 1")
        .replace("frames = 4", "frames = 2")
        .replace("steps = 300", "steps = 2")
        .replace("refiner.layers = 1", NO_PERCEPTUAL);
    lab.write("least.toml", &least);
    let train = "train corpus --config least.toml --steps 2 --model";
    lab.assert_refuses(&format!("{train} whamm --out whamm"), "refiner.layers must be fewer");
    lab.run(&format!("{train} wham --out wham"));
    lab.write("least.toml", least + "\nrefiner.layers = 1");
    lab.run(&format!("{train} whamm --out whamm"));
    for run in ["wham", "whamm"] {
        let (scores, _) = lab.run(&format!("eval {run} --encoder none"));
        assert!(scores["turns"]["floor"].is_null() && scores["persistency_5"].is_null());
        assert!(scores["turns"]["model"].is_number(), "{scores}");
        assert_eq!(lab.simulate(run).len(), simulator::STEPS);
    }
}

#[test]
fn the_tokenizer_learns_with_a_perceptual_and_a_late_adversarial_loss() {
    let lab = Lab::new();
    lab.train_world("--out run --model wham --steps 1", "tokenizer.adversarial = 0.01");
    let rows = read_metrics(&lab.path("run/autoencoder.jsonl")).unwrap();
    let [first, last] = [&rows[0], &rows[rows.len() - 1]].map(|row| &row.values);
    let perceptual = last["loss_perceptual"];
    assert!(0.0 < perceptual && perceptual < first["loss_perceptual"] / 2.0);
    assert!(first["loss_critic"] == 0.0 && last["loss_critic"] > 0.0);
}

#[test]
fn stored_runs_of_doom_turn_mostly_as_they_are_told() {
    let lab = Lab::new();
    for run in ["wham", "whamm"] {
        lab.copy_fixture(&format!("v2/{run}"), run);
        let (scores, _) = lab.run(&format!("eval {run} --encoder none"));
        assert!(scores["turns"]["model"].as_f64().unwrap() >= 0.7, "{scores}");
    }
}

#[test]
fn stored_runs_are_scored_by_dino_and_what_is_for_another_model_is_refused() {
    let lab = Lab::new();
    for (stored, run) in [("v2/wham", "wham"), ("v2/whamm", "whamm"), ("v2/run", "wam")] {
        lab.copy_fixture(stored, run);
    }
    let (scores, _) = lab.run("eval wham");
    assert_eq!(scores["encoder"], "facebook/dinov2-small");
    assert!(scores["frechet_distance"]["floor"].as_f64().unwrap() > 0.0 && scores["fvd"].is_null());
    let tokenized = |rival: &str| scores["tokenized_distance"][rival].as_f64().unwrap();
    assert!(tokenized("floor") < 1e-6 && tokenized("model").min(tokenized("baseline")) > 1.0);
    assert_eq!(lab.run("eval whamm --corpus corpus --encoder none").0["corpus"], "corpus");

    lab.write("odd.toml", "tokenizer.encoder = './none'");
    for (arguments, phrase) in [
        ("eval wham --lasi", "is not GameWAM"),
        ("eval wham --i3d odd.toml", "odd.toml is no TorchScript"),
        ("eval wham --encoder ./wam", "it is no DINOv2"),
        ("eval wam --encoder none", "are for world models"),
        ("play whamm --env exec:none --sampler paper", "are for GameWAM"),
        ("dream wam", "no world to play in"),
        ("train corpus --out new --init wham --model whamm", "is a run of --model wham;"),
        ("train corpus --out new --init wham --preset small", "another picture or tokenizer"),
        ("train --out wam --resume --model wham", "is a run of --model wam;"),
        ("train corpus --out new --model wham --config miniature.toml", "is no setting"),
        ("train corpus --out new --model wham --config odd.toml", "tokenizer.perceptual to 0"),
    ] {
        lab.assert_refuses(arguments, phrase);
    }
}

#[test]
fn a_failed_download_is_an_error_that_names_the_way_to_do_without() {
    let lab = Lab::new();
    lab.copy_fixture("v2/whamm", "stored");
    let train = format!("{} --out run --model wham --steps 1", lab.configure_world(""));
    assert_fails(&mut lab.offline(&train), &["404", "tokenizer.perceptual"]);
    assert_fails(&mut lab.offline("eval stored"), &["404", "or none"]);
    assert!(!lab.path("run").exists());
}

#[test]
fn a_stored_world_with_a_wide_picture_evaluates_as_it_did_and_resumes() {
    let lab = Lab::new();
    for path in ["v4/corpus", "v7/whamm"] {
        lab.copy_fixture(path, path);
    }
    let psnr = |scores: &Value| scores["tokenizer"]["psnr"].as_f64().unwrap();
    let stored = psnr(&lab.read_json("v7/whamm/eval/scores.json"));
    assert!((psnr(&lab.run("eval v7/whamm --encoder none").0) - stored).abs() < 0.2);
    lab.run("train --out v7/whamm --resume --steps 52");
    assert_eq!(lab.metrics("v7/whamm").last().unwrap().step, 52);
}
