//! Some of a corpus's steps as a world model's frames, by the path that made its training pictures.

use anyhow::{Context, Result, ensure};
use playtrace_media::{Scaler, VideoReader};
use playtrace_schemas::{
    Size,
    corpus::{Step, read_rows},
    protocol::{
        dream::Frame,
        policy::{Input, WHEEL_AWAY, WHEEL_TOWARD},
    },
};
use serde::Deserialize;

use super::{
    episode::{Located, locate},
    path_of, table_of,
};
use crate::places::Place;

const REMEDY: &str = "curate its recording again";

#[derive(Deserialize)]
pub struct Asked {
    id: String,
    /// That of the last frame.
    step: usize,
    context: u8,
    frame_rate: f64,
    side: u32,
    axes: Vec<String>,
}

pub fn frames(
    place: &Place,
    Asked { id, step, context, frame_rate, side, axes }: Asked,
) -> Result<Vec<Frame>> {
    let (Located { entry, row, rows, .. }, size) =
        (locate(place, &id)?, Size::new(side, side).encodable());
    let stride = entry.rate.stride(frame_rate);
    let last = rows.start + row.within([step, step.saturating_add(1)])?.start;
    let first = last - (step / stride).min(usize::from(context).saturating_sub(1)) * stride;
    let mut steps = Vec::new();
    read_rows(&table_of(place, &entry.steps)?, None, Some(first..last), |step| {
        steps.push(step);
        Ok(())
    })?;
    let slots: Vec<_> =
        axes.iter().map(|axis| entry.pad_slots.iter().position(|it| it == axis)).collect();
    let inputs = [Input::default()]
        .into_iter()
        .chain(steps.chunks(stride).map(|steps| joined(steps, &slots)));

    let path = path_of(place, entry.video.as_ref().context("this episode has no video")?)?;
    let (mut reader, mut scaler) =
        (VideoReader::open_unprobed(&path).context(REMEDY)?, Scaler::default());
    reader.seek_frame(first as i64, entry.rate)?;
    let frame = |(number, input): (usize, Input)| {
        let is_there = reader.advance_to_frame(number as i64, entry.rate)?;
        ensure!(is_there, "{} lacks frame {number}; {REMEDY}", path.display());
        let mut rgb = vec![0; 3 * size.pixels()];
        scaler.write_rgb(&mut reader, size, &mut rgb)?;
        Ok(Frame { rgb, tokens: Vec::new(), input })
    };
    (first..=last).step_by(stride).zip(inputs).map(frame).collect()
}

/// All their motion, the mean of the pad's axes in `slots`, and whatever was down in any.
fn joined(steps: &[Step], slots: &[Option<usize>]) -> Input {
    let sum = |of: &dyn Fn(&Step) -> f32| steps.iter().map(of).sum::<f32>();
    let mean = |slot: &Option<usize>| {
        let axis = |step: &Step| step.pad_axes.as_ref()?.get((*slot)?).copied();
        sum(&|step| axis(step).unwrap_or(0.0)) / steps.len() as f32
    };
    let mut held = Vec::new();
    for step in steps {
        held.extend(
            step.keys.iter().chain(&step.buttons).chain(step.pad_buttons.iter().flatten()).cloned(),
        );
        let wheel = if step.wheel > 0.0 { WHEEL_AWAY } else { WHEEL_TOWARD };
        held.extend((step.wheel != 0.0).then(|| wheel.into()));
    }
    held.sort();
    held.dedup();
    let mouse = [sum(&|step| step.mouse_dx as f32), sum(&|step| step.mouse_dy as f32)];
    Input { held, mouse, axes: slots.iter().map(mean).collect() }
}
