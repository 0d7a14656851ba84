//! Finds the hard cuts in a video that someone has edited.
//!
//! A cut is a sudden change after which nothing of the picture is found again, at any shift. A flick
//! of the camera only shifts the picture, or takes several steps. A flash or a tint keeps its edges.
//! A menu does replace the picture, but it stands still, or the picture from before it comes back.

use std::ops::Range;

use anyhow::Result;
use playtrace_media::Picture;
use playtrace_schemas::{Rate, Size};

use super::motion::MotionFeatures;

/// Pictures are compared at this size.
pub const THUMBNAIL: Size = Size::new(SIDE as u32, SIDE as u32);
const SIDE: usize = 28;
/// The other rows tend to hold the HUD, which stays across a cut within one game.
const ROWS: Range<usize> = 2..23;
const WIDTH: usize = SIDE - 2;
const HEIGHT: usize = ROWS.end - ROWS.start;
const MAX_SHIFT: [isize; 2] = [12, 5];
/// This is added to a picture's energy, so that two plain pictures do not match by their noise.
const NOISE_ENERGY: f32 = 20.0;

/// A cut changes luma by this many levels on average, and this many times as much as the steps near it.
const MIN_CHANGE: f32 = 6.0;
const MIN_CHANGE_RATIO: f32 = 1.8;
const NEAR_SECONDS: f32 = 0.15;
/// The pictures at a cut are less similar than this, and less by this margin than the steps near it.
const MAX_SIMILARITY: f32 = 0.5;
const MIN_MARGIN: f32 = 0.2;
/// Pictures this far from either side of a cut are compared too, as a flash is over by then.
const CONTEXT_SECONDS: [f32; 4] = [0.0, 0.1, 0.25, 0.45];
const MAX_CONTEXT_SIMILARITY: f32 = 0.55;
/// Play has resumed if a picture this similar comes back within so many jumps and seconds.
const MIN_RESUMED_SIMILARITY: f32 = 0.85;
const MAX_INTERRUPTION_JUMPS: usize = 3;
const MAX_INTERRUPTION_SECONDS: f32 = 120.0;
/// An encoder sharpens a new still picture over some frames, by less than so many levels in each.
const MAX_SETTLING_CHANGE: f32 = 1.5;
/// In most steps of a menu, less than this share of the picture changes.
const MAX_MENU_NOVELTY: f32 = 0.02;

/// Returns the steps of an episode that follow a cut. `motions` has an item for each step, and
/// `thumbnail` is called for few of them.
pub fn find(
    motions: &[MotionFeatures],
    rate: Rate,
    mut thumbnail: impl FnMut(usize) -> Result<Picture>,
) -> Result<Vec<usize>> {
    let steps_in = |seconds: f32| (seconds * rate.per_second() as f32).ceil() as usize;
    let near = steps_in(NEAR_SECONDS);
    let context = CONTEXT_SECONDS.map(steps_in);
    let reach = near.max(context[context.len() - 1]);
    let mut jumps = Vec::new();
    for step in (1..motions.len()).filter(|&step| is_sudden(motions, step, near)) {
        let window = step.saturating_sub(reach + 1)..motions.len().min(step + reach + 1);
        let edges = window.clone().map(|step| Ok(Edges::new(&thumbnail(step)?)));
        let mut before = edges.collect::<Result<Vec<_>>>()?;
        let after = before.split_off(step - window.start);
        before.reverse();
        if is_jump(&before, &after, near, &context) {
            jumps.push(Jump { step, before: before[0].clone(), after: after[0].clone() });
        }
    }
    let is_menu = |step: usize| {
        let before = motions[1..step].iter().rev();
        is_screen(before) || is_screen(motions[step + 1..].iter())
    };
    let edits = without_interruptions(&jumps, steps_in(MAX_INTERRUPTION_SECONDS));
    Ok(edits.into_iter().filter(|&step| !is_menu(step)).collect())
}

/// A step at which the picture is replaced, with the pictures on either side.
struct Jump {
    step: usize,
    before: Edges,
    after: Edges,
}

fn is_sudden(motions: &[MotionFeatures], step: usize, near: usize) -> bool {
    let change = motions[step].change;
    let mut around = step.saturating_sub(near)..motions.len().min(step + near + 1);
    change >= MIN_CHANGE
        && around.all(|other| other == step || MIN_CHANGE_RATIO * motions[other].change <= change)
}

/// Each side begins with the picture next to the step in question, and leads away from it.
fn is_jump(before: &[Edges], after: &[Edges], near: usize, context: &[usize]) -> bool {
    let similarity = before[0].similarity(&after[0]);
    let is_steady = |side: &[Edges]| {
        side.windows(2)
            .take(near)
            .all(|pair| pair[0].similarity(&pair[1]) > similarity + MIN_MARGIN)
    };
    let recurs = |old: &Edges| {
        let mut later = context.iter().filter_map(|&offset| after.get(offset));
        later.any(|new| old.similarity(new) >= MAX_CONTEXT_SIMILARITY)
    };
    similarity < MAX_SIMILARITY
        && is_steady(before)
        && is_steady(after)
        && !context.iter().filter_map(|&offset| before.get(offset)).any(recurs)
}

/// Drops the jumps from one that leaves a picture to one that comes back to it.
fn without_interruptions(jumps: &[Jump], max_steps: usize) -> Vec<usize> {
    let mut kept = Vec::new();
    let mut rest = jumps;
    while let Some((jump, later)) = rest.split_first() {
        let mut soon = later
            .iter()
            .take(MAX_INTERRUPTION_JUMPS)
            .take_while(|other| other.step - jump.step <= max_steps);
        let resumes = |other: &Jump| jump.before.similarity(&other.after) >= MIN_RESUMED_SIMILARITY;
        let last = soon.position(resumes);
        kept.extend(last.is_none().then_some(jump.step));
        rest = &later[last.map_or(0, |last| last + 1)..];
    }
    kept
}

/// Whether the steps that lead away from a jump show a screen, which stands nearly still until it is
/// replaced. A player who stands still goes on to move the camera.
fn is_screen<'a>(steps: impl Iterator<Item = &'a MotionFeatures> + Clone) -> bool {
    let is_at_rest = |motion: &&MotionFeatures| {
        motion.change < if motion.is_global() { MAX_SETTLING_CHANGE } else { MIN_CHANGE }
    };
    let resting = steps.clone().take_while(is_at_rest);
    let count = resting.clone().count();
    let busy = resting.filter(|motion| motion.novel > MAX_MENU_NOVELTY).count();
    let mut following = steps.skip(count).take(3);
    let is_replaced = following.next().is_none_or(|next| {
        // A picture that is mostly new can seem to slide by chance.
        let is_shift = next.slid && next.novel < 0.5;
        let is_large = next.novel > 2.0 * MAX_MENU_NOVELTY || next.change >= MIN_CHANGE;
        // A camera that starts to move goes on moving.
        is_large && !is_shift && following.all(|later| 2.0 * later.change < next.change)
    });
    count > 0 && 2 * busy < count && is_replaced
}

/// A picture's horizontal gradients. They ignore its brightness, and a horizon that every view has.
#[derive(Clone)]
struct Edges([[f32; WIDTH]; HEIGHT]);

impl Edges {
    fn new(thumbnail: &Picture) -> Self {
        let rows = &thumbnail.luma().as_chunks::<SIDE>().0[ROWS];
        // The square root keeps one strong edge from outweighing all the others.
        let edge = |y: usize, x: usize| {
            let gradient = f32::from(rows[y][x + 2]) - f32::from(rows[y][x]);
            (gradient.abs() - 1.0).max(0.0).sqrt().copysign(gradient)
        };
        Self(std::array::from_fn(|y| std::array::from_fn(|x| edge(y, x))))
    }

    /// Returns the highest normalised cross-correlation at any shift.
    fn similarity(&self, other: &Self) -> f32 {
        let [across, down] = MAX_SHIFT;
        let shifts = (-down..=down).flat_map(|dy| (-across..=across).map(move |dx| [dx, dy]));
        shifts.map(|shift| self.correlation(other, shift)).fold(0.0, f32::max)
    }

    fn correlation(&self, other: &Self, [dx, dy]: [isize; 2]) -> f32 {
        let skipped = |shift: isize| shift.max(0) as usize;
        let mut product = 0.0;
        let mut energies = [NOISE_ENERGY; 2];
        for (ours, theirs) in self.0[skipped(dy)..].iter().zip(&other.0[skipped(-dy)..]) {
            for (a, b) in ours[skipped(dx)..].iter().zip(&theirs[skipped(-dx)..]) {
                product += a * b;
                energies = [energies[0] + a * a, energies[1] + b * b];
            }
        }
        product / (energies[0] * energies[1]).sqrt()
    }
}
