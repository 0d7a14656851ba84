//! The picture of real against predicted frames and actions. Time runs to the right.

use anyhow::Result;
use playtrace_loader::ActionLayout;
use playtrace_schemas::Mode;
use plotters::prelude::*;
use tch::Tensor;

use super::{
    examples::{self, NAMES},
    future::Future,
};
use crate::{
    eval::canvas::{Band, COLOURS, Canvas, FAINT, GRID, TEXT, draw_frame, fitted, font},
    models::wam::{
        action::Action,
        window::{ACTIONS, BLOCK, PLANS, STEPS_PER_FRAME},
    },
};

const MARGIN: i32 = 12;
const FRAME_SIDE: i32 = 128;
const STEPS_PER_SHOWN_FRAME: usize = 4;
const STEP_WIDTH: i32 = (FRAME_SIDE + 4) / STEPS_PER_SHOWN_FRAME as i32;
const FIRST_FRAME_X: i32 = 96;
const ROW_HEIGHT: i32 = 17;
const PLOT_HEIGHT: i32 = 46;

/// `futures` has every window's future for each of [`NAMES`].
pub fn draw(
    first_frames: &Tensor,
    futures: [&[Future]; 3],
    layout: &ActionLayout,
) -> Result<Canvas> {
    let mut canvas = Canvas::new(step_x(ACTIONS) + MARGIN)?;
    let legend = "Held-out play, against plans sampled from noise and from zero. \
                  A plan sees the real frames up to its start, and no action.";
    canvas.band(MARGIN + 2 * ROW_HEIGHT).draw_text(legend, &font(FAINT), (MARGIN, MARGIN))?;
    for (title, window) in examples::choose(futures[0]) {
        let futures = futures.map(|all| &all[window]);
        draw_heading(&canvas.band(ROW_HEIGHT), title)?;
        draw_frames(&mut canvas, &first_frames.get(window as i64), futures)?;
        draw_switch(&mut canvas, "in a GUI", futures, |action| action.mode == Some(Mode::Gui))?;
        for (key, index) in layout.keys.iter().zip(layout.continuous()..) {
            draw_switch(&mut canvas, key, futures, |action| action.values[index] > 0.0)?;
        }
        for (axis, name) in layout.names().iter().enumerate().take(layout.continuous()) {
            draw_axis(&mut canvas, name, futures, axis)?;
        }
        canvas.band(ROW_HEIGHT);
    }
    Ok(canvas)
}

fn draw_heading(band: &Band, title: &str) -> Result<()> {
    band.draw_text(title, &font(TEXT), (MARGIN, 4))?;
    for plan in 0..PLANS {
        let label = format!("| plan {plan}, from step {}", plan * BLOCK);
        band.draw_text(&label, &font(FAINT), (step_x(plan * BLOCK), 4))?;
    }
    Ok(())
}

/// Draws each frame over the steps that led to it.
fn draw_frames(canvas: &mut Canvas, first: &Tensor, futures: [&Future; 3]) -> Result<()> {
    let size = fitted(first, FRAME_SIDE);
    for (row, future) in futures.iter().enumerate() {
        let band = canvas.band(size.rows as i32 + 4);
        band.draw_text(NAMES[row], &font(COLOURS[row]), (MARGIN, size.rows as i32 / 2))?;
        if row == 0 {
            draw_frame(&band, FIRST_FRAME_X, size, first)?;
        }
        for step in (0..future.actions.len()).step_by(STEPS_PER_SHOWN_FRAME) {
            let index = (step + STEPS_PER_SHOWN_FRAME) / STEPS_PER_FRAME - 1;
            draw_frame(&band, step_x(step), size, &future.frames.get(index as i64))?;
        }
    }
    Ok(())
}

/// Draws when a key or a mode is on, with a lane for each future. One that is never on is left out.
fn draw_switch(
    canvas: &mut Canvas,
    name: &str,
    futures: [&Future; 3],
    is_on: impl Fn(&Action) -> bool,
) -> Result<()> {
    if !futures.iter().flat_map(|future| &future.actions).any(&is_on) {
        return Ok(());
    }
    let lanes = add_timeline(canvas, name, ROW_HEIGHT)?.split_evenly((3, 1));
    for ((future, colour), lane) in futures.iter().zip(COLOURS).zip(lanes) {
        let cells = lane.split_evenly((1, ACTIONS));
        for (_, cell) in future.actions.iter().zip(cells).filter(|(action, _)| is_on(action)) {
            cell.margin(0, 0, 0, 1).fill(&colour)?;
        }
    }
    Ok(())
}

fn draw_axis(canvas: &mut Canvas, name: &str, futures: [&Future; 3], axis: usize) -> Result<()> {
    let actions = futures.iter().flat_map(|future| &future.actions);
    let limit = actions.map(|action| action.values[axis].abs()).fold(1.0, f32::max).ceil();
    let timeline = add_timeline(canvas, &format!("{name}, +/-{limit}"), PLOT_HEIGHT)?;
    let mut chart = ChartBuilder::on(&timeline)
        .margin(2)
        .build_cartesian_2d(-0.5..ACTIONS as f32 - 0.5, -limit..limit)?;
    for (future, colour) in futures.iter().zip(COLOURS).rev() {
        let values = future.actions.iter().map(|action| action.values[axis]);
        let points = (0u8..).map(f32::from).zip(values);
        chart.draw_series(LineSeries::new(points, colour.stroke_width(2)))?;
    }
    Ok(())
}

/// Adds a labelled row, and returns the part of it that spans the steps.
fn add_timeline<'a>(canvas: &'a mut Canvas, name: &str, height: i32) -> Result<Band<'a>> {
    let band = canvas.band(height);
    band.draw_text(name, &font(TEXT), (FIRST_FRAME_X - 24, height / 2 - 4))?;
    let timeline = band.margin(0, 2, step_x(0), MARGIN);
    timeline.fill(&GRID)?;
    Ok(timeline)
}

/// Step 0 begins to the right of the first frame, which it follows.
fn step_x(step: usize) -> i32 {
    FIRST_FRAME_X + FRAME_SIDE + 4 + step as i32 * STEP_WIDTH
}
