//! The settings under `[compute]`, which must not change the model, and the estimate of its cost.

use super::*;

#[test]
fn passes_recomputing_and_no_cache_give_the_same_model() {
    let lab = Lab::new();
    let train = |run: &str, compute: &str| {
        let arguments = format!("corpus --out {run} --steps 12");
        lab.train(&arguments, &format!("model.stem = 2\ncompute = {{ {compute} }}"))
    };
    assert!(!train("plain", "").contains("not cached"));
    for (run, compute) in [
        ("passes", "accumulate = 3"),
        ("again", "recompute = true"),
        ("decoded", "cache = 'never'"),
    ] {
        let stderr = train(run, compute);
        assert_eq!(stderr.contains("not cached"), run == "decoded");
        assert_eq!(stderr.contains("takes 2 passes of up to 2 windows"), run == "passes");
        lab.assert_same_model(run, "plain");
    }
    assert!(!lab.path("decoded/cache").exists());
    assert!(train("rounded", "precision = 'bf16'").contains("only emulates bf16"));
    let distance = lab.distance("rounded", "plain");
    assert!(1e-4 < distance && distance < 0.05, "{distance}");
}

#[test]
fn a_cache_that_is_cut_off_or_changed_is_made_again() {
    let lab = Lab::new();
    lab.train("corpus --out run --steps 2", "compute.cache = 'always'");
    let cache = snapshot(&lab.path("run/cache")).unwrap();
    let file = lab.path("run/cache").join(cache.keys().next().unwrap());
    fs::write(&file, "torn").unwrap();
    lab.run("train --out run --resume --steps 3");
    assert!(snapshot(&lab.path("run/cache")).unwrap() == cache);

    fs::write(&file, Vec::from_iter(fs::read(&file).unwrap().iter().map(|byte| byte ^ 1))).unwrap();
    assert_fails(
        &mut lab.command("train --out run --resume --steps 4"),
        &["damaged; add --resume"],
    );
    lab.run("train --out run --resume --steps 4");
    assert!(snapshot(&lab.path("run/cache")).unwrap() == cache);
}

#[test]
fn averaging_changes_what_is_evaluated_and_not_what_is_trained() {
    let lab = Lab::new();
    lab.train("corpus --out plain --steps 20", "");
    lab.train("corpus --out averaged --steps 20", "weight_averaging = 0.9");
    assert_eq!(lab.distance("averaged", "plain"), 0.0);
    let [plain, averaged] = ["plain", "averaged"]
        .map(|run| lab.run(&format!("eval {run}")).0["video_psnr"].as_f64().unwrap());
    assert!(plain != averaged && (plain - averaged).abs() < 1.0, "{plain}, {averaged}");
}

#[test]
fn a_dry_run_counts_any_size_and_writes_nothing() {
    let lab = Lab::new();
    let before = snapshot(lab.0.path()).unwrap();
    let parameters = |arguments: &str| {
        lab.run(&format!("train corpus --dry-run {arguments}")).0["parameters"].as_u64().unwrap()
    };
    let miniature = parameters("--out run --config miniature.toml");
    assert!((50_000_000..100_000_000).contains(&parameters("--preset small")));
    assert!((300_000_000..900_000_000).contains(&parameters("--preset base")));
    let paper = concat!(env!("CARGO_MANIFEST_DIR"), "/../../trainer/recipes/paper.toml");
    let mut dry_run = lab.command("train corpus --dry-run --json --preset base --config");
    let estimate: Value = serde_json::from_str(&succeeds(dry_run.arg(paper)).0).unwrap();
    assert_eq!(estimate["parameters"].as_u64().unwrap() / 100_000_000, 46, "{estimate}");
    let [one, eight] = [0, 1].map(|index| &estimate["on_80_gb_gpus"][index]);
    let bytes = |plan: &Value| plan["fixed_bytes"].as_f64().unwrap();
    assert!(bytes(one) > 73e9 && bytes(eight) < 55e9 && eight["fits"] == true, "{estimate}");
    dry_run.args(["--processes", "8", "--gpu-memory", "80"]);
    let asked: Value = serde_json::from_str(&succeeds(&mut dry_run).0).unwrap();
    assert!(
        eight.as_object().unwrap().iter().all(|(name, value)| asked[name] == *value),
        "{asked}"
    );
    assert_eq!(asked["windows_per_step"], 8 * 44);
    lab.write("none.toml", "compute.accumulate = 0");
    lab.assert_refuses("train corpus --dry-run --config none.toml", "\"auto\" or a whole number");
    fs::remove_file(lab.path("none.toml")).unwrap();
    assert!(snapshot(lab.0.path()).unwrap() == before);
    assert_eq!(lab.run(&format!("{TRAIN} --out run --steps 1")).0["parameters"], miniature);
}

#[test]
fn a_model_too_large_for_the_memory_is_refused_before_anything_is_written() {
    let lab = Lab::new();
    let vast = "model.layers = 400\nmodel.video = { width = 30000, feed_forward = 30000 }";
    lab.write("vast.toml", vast);
    lab.assert_refuses("train corpus --out run --config vast.toml", "choose a smaller --preset");
}

#[test]
fn running_out_of_memory_gives_advice_and_keeps_the_checkpoint() {
    let lab = Lab::new();
    lab.train("corpus --out run --steps 1", "");
    let checkpoint = lab.read("run/model.safetensors");
    let mut larger = lab.read_json("run/run.json");
    larger["config"]["training"]["batch"] = 4000.into();
    larger["config"]["compute"]["accumulate"] = 1.into();
    // Version 2 has no checksum, and so can be edited.
    larger["version"] = 2.into();
    larger.as_object_mut().unwrap().remove("checksum");
    lab.write("run/run.json", larger.to_string());
    let model = lab.command("train --out run --resume --steps 2");
    let mut limited = Command::new("prlimit");
    limited.arg("--data=1000000000").arg(model.get_program()).args(model.get_args());
    limited.envs([("OMP_NUM_THREADS", "1"), ("RAYON_NUM_THREADS", "1")]);
    limited.env("CUDA_VISIBLE_DEVICES", "").current_dir(lab.0.path());
    assert_fails(&mut limited, &["libtorch failed", "compute.accumulate"]);
    assert!(lab.read("run/model.safetensors") == checkpoint);
}

#[test]
fn a_run_that_diverges_keeps_its_checkpoint_and_goes_on_at_a_lower_rate() {
    let lab = Lab::new();
    lab.train("corpus --out run --steps 3", "");
    let checkpoint = lab.read("run/model.safetensors");
    let resume = |rate: &str, steps: u64| {
        lab.write("rate.toml", format!("training.learning_rate = {rate}"));
        lab.command(&format!("train --out run --resume --steps {steps} --config rate.toml"))
    };
    // In the second case, no later update shows what the last one did to the weights.
    for (steps, failure) in [(9, "diverged at update 5"), (4, "diverged at update 4")] {
        assert_fails(&mut resume("1e30", steps), &[failure, "lower learning_rate"]);
        assert!(lab.read("run/model.safetensors") == checkpoint);
    }
    assert!(succeeds(&mut resume("1e-3", 9)).1.contains("resuming from update 3 "));
    assert_eq!(lab.metrics("run").len(), 9);
}
