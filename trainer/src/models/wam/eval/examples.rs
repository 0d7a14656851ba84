//! A few windows' real and predicted futures, stored for the studio to play.

use anyhow::Result;
use playtrace_schemas::{
    Mode,
    document::Document,
    run::{EXAMPLE_FRAMES_FILE, ExampleFuture, ExampleStep, ExampleWindow, Examples},
};
use tch::Tensor;

use super::future::Future;
use crate::{
    eval::canvas::{Canvas, draw_frame},
    models::wam::{action::Action, run::Run, window::STEPS_PER_FRAME},
    nn::Grid,
};

pub const NAMES: [&str; 3] = ["real", "sampled", "no noise"];

/// Chooses the middle window of each kind, without a look at the predictions.
pub fn choose(real: &[Future]) -> Vec<(&'static str, usize)> {
    let kind = |Future { actions, .. }: &Future| match actions
        .iter()
        .filter(|action| action.mode == Some(Mode::Gui))
        .count()
    {
        0 => "Gameplay",
        steps if steps == actions.len() => "GUI",
        _ => "A change of mode",
    };
    let middle = |title| {
        let windows = Vec::from_iter((0..real.len()).filter(|&index| kind(&real[index]) == title));
        windows.get(windows.len() / 2).map(|&window| (title, window))
    };
    ["Gameplay", "A change of mode", "GUI"].into_iter().filter_map(middle).collect()
}

/// `futures` has every window's future for each of [`NAMES`].
pub fn save(run: &Run, first_frames: &Tensor, futures: [&[Future]; 3]) -> Result<()> {
    let layout = &run.manifest.layout;
    let chosen = choose(futures[0]);
    let shape = futures[0][0].frames.size();
    let size = Grid::of_frames(first_frames);
    let [height, width] = size.shape().map(|side| side as i32);
    let mut sheet = Canvas::new((1 + shape[0] as i32) * width)?;
    for (window, future) in chosen.iter().flat_map(|&(_, at)| futures.map(|all| (at, &all[at]))) {
        let row = sheet.band(height);
        let frames = [first_frames.get(window as i64)].into_iter().chain(future.frames.unbind(0));
        for (frame, column) in frames.zip(0..) {
            draw_frame(&row, column * width, size, &frame)?;
        }
    }
    sheet.save(&run.folder.join(EXAMPLE_FRAMES_FILE))?;

    let step = |Action { values, mode, .. }: &Action| {
        let (axes, keys) = values.split_at(layout.continuous());
        let held = layout.keys.iter().zip(keys).filter(|(_, value)| **value > 0.0);
        let held = held.map(|(key, _)| key.clone()).collect();
        ExampleStep { mode: *mode, held, axes: axes.into() }
    };
    let window = |(title, window): (&str, usize)| {
        let future = |(name, all): (&str, &[Future])| ExampleFuture {
            name: name.into(),
            steps: all[window].actions.iter().map(step).collect(),
        };
        let futures = NAMES.into_iter().zip(futures).map(future).collect();
        ExampleWindow { title: title.into(), futures }
    };
    Examples {
        rate: run.manifest.rate,
        size: run.manifest.config.picture,
        steps_per_frame: STEPS_PER_FRAME,
        axes: layout.names()[..layout.continuous()].into(),
        windows: chosen.into_iter().map(window).collect(),
    }
    .write(&run.folder)
}
