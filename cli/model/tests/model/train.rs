use super::*;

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
    let train = format!("{TRAIN} --steps 200 --seed 5 --out");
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
    fs::write(lab.path("photos/cat.jpg"), "purr").unwrap();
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
fn a_run_of_each_version_evaluates_resumes_plays_and_is_fine_tuned() {
    let lab = Lab::new();
    for version in ["v1", "v2", "v3"] {
        copy_folder(&fixture(version), &lab.path(version)).unwrap();
        let run = format!("{version}/run");
        let stored = fs::read(lab.path(&run).join("eval/scores.json")).unwrap();
        let stored: Value = serde_json::from_slice(&stored).unwrap();
        let (scores, _) = lab.run(&format!("eval {run}"));
        for name in ["motion_error", "video_psnr", "autoencoder_psnr"] {
            let ratio = scores[name].as_f64().unwrap() / stored[name].as_f64().unwrap();
            assert!((ratio - 1.0).abs() < 0.01, "{version}: {name}");
        }
        lab.run(&format!("train {version}/corpus --out {run} --resume --steps 202"));
        assert_eq!(lab.metrics(&run).last().unwrap().step, 202);
        assert_eq!(lab.simulate(&run).len(), simulator::STEPS);
    }
    lab.run("train corpus --out tuned --init v1/run --steps 2");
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
        playtrace_loader::Dataset::open(
            &[lab.path("corpus")],
            &Default::default(),
            &Collected::default(),
        )
        .unwrap()
    };
    let dataset = exclude(100..=149);
    let lengths: Vec<usize> = dataset.episodes.iter().map(|episode| episode.rows.len()).collect();
    assert_eq!(lengths, [100, 450]);
    assert_eq!(dataset.frame_of(playtrace_loader::Position { episode: 1, step: 0 }), (0, 150));
    exclude(0..=599);
    lab.assert_refuses("train corpus --out run --config miniature.toml", "too short to train on");
}
