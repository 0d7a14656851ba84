//! Pictures that are not square, for every model.

use playtrace_schemas::run::Examples;

use super::{idm::MINIATURE_IDM, world::MINIATURE_WORLD, *};

impl Lab {
    /// Trains with `settings` changed to this `picture`, and returns the run's first held-out frame.
    fn train_shaped(&self, model: &str, settings: &str, picture: &str) -> Vec<i64> {
        let others = settings.lines().filter(|line| !line.trim().starts_with("picture"));
        let others = Vec::from_iter(others).join("\n");
        self.write("shaped.toml", format!("picture = '{picture}'\n{others}"));
        self.run(&format!(
            "train corpus --model {model} --out {model} --config shaped.toml --steps 4"
        ));
        let held_out =
            Tensor::read_safetensors(self.path(model).join("held-out.safetensors")).unwrap();
        let (_, frames) = held_out.iter().find(|(name, _)| name.starts_with("frames")).unwrap();
        frames.size()[frames.dim() - 3..].into()
    }
}

#[test]
fn gamewam_trains_evaluates_and_plays_with_a_wide_picture() {
    let lab = Lab::new();
    let settings = format!("model.stem = 2\nmodel.frame_stride = 4\n{MINIATURE}");
    assert_eq!(lab.train_shaped("wam", &settings, "48x32"), [32, 48, 3]);
    assert!(lab.run("eval wam").0["autoencoder_psnr"].as_f64() > Some(18.0));
    assert_eq!(Examples::read(&lab.path("wam")).unwrap().size, Size::new(48, 32));
    assert_eq!(lab.simulate("wam").len(), simulator::STEPS);
}

#[test]
fn the_world_models_do_so_with_a_tall_picture_and_any_even_cell() {
    let lab = Lab::new();
    let settings = format!("tokenizer.cell = 10\ntokenizer.perceptual = 0\n{MINIATURE_WORLD}");
    for model in ["wham", "whamm"] {
        assert_eq!(lab.train_shaped(model, &settings, "20x40"), [40, 20, 3]);
        let (scores, _) = lab.run(&format!("eval {model} --encoder none"));
        assert!(scores["tokenizer"]["psnr"].as_f64() > Some(20.0), "{scores}");
        assert_eq!(lab.simulate(model).len(), simulator::STEPS);
    }
    assert_eq!(lab.run("eval wham whamm --encoder none").0["runs"][1]["model"], "whamm");
}

#[test]
fn the_inverse_dynamics_model_trains_and_evaluates_with_a_wide_picture() {
    let lab = Lab::new();
    assert_eq!(lab.train_shaped("idm", MINIATURE_IDM, "64x32"), [32, 64, 3]);
    assert!(lab.run("eval idm").0["steps"]["gameplay"].as_u64() > Some(0));
}

#[test]
fn whamm_at_its_published_size_has_about_750_million_weights() {
    let (estimate, _) = Lab::new().run("train corpus --model whamm --preset paper --dry-run");
    let weights = estimate["parameters"].as_f64().unwrap();
    assert!((7e8..8.5e8).contains(&weights), "{weights}");
}

#[test]
#[ignore = "it downloads 335 MB"]
fn a_run_with_a_pretrained_vae_keeps_it_and_needs_no_download_to_play() {
    let lab = Lab::new();
    let settings = |channels| {
        let vae =
            format!("channels = {channels}, frames = 4, pretrained = 'stabilityai/sd-vae-ft-mse'");
        let small = MINIATURE.replace("channels = 2", &vae).replace("windows = 24", "windows = 1");
        format!("{PLAIN}\n{}", small.replace("batch = 4", "batch = 1"))
    };
    lab.write("wrong.toml", settings(2));
    lab.assert_refuses("train corpus --out run --config wrong.toml", "autoencoder.channels = 4");
    assert_eq!(lab.train_shaped("wam", &settings(4), "32x16"), [16, 32, 3]);
    let mut eval = lab.command("eval wam --json");
    eval.env("PLAYTRACE_CACHE", lab.path("empty")).env("HF_HUB_OFFLINE", "1");
    let scores: Value = serde_json::from_str(&succeeds(&mut eval).0).unwrap();
    assert!(scores["autoencoder_psnr"].as_f64() > Some(18.0), "{scores}");
}
