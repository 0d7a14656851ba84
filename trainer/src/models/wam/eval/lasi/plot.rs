//! Charts of LASI's three measurements by mode, and of each sampler's reward against its diversity.

use std::ops::Range;

use anyhow::Result;
use plotters::{coord::types::RangedCoordf64, prelude::*};

use super::{imprint::Imprint, samplers::SamplerScores};
use crate::eval::canvas::{BACKGROUND, Band, COLOURS, Canvas, FAINT, GRID, TEXT, font};

type Chart<'a, 'b> =
    ChartContext<'a, BitMapBackend<'b>, Cartesian2d<RangedCoordf64, RangedCoordf64>>;

pub fn draw(axes: &[Imprint], samplers: &[SamplerScores]) -> Result<Canvas> {
    let mut canvas = Canvas::new(1040)?;
    let title = "How far the starting noise steers the camera, by cosine mode (0 is the slowest)";
    canvas.band(30).draw_text(title, &font(FAINT), (56, 12))?;
    draw_imprints(&canvas.band(250), axes)?;
    draw_samplers(&canvas.band(380), samplers)?;
    Ok(canvas)
}

fn draw_imprints(band: &Band, axes: &[Imprint]) -> Result<()> {
    let titles = [
        "Correlation of noise and plan",
        "Plans that follow a donor's modes 0-2",
        "Variance lost by zeroing modes 0-2",
    ];
    for (index, panel) in band.split_evenly((1, 3)).iter().enumerate() {
        let modes = 0.0..axes[0].association.len() as f64 - 1.0;
        let mut chart = new_chart(panel, titles[index], "mode", modes, -0.25..1.0)?;
        for (imprint, colour) in axes.iter().zip(COLOURS) {
            let figures = [&imprint.association, &imprint.donor_swap, &imprint.zeroing][index];
            let points = (0..).zip(figures).filter_map(|(mode, &y)| Some((mode.into(), y?)));
            let style = colour.stroke_width(2);
            let line = chart.draw_series(LineSeries::new(points, style))?.label(imprint.axis);
            line.legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style));
        }
        let mut legend = chart.configure_series_labels();
        legend.label_font(font(TEXT)).background_style(BACKGROUND).draw()?;
    }
    Ok(())
}

/// With no simulator there is no reward, and the correlation takes its place.
fn draw_samplers(band: &Band, samplers: &[SamplerScores]) -> Result<()> {
    let title = match samplers[0].closed_loop {
        Some(_) => "Mean reward of each sampler, with its standard error",
        None => "Correlation of mode 0 for each sampler",
    };
    let value_and_error = |scores: &SamplerScores| match &scores.closed_loop {
        Some(played) => (played.mean_reward, played.standard_error.unwrap_or(0.0)),
        None => (scores.correlation.unwrap_or(0.0), 0.0),
    };
    let x = padded_range(samplers.iter().map(|scores| scores.diversity * 1.1).chain([0.0]));
    let ends = samplers.iter().map(value_and_error).flat_map(|(y, error)| [y - error, y + error]);
    let mut chart = new_chart(band, title, "diversity of plans", x, padded_range(ends))?;
    let mut labels: Vec<(i32, i32)> = Vec::new();
    for scores in samplers {
        let (y, error) = value_and_error(scores);
        let colour = COLOURS[usize::from(scores.sampler.temperature != 1.0)];
        let bar =
            ErrorBar::new_vertical(scores.diversity, y - error, y, y + error, colour.filled(), 8);
        chart.draw_series([bar])?;
        // A label moves down until it covers no earlier one.
        let (left, mut top) = chart.backend_coord(&(scores.diversity, y));
        while labels.iter().any(|old| (old.0 - left).abs() < 110 && (old.1 - top).abs() < 13) {
            top += 1;
        }
        band.draw_text(&scores.name(), &font(colour), (left + 9, top - 3))?;
        labels.push((left, top));
    }
    Ok(())
}

fn new_chart<'a, 'b>(
    area: &'a Band<'b>,
    title: &str,
    x_name: &str,
    x: Range<f64>,
    y: Range<f64>,
) -> Result<Chart<'a, 'b>> {
    let mut chart = ChartBuilder::on(area)
        .margin(10)
        .caption(title, font(TEXT))
        .x_label_area_size(36)
        .y_label_area_size(46)
        .build_cartesian_2d(x, y)?;
    let mut mesh = chart.configure_mesh();
    mesh.max_light_lines(0).bold_line_style(GRID).axis_style(GRID).label_style(font(FAINT));
    mesh.x_desc(x_name).x_label_formatter(&|x| format!("{}", *x as f32)).draw()?;
    Ok(chart)
}

/// Returns a range that holds all `values`, with some room at both ends.
fn padded_range(values: impl Iterator<Item = f64> + Clone) -> Range<f64> {
    let low = values.clone().fold(f64::MAX, f64::min);
    let high = values.fold(f64::MIN, f64::max);
    let room = (high - low).max(0.01) / 12.0;
    low - room..high + room
}
