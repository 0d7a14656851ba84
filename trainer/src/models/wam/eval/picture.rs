//! Real against predicted frames and actions, for a few windows, with time running to the right.

use embedded_graphics::prelude::Point;
use playtrace_loader::ActionLayout;
use playtrace_schemas::Mode;
use tch::Tensor;

use super::{
    Future,
    canvas::{COLOURS, Canvas, FAINT, INK, PAPER, TRACK},
    examples::{self, NAMES},
};
use crate::{
    models::wam::{
        held_out::Action,
        window::{ACTIONS, BLOCK, PLANS, STEPS_PER_FRAME},
    },
    nn::tensors,
};

const MARGIN: i32 = 12;
const FRAME: i32 = 128;
const STEPS_PER_SHOWN_FRAME: usize = 4;
const STEP: i32 = (FRAME + 4) / STEPS_PER_SHOWN_FRAME as i32;
/// Step 0 begins at the right of the picture that it follows.
const FIRST_FRAME_X: i32 = 96;
const TIME_X: i32 = FIRST_FRAME_X + FRAME + 4;
const TIME_WIDTH: i32 = ACTIONS as i32 * STEP;
const ROW: i32 = 17;
const PLOT: i32 = 44;

/// `futures` are those of every window, for each of [`NAMES`].
pub fn draw(first_frames: &Tensor, futures: [&[Future]; 3], layout: &ActionLayout) -> Canvas {
    let mut page = Page { canvas: Canvas::new(TIME_X + TIME_WIDTH + MARGIN, PAPER), y: MARGIN };
    let legend = "Held-out play, against plans sampled from noise and from zero. \
                  A plan sees the real frames up to its start, and no action.";
    page.canvas.text(MARGIN, page.y, legend, FAINT);
    page.y += 2 * ROW;
    for (title, window) in examples::choose(futures[0]) {
        let sides = futures.map(|futures| &futures[window]);
        page.heading(title);
        page.frames(&first_frames.get(window as i64), sides);
        page.track("in a GUI", sides, |action| action.mode == Some(Mode::Gui));
        for (index, key) in layout.keys.iter().enumerate() {
            page.track(key, sides, |action| action.values[layout.continuous() + index] > 0.0);
        }
        for (axis, name) in layout.names().iter().enumerate().take(layout.continuous()) {
            page.plot(name, sides, axis);
        }
        page.canvas.fill(0, page.y, 1, ROW, PAPER);
        page.y += ROW;
    }
    page.canvas
}

struct Page {
    canvas: Canvas,
    y: i32,
}

impl Page {
    fn heading(&mut self, title: &str) {
        self.canvas.text(MARGIN, self.y, title, INK);
        for plan in 0..PLANS {
            let x = step_x(plan * BLOCK);
            self.canvas.fill(x, self.y, 1, ROW - 2, FAINT);
            self.canvas.text(
                x + 5,
                self.y,
                &format!("plan {plan}, from step {}", plan * BLOCK),
                FAINT,
            );
        }
        self.y += ROW;
    }

    /// Each frame is drawn over the steps that led to it.
    fn frames(&mut self, first: &Tensor, sides: [&Future; 3]) {
        self.canvas.image(FIRST_FRAME_X, self.y, FRAME, &tensors::bytes(first));
        for ((future, colour), name) in sides.into_iter().zip(COLOURS).zip(NAMES) {
            self.canvas.text(MARGIN, self.y + FRAME / 2 - 6, name, colour);
            for step in (0..future.actions.len()).step_by(STEPS_PER_SHOWN_FRAME) {
                let frame = future
                    .frames
                    .get(((step + STEPS_PER_SHOWN_FRAME) / STEPS_PER_FRAME - 1) as i64);
                self.canvas.image(step_x(step), self.y, FRAME, &tensors::bytes(&frame));
            }
            self.y += FRAME + 4;
        }
    }

    /// Left out if it is never on, on any side.
    fn track(&mut self, name: &str, sides: [&Future; 3], is_on: impl Fn(&Action) -> bool) {
        if !sides.iter().flat_map(|future| &future.actions).any(&is_on) {
            return;
        }
        self.labelled_band(name, ROW - 2);
        let lane = (ROW - 2) / 3;
        for ((future, colour), y) in
            sides.into_iter().zip(COLOURS).zip([0, 1, 2].map(|side| self.y + side * lane))
        {
            for (step, _) in future.actions.iter().enumerate().filter(|(_, action)| is_on(action)) {
                self.canvas.fill(step_x(step), y, STEP - 1, lane, colour);
            }
        }
        self.y += ROW;
    }

    fn plot(&mut self, name: &str, sides: [&Future; 3], axis: usize) {
        let counts =
            sides.iter().flat_map(|future| &future.actions).map(|action| action.values[axis].abs());
        let limit = counts.fold(1.0, f32::max).ceil();
        self.labelled_band(&format!("{name}, +/-{limit}"), PLOT);
        for (future, colour) in sides.into_iter().zip(COLOURS).rev() {
            let point = |(step, action): (usize, &Action)| {
                let height = action.values[axis] / limit * (PLOT / 2 - 2) as f32;
                Point::new(step_x(step) + STEP / 2, self.y + PLOT / 2 - height.round() as i32)
            };
            let points: Vec<Point> = future.actions.iter().enumerate().map(point).collect();
            self.canvas.line(&points, colour);
        }
        self.y += PLOT + 2;
    }

    fn labelled_band(&mut self, name: &str, height: i32) {
        self.canvas.text(FIRST_FRAME_X - 24, self.y + height / 2 - 6, name, INK);
        self.canvas.fill(TIME_X, self.y, TIME_WIDTH - 1, height, TRACK);
    }
}

fn step_x(step: usize) -> i32 {
    TIME_X + step as i32 * STEP
}
