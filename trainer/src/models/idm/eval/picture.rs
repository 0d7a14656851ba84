//! Draws a few stretches of play, with the logged and the inferred input under their pictures.

use anyhow::Result;
use playtrace_loader::ActionLayout;
use plotters::prelude::*;
use tch::Tensor;

use crate::eval::canvas::{Band, COLOURS, Canvas, FAINT, GRID, TEXT, draw_frame, fitted, font};

const LEFT: i32 = 130;
const THUMBNAIL: i32 = 128;
const THUMBNAILS: i32 = 8;
const WIDTH: i32 = THUMBNAIL * THUMBNAILS;
const AXIS_HEIGHT: i32 = 80;
const KEY_HEIGHT: i32 = 18;

pub struct Example {
    pub frames: Tensor,
    /// The steps that were scored, each with its logged and its inferred raw action.
    pub steps: Vec<(usize, [Vec<f32>; 2])>,
}

pub fn draw(examples: &[Example], layout: &ActionLayout) -> Result<Canvas> {
    let mut canvas = Canvas::new(LEFT + WIDTH + 8)?;
    let legend = canvas.band(28);
    for (index, name) in (0..).zip(["logged", "inferred"]) {
        legend.draw_text(name, &font(COLOURS[index as usize]), (LEFT + 90 * index, 7))?;
    }
    drop(legend);
    for example in examples {
        example.draw_frames(&canvas.band(fitted(&example.frames, THUMBNAIL).rows as i32 + 4))?;
        for (slot, name) in layout.names().iter().enumerate() {
            let is_axis = slot < layout.continuous();
            let is_used = |value: f32| value > 0.0 || is_axis && value < 0.0;
            if example.values(slot).any(is_used) {
                let band = canvas.band(if is_axis { AXIS_HEIGHT } else { KEY_HEIGHT });
                band.draw_text(name, &font(if is_axis { TEXT } else { FAINT }), (8, 2))?;
                if is_axis {
                    example.draw_axis(&band, slot)
                } else {
                    example.draw_key(&band, slot)
                }?;
            }
        }
        canvas.band(16);
    }
    Ok(canvas)
}

impl Example {
    fn values(&self, slot: usize) -> impl Iterator<Item = f32> {
        self.steps.iter().flat_map(move |(_, actions)| actions.iter().map(move |own| own[slot]))
    }

    fn x(&self, step: usize) -> i32 {
        LEFT + step as i32 * WIDTH / self.frames.size()[0] as i32
    }

    fn draw_frames(&self, band: &Band) -> Result<()> {
        let size = fitted(&self.frames, THUMBNAIL);
        (0..THUMBNAILS).try_for_each(|nth| {
            let step = i64::from(2 * nth + 1) * self.frames.size()[0] / i64::from(2 * THUMBNAILS);
            draw_frame(band, LEFT + nth * THUMBNAIL, size, &self.frames.get(step))
        })
    }

    fn draw_axis(&self, band: &Band, slot: usize) -> Result<()> {
        let middle = AXIS_HEIGHT / 2;
        let largest = self.values(slot).fold(0f32, |largest, value| largest.max(value.abs()));
        band.draw(&PathElement::new([(LEFT, middle), (LEFT + WIDTH, middle)], GRID))?;
        for (source, colour) in COLOURS[..2].iter().enumerate() {
            let point = |(step, actions): &(usize, [Vec<f32>; 2])| {
                let height = actions[source][slot] / largest * (middle - 2) as f32;
                (self.x(*step), middle - height as i32)
            };
            band.draw(&PathElement::new(Vec::from_iter(self.steps.iter().map(point)), colour))?;
        }
        Ok(())
    }

    fn draw_key(&self, band: &Band, slot: usize) -> Result<()> {
        let height = KEY_HEIGHT / 2 - 2;
        for (step, actions) in &self.steps {
            for (source, _) in (0..).zip(actions).filter(|(_, action)| action[slot] > 0.0) {
                let top = 1 + source * height;
                let corners = [(self.x(*step), top), (self.x(step + 1), top + height - 1)];
                band.draw(&Rectangle::new(corners, COLOURS[source as usize].filled()))?;
            }
        }
        Ok(())
    }
}
