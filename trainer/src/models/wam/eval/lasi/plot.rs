//! The three measurements by mode, and each sampler's reward against its diversity.

use std::ops::Range;

use embedded_graphics::{pixelcolor::Rgb888, prelude::Point};

use super::{Imprint, Lasi, Trial};
use crate::models::wam::eval::canvas::{COLOURS, Canvas, FAINT, INK, PAPER, TRACK};

const WIDTH: i32 = 1040;
const LEFT: i32 = 56;
const SMALL: [i32; 2] = [280, 170];
const LARGE: [i32; 2] = [940, 300];
const GAP: i32 = 50;
const LETTER: i32 = 7;

type Figures = fn(&Imprint) -> &[Option<f64>];

pub fn draw(lasi: &Lasi) -> Canvas {
    let mut canvas = Canvas::new(WIDTH, PAPER);
    let title = "How far the starting noise steers the camera, by cosine mode (0 is the slowest):";
    canvas.text(LEFT, 12, title, FAINT);
    for ((imprint, colour), place) in lasi.axes.iter().zip(COLOURS).zip(0..) {
        canvas.text(LEFT + LETTER * (title.len() as i32 + 1 + 5 * place), 12, imprint.axis, colour);
    }
    let panels: [(&str, Figures); 3] = [
        ("Correlation of noise and plan", |imprint| &imprint.association),
        ("Plans that follow a donor's modes 0-2", |imprint| &imprint.donor_swap),
        ("Variance lost by zeroing modes 0-2", |imprint| &imprint.zeroing),
    ];
    for ((title, figures), place) in panels.into_iter().zip(0..) {
        let modes = figures(&lasi.axes[0]).len() as f64;
        let corner = Point::new(LEFT + place * (SMALL[0] + GAP), 60);
        let chart = Chart { corner, size: SMALL, x: 0.0..modes - 1.0, y: -0.25..1.0 };
        chart.frame(&mut canvas, title, "mode", [2.0, 0.25]);
        for (imprint, colour) in lasi.axes.iter().zip(COLOURS) {
            let points = figures(imprint).iter().zip(0..);
            let points =
                points.filter_map(|(figure, mode)| Some(chart.at(mode.into(), (*figure)?)));
            canvas.line(&points.collect::<Vec<_>>(), colour);
        }
    }
    draw_samplers(&mut canvas, &lasi.samplers);
    canvas
}

/// With no simulator, and so no reward, the correlation takes its place.
fn draw_samplers(canvas: &mut Canvas, trials: &[Trial]) {
    let point = |trial: &Trial| match &trial.closed_loop {
        Some(played) => (played.mean_reward, played.standard_error.unwrap_or(0.0)),
        None => (trial.correlation.unwrap_or(0.0), 0.0),
    };
    let title = match trials[0].closed_loop {
        Some(_) => "Mean reward of each sampler, with its standard error",
        None => "Correlation of mode 0 for each sampler",
    };
    let heights = trials.iter().map(point).flat_map(|(y, error)| [y - error, y + error]);
    let (x, x_step) = round_range(trials.iter().map(|trial| trial.diversity * 1.15).chain([0.0]));
    let (y, y_step) = round_range(heights);
    let chart = Chart { corner: Point::new(LEFT, 300), size: LARGE, x, y };
    chart.frame(canvas, title, "diversity of plans", [x_step, y_step]);
    let mut labels: Vec<Point> = Vec::new();
    for trial in trials {
        let (y, error) = point(trial);
        let [top, middle, bottom] = [y + error, y, y - error].map(|y| chart.at(trial.diversity, y));
        let colour: Rgb888 = COLOURS[usize::from(trial.sampler.temperature != 1.0)];
        canvas.fill(top.x, top.y, 1, bottom.y - top.y + 1, colour);
        canvas.fill(middle.x - 3, middle.y - 3, 7, 7, colour);
        let mut label = middle + Point::new(9, -6);
        while labels.iter().any(|old| (old.x - label.x).abs() < 90 && (old.y - label.y).abs() < 13)
        {
            label.y += 1;
        }
        canvas.text(label.x, label.y, &trial.name(), colour);
        labels.push(label);
    }
}

/// Round ends that take in all `values`, and a round step between ticks.
fn round_range(values: impl Iterator<Item = f64> + Clone) -> (Range<f64>, f64) {
    let (low, high) = (values.clone().fold(f64::MAX, f64::min), values.fold(f64::MIN, f64::max));
    let least = (high - low).max(0.01) / 8.0;
    let power = 10f64.powf(least.log10().floor());
    let step =
        [1.0, 2.0, 5.0].into_iter().find(|times| times * power >= least).unwrap_or(10.0) * power;
    ((low / step).floor() * step..((high / step).floor() + 1.0) * step, step)
}

struct Chart {
    corner: Point,
    size: [i32; 2],
    x: Range<f64>,
    y: Range<f64>,
}

impl Chart {
    fn at(&self, x: f64, y: f64) -> Point {
        let along = |value: f64, range: &Range<f64>, pixels: i32| {
            let share = ((value - range.start) / (range.end - range.start)).clamp(0.0, 1.0);
            (share * f64::from(pixels)).round() as i32
        };
        let [width, height] = self.size;
        self.corner + Point::new(along(x, &self.x, width), height - along(y, &self.y, height))
    }

    fn frame(&self, canvas: &mut Canvas, title: &str, x_name: &str, [x_step, y_step]: [f64; 2]) {
        let (Point { x: left, y: top }, [width, height]) = (self.corner, self.size);
        let ticks = |range: &Range<f64>, step: f64| {
            let (start, count) = (range.start, ((range.end - range.start) / step + 1e-6) as i32);
            (0..=count)
                .map(move |tick| ((start + f64::from(tick) * step) * 1e4).round() / 1e4 + 0.0)
        };
        let half = |text: &str| LETTER * text.len() as i32 / 2;
        canvas.text(left, top - 20, title, INK);
        for x in ticks(&self.x, x_step) {
            let (at, text) = (self.at(x, 0.0).x, x.to_string());
            canvas.fill(at, top, 1, height, TRACK);
            canvas.text(at - half(&text), top + height + 4, &text, FAINT);
        }
        for y in ticks(&self.y, y_step) {
            let (at, text) = (self.at(0.0, y).y, y.to_string());
            canvas.fill(left, at, width, 1, TRACK);
            canvas.text(left - 6 - 2 * half(&text), at - 6, &text, FAINT);
        }
        canvas.fill(0, top + height + 40, 1, 1, PAPER);
        canvas.text(left + width / 2 - half(x_name), top + height + 18, x_name, FAINT);
    }
}
