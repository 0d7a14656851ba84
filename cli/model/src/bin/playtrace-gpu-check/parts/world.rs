//! Trains, evaluates and plays WHAM or WHAMM, and draws frames with it.

use std::{path::Path, time::Instant};

use anyhow::{Result, ensure};
use playtrace_schemas::{
    protocol::dream::{Frame, Next},
    run::Family,
};
use playtrace_trainer::{
    Settings,
    world::{Config, FeatureEncoder, World, WorldPolicy},
};
use playtrace_util::progress::Collected;

use super::{losses, speed::report_speed, wam::play_pictures};
use crate::{lab::Lab, log};

const DRAWN_FRAMES: u64 = 4;
const PLAYED_ACTIONS: usize = 4;
const PUBLISHED_PRESET: &str = "paper";
const PUBLISHED_UPDATES: u64 = 8;
/// The pictures do not matter to the speed, so the tokenizer is hardly trained.
const BRIEF: &str = "tokenizer = { frames = 64, perceptual = 0, training.steps = 2 }
    eval = { clips = 2, frames = 2 }
    compute.validate = false
    weight_averaging = 0";

pub fn check(lab: &Lab, family: Family) -> Result<()> {
    let training = lab.quick_training(family.name(), family, lab.steps)?;
    // WHAM ignores the flow, and `published_size` checks WHAMM without it.
    let report = training.with("tokenizer.perceptual = 0\nflow.width = 8").run()?;
    losses::judge(lab, &report, Some("tokenizer"));
    let run = Path::new(&report.run);
    let open = || World::open(run, &lab.device);

    log::check("eval", || {
        let scores = open()?.evaluate(
            &Default::default(),
            &FeatureEncoder::None,
            None,
            &Collected::default(),
        )?;
        ensure!(scores.psnr.model.is_finite(), "a score is not finite");
        Ok(format!("frames {:.1} dB; tokenizer {:.1} dB", scores.psnr.model, scores.tokenizer.psnr))
    });
    log::check("playing", || {
        let (_, time) = play_pictures(&mut WorldPolicy::new(open()?, 1.0), PLAYED_ACTIONS)?;
        Ok(format!("{:.1} ms for an action", time.as_secs_f64() * 1e3))
    });
    log::check("drawing", || {
        let mut world = open()?;
        let (eager, eager_ms) = draw(&mut world, false)?;
        let (replayed, replayed_ms) = draw(&mut world, true)?;
        let replays = losses::replayed(world.graph_replays()?)?;
        ensure!(replayed == eager, "graphs drew other frames than eager kernels did");
        Ok(format!(
            "a frame takes {eager_ms:.1} ms, and {replayed_ms:.1} ms with graphs, which were {replays} and drew the same"
        ))
    });
    losses::compare_with_cpu(lab, family, run)
}

/// Times the training and the drawing of WHAMM at its published size.
pub fn published_size(lab: &Lab) -> Result<()> {
    lab.resize_frames(Config::preset(PUBLISHED_PRESET)?.picture)?;
    let training = lab.training("whamm-paper", Family::Whamm, PUBLISHED_PRESET, PUBLISHED_UPDATES);
    let report = training.with(BRIEF).run()?;
    report_speed("whamm_paper", PUBLISHED_PRESET, &report);
    let (_, frame_ms) = draw(&mut World::open(report.run.as_ref(), &lab.device)?, true)?;
    log::figures(serde_json::json!({ "whamm_paper": { "frame_ms": frame_ms } }));
    log::check("drawing", || Ok(format!("{frame_ms:.1} ms for a frame, from a whole context")));
    Ok(std::fs::remove_dir_all(&report.run)?)
}

/// Returns the tokens of a few frames, and the time of the last in milliseconds.
fn draw(world: &mut World, uses_graphs: bool) -> Result<(Vec<Vec<i64>>, f64)> {
    world.use_graphs(uses_graphs);
    let mut drawn = Vec::new();
    let mut last_ms = 0.0;
    for seed in 0..DRAWN_FRAMES {
        let frames = world.clip(0)?;
        let began = Instant::now();
        let Frame { tokens, .. } =
            world.next(Next { frames, input: None, temperature: 1.0, seed })?;
        last_ms = began.elapsed().as_secs_f64() * 1e3;
        drawn.push(tokens);
    }
    Ok((drawn, last_ms))
}
