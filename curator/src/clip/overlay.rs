//! Draws the time, the marks, the keys and the clicks into a clip's frames.

use ab_glyph::{Font, FontRef, PxScaleFont, ScaleFont, point};
use playtrace_schemas::{MILLISECOND_NS, SECOND_NS, Size, corpus::InputSource, seconds};

use super::{controls, excerpt::Excerpt};
use crate::{lists::clock_time, timeline::MARK};

type Rgb = [u8; 3];

/// A label's colours: its text, and then its background.
type Style = [Rgb; 2];
const PLAIN: Style = [[255, 255, 255], [16, 16, 16]];
const HELD: Style = [[0, 0, 0], YELLOW];
const RELEASED: Style = [[190, 190, 190], [48, 48, 48]];
const MARKED: Style = [[255, 255, 255], [200, 20, 20]];
const NOT_LOGGED: Style = [[255, 255, 255], [120, 50, 160]];
const YELLOW: Rgb = [255, 214, 0];
const BACKGROUND_OPACITY: f32 = 0.85;

/// A tap lasts a frame or two, so its label stays for this long in grey.
const LINGER_NS: i64 = 400 * MILLISECOND_NS;
const MARK_SHOWN_NS: i64 = SECOND_NS;
/// The text is this many times smaller than the frame's shorter side, and at least so many pixels.
const LINES_PER_FRAME: f32 = 22.0;
const MIN_TEXT_PIXELS: f32 = 11.0;

pub struct Overlay<'a> {
    excerpt: &'a Excerpt<'a>,
    font: PxScaleFont<FontRef<'static>>,
    size: Size,
}

impl<'a> Overlay<'a> {
    pub fn new(excerpt: &'a Excerpt<'a>, size: Size) -> Self {
        let font = FontRef::try_from_slice(dejavu::sans::bold()).expect("the font is built in");
        let pixels = (size.width.min(size.height) as f32 / LINES_PER_FRAME).max(MIN_TEXT_PIXELS);
        Self { excerpt, font: font.into_scaled(pixels.round()), size }
    }

    /// Draws into the frame that is `offset_ns` after the clip's start.
    pub fn draw(&self, rgb: &mut [u8], offset_ns: i64) {
        let mut canvas = Canvas { rgb, size: self.size };
        let index = self.excerpt.index_at(offset_ns);
        if let Some(step) = &self.excerpt.steps[index]
            && let Some((x, y)) = step.cursor_x.zip(step.cursor_y)
            && !step.buttons.is_empty()
        {
            let centre = [x as f32 * self.size.width as f32, y as f32 * self.size.height as f32];
            canvas.draw_ring(centre, 0.8 * self.font.height());
        }
        let gap = self.padding();
        let row_height = self.font.height().ceil() + 2.0 * gap;
        self.draw_labels(&mut canvas, &self.status(offset_ns), gap, row_height);
        let bottom_row = self.size.height as f32 - row_height;
        self.draw_labels(&mut canvas, &self.input(offset_ns), bottom_row, -row_height);
    }

    /// Returns the labels of the top row: the time in the recording, and how near the mark is.
    fn status(&self, offset_ns: i64) -> Vec<(String, Style)> {
        let excerpt = self.excerpt;
        let time = clock_time(excerpt.clock.seconds_at(excerpt.first().t_ns + offset_ns));
        let mut labels = vec![(time, PLAIN)];
        let index = excerpt.index_at(offset_ns);
        let recent = &excerpt.steps[excerpt.index_at((offset_ns - MARK_SHOWN_NS).max(0))..=index];
        if recent.iter().flatten().any(|step| step.marks.iter().any(|mark| mark == MARK)) {
            labels.push(("MARK".into(), MARKED));
        }
        if let Some(mark) = excerpt.mark.filter(|&mark| mark > index) {
            let remaining = seconds(excerpt.offset_ns(mark) - offset_ns);
            labels.push((format!("mark in {remaining:.1} s"), PLAIN));
        }
        if excerpt.steps[index].is_none() {
            labels.push(("excluded".into(), PLAIN));
        }
        labels
    }

    /// Returns the labels of the bottom row: the controls that are in use, or have just been.
    fn input(&self, offset_ns: i64) -> Vec<(String, Style)> {
        let Excerpt { steps, entry, .. } = self.excerpt;
        let index = self.excerpt.index_at(offset_ns);
        let Some(step) = &steps[index] else { return Vec::new() };
        let held = controls::labels(step, &entry.pad_slots);
        let recent = steps[self.excerpt.index_at((offset_ns - LINGER_NS).max(0))..=index].iter();
        let mut names: Vec<String> =
            recent.flatten().flat_map(|step| controls::labels(step, &entry.pad_slots)).collect();
        names.sort();
        names.dedup();
        let styled = |name: String| {
            let style = if held.contains(&name) { HELD } else { RELEASED };
            (name, style)
        };
        let mouse = controls::mouse_arrow(step).map(|arrow| (format!("mouse {arrow}"), PLAIN));
        let source = match step.input_source() {
            InputSource::Logged => None,
            InputSource::Inferred => Some(("inferred:".into(), NOT_LOGGED)),
            InputSource::Missing => Some(("no input log".into(), NOT_LOGGED)),
        };
        source.into_iter().chain(names.into_iter().map(styled)).chain(mouse).collect()
    }

    /// Draws labels from the left. Those that do not fit go to a row that is `next_row` further down.
    fn draw_labels(
        &self,
        canvas: &mut Canvas,
        labels: &[(String, Style)],
        mut top: f32,
        next_row: f32,
    ) {
        let padding = self.padding();
        let mut left = padding;
        for (text, [ink, background]) in labels {
            let advances = text.chars().map(|c| self.font.h_advance(self.font.glyph_id(c)));
            let width = (advances.sum::<f32>() + 2.0 * padding).ceil();
            if left > padding && left + width > self.size.width as f32 {
                left = padding;
                top += next_row;
            }
            let bottom = top + self.font.height().ceil() + padding;
            for y in top as i32..bottom as i32 {
                for x in left as i32..(left + width) as i32 {
                    canvas.blend([x, y], *background, BACKGROUND_OPACITY);
                }
            }
            let baseline = (top + padding / 2.0 + self.font.ascent()).round();
            self.draw_text(canvas, text, [left + padding, baseline], *ink);
            left += width + padding;
        }
    }

    fn draw_text(&self, canvas: &mut Canvas, text: &str, [mut left, baseline]: [f32; 2], ink: Rgb) {
        for character in text.chars() {
            let mut glyph = self.font.scaled_glyph(character);
            glyph.position = point(left, baseline);
            left += self.font.h_advance(glyph.id);
            let Some(outline) = self.font.outline_glyph(glyph) else { continue };
            let corner = outline.px_bounds().min;
            outline.draw(|x, y, coverage| {
                canvas.blend(
                    [corner.x as i32 + x as i32, corner.y as i32 + y as i32],
                    ink,
                    coverage,
                );
            });
        }
    }

    fn padding(&self) -> f32 {
        (self.font.height() / 4.0).round()
    }
}

struct Canvas<'a> {
    rgb: &'a mut [u8],
    size: Size,
}

impl Canvas<'_> {
    /// Mixes a colour into one pixel, which may lie outside the frame.
    fn blend(&mut self, [x, y]: [i32; 2], colour: Rgb, opacity: f32) {
        let Size { width, height } = self.size;
        if (0..width as i32).contains(&x) && (0..height as i32).contains(&y) {
            let pixel = &mut self.rgb[3 * (y as usize * width as usize + x as usize)..][..3];
            for (old, new) in pixel.iter_mut().zip(colour) {
                let change = (f32::from(new) - f32::from(*old)) * opacity.clamp(0.0, 1.0);
                *old = (f32::from(*old) + change).round() as u8;
            }
        }
    }

    /// Draws a yellow ring with a black edge, which shows on any picture.
    fn draw_ring(&mut self, [centre_x, centre_y]: [f32; 2], radius: f32) {
        let around = |centre: f32| (centre - 2.0 * radius) as i32..(centre + 2.0 * radius) as i32;
        for y in around(centre_y) {
            for x in around(centre_x) {
                let distance = ((x as f32 - centre_x).hypot(y as f32 - centre_y) - radius).abs();
                self.blend([x, y], [0; 3], 0.2 * radius + 0.5 - distance);
                self.blend([x, y], YELLOW, 0.12 * radius + 0.5 - distance);
            }
        }
    }
}
