//! Training, resuming and evaluating GameWAM.

use super::*;

#[test]
fn a_small_corpus_trains_and_the_run_alone_is_evaluated() {
    let lab = Lab::new();
    let (_, stderr) = lab.run(&format!("{TRAIN} --out run --steps 600"));
    assert!(stderr.contains("device: cpu") && stderr.contains("too small to fill its"), "{stderr}");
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
    assert!(["gameplay", "gui"].iter().all(|mode| scores["steps"][mode].as_u64() > Some(0)));
    // In the made-up game the picture tells the time, so actions and modes can be foreseen.
    let gain = |name: &str| {
        scores[name].as_f64().unwrap() - scores["baselines"]["constant"][name].as_f64().unwrap()
    };
    for name in ["key_f1", "mode_accuracy", "video_psnr"] {
        assert!(gain(name) > 0.0, "{scores:#}");
    }
    assert!(gain("motion_error") < 0.0, "{scores:#}");
    assert!(lab.read("run/eval/predictions.png").starts_with(b"\x89PNG"));
}

#[test]
fn a_run_that_is_stopped_killed_and_resumed_equals_an_unbroken_one() {
    let lab = Lab::new();
    let train = format!("{TRAIN} --steps 200 --seed 5 --out");
    lab.run(&format!("{train} unbroken"));

    drop(lab.start(&format!("{train} broken"), "broken", 2));
    let rows_at_checkpoint = lab.metrics("broken").len();
    let mut killed = lab.start("train --out broken --resume", "broken", rows_at_checkpoint + 2);
    killed.0.kill().unwrap();
    killed.0.wait().unwrap();
    assert!(lab.metrics("broken").len() < 50, "it was cut short");
    fs::remove_dir_all(lab.path("broken/cache")).unwrap();
    assert_resumed_midway(&lab.run(&format!("{train} broken --resume")).1);

    assert_eq!(lab.metrics("broken"), lab.metrics("unbroken"));
    let [broken, unbroken] = ["broken", "unbroken"].map(|run| {
        let mut files = snapshot(&lab.path(run)).unwrap();
        files.retain(|path, _| !path.to_string_lossy().contains("tfevents"));
        files
    });
    assert!(broken == unbroken);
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
    lab.write("photos/cat.jpg", "purr");
    for (arguments, phrase) in [
        ("train typo --out new", "typo does not exist"),
        ("train first --out new", "first holds a recording; give a corpus"),
        ("train empty --out new", "empty is an empty corpus"),
        ("train brief-corpus --out new", "the longest has 20"),
        ("train corpus slow-corpus --out new", "--rate 10"),
        ("train corpus --out new --preset huge", "choose from: tiny"),
        ("train corpus --out new --config typo.toml", "typo.toml does not exist; check the path"),
        ("train corpus --out new --device cuda", "CUDA cannot be used: "),
        ("train corpus --out new --resume", "no run to resume"),
        ("train corpus --out run", "add --resume"),
        ("train corpus --out first", "first holds a recording"),
        ("train corpus --out corpus", "corpus holds a corpus"),
        ("train corpus --out photos", "photos holds other files"),
        ("train corpus --out run --resume --seed 9", "another --seed"),
        ("train corpus --out run --resume --steps 2", "already at update 3"),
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

    lab.write("run/model.safetensors", "torn");
    lab.assert_refuses("eval run", "model.safetensors is missing or damaged");
}

#[test]
fn a_run_of_each_version_evaluates_resumes_plays_and_is_fine_tuned() {
    let lab = Lab::new();
    // The stored run of version 4 is of a pointer game, and is tested with those.
    for (version, corpus) in [("v1", "v1"), ("v2", "v2"), ("v3", "v3"), ("v5", "v4"), ("v7", "v4")]
    {
        let corpus = format!("{corpus}/corpus");
        lab.copy_fixture(&corpus, &corpus);
        let run = format!("{version}/run");
        lab.copy_fixture(&run, &run);
        let stored = lab.read_json(&format!("{run}/eval/scores.json"));
        let (scores, _) = lab.run(&format!("eval {run}"));
        for name in ["motion_error", "video_psnr", "autoencoder_psnr"] {
            let ratio = scores[name].as_f64().unwrap() / stored[name].as_f64().unwrap();
            assert!((ratio - 1.0).abs() < 0.01, "{version}: {name}");
        }
        lab.run(&format!("train {corpus} --out {run} --resume --steps 202"));
        assert_eq!(lab.metrics(&run).last().unwrap().step, 202);
        assert_eq!(lab.simulate(&run).len(), simulator::STEPS);
    }
    lab.run("train corpus --out tuned --init v1/run --steps 2");
}
