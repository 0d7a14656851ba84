//! Finds the steps in which the mouse moves a pointer instead of a camera, and gives them the
//! pointer's position even if the system's cursor is hidden, as it is when a game draws its own.
//!
//! Games read the mouse for their camera in one of two ways. Some keep the hidden pointer in place,
//! so it does not follow the mouse. Others let it run, so that it keeps hitting the window's edge
//! while the picture turns. Any other pointer that follows the mouse is one that the player aims,
//! even while a button holds it in place to drag the view. No step's mode is used to decide this.

use playtrace_schemas::{corpus::Step, profile::Controls, protocol::pointer};

use crate::features::{
    runs::{runs_where, split_at},
    table::{ControlSet, FeatureTable, StepFeatures},
};

/// Each end of a span of pointing costs this many seconds of evidence. A game that stalls lets its
/// pointer run for a moment, which is too little to pay for a span.
const BOUNDARY_SECONDS: f64 = 0.3;
/// A boundary costs this much where the screen is replaced, the pointer jumps or an episode begins.
const LIKELY_BOUNDARY_SECONDS: f64 = 0.15;
/// A span that reaches the first or the last step costs this much there.
const OPEN_BOUNDARY_SECONDS: f64 = 0.1;

/// A game moved the pointer if it went further than this, beyond what the mouse can explain.
const JUMP_PIXELS: f32 = 24.0;
const MAX_PIXELS_PER_COUNT: f32 = 4.0;

/// Nobody who sees the pointer loses this share of the mouse's motion against the window's edge.
const BLIND_LOST_SHARE: f32 = 0.4;
/// A pointer that loses less than this, and that the game has not grabbed, drives no camera.
const MIN_LOST_SHARE: f32 = 0.1;
/// The mouse drives the camera if the picture turns with this share of its moves.
const TURNING_SHARE: f32 = 0.2;

/// Whether the mouse moves a pointer, for each of a recording's steps.
pub struct PointerTrack {
    steps: std::vec::IntoIter<Option<Pointing>>,
    has_degrees: bool,
}

/// A step in which the player has a pointer. Distances are in fractions of the picture.
#[derive(Clone, Copy)]
struct Pointing {
    position: Option<[f64; 2]>,
    travel: Option<[f64; 2]>,
    drags_view: bool,
}

impl PointerTrack {
    pub fn detect(table: &FeatureTable, controls: &Controls) -> Self {
        let rows = &table.rows;
        let mut is_break = vec![false; rows.len()];
        for episode in &table.episodes {
            is_break[episode.start] = true;
            episode.clone().skip(1).for_each(|step| is_break[step] = jumps_to(rows, step));
        }
        let moves = measure_moves(table, &is_break);
        // Motion that was measured from the pointer says nothing of whether the pointer follows.
        let points = match table.has_pointer_motion {
            true => vec![false; rows.len()],
            false => find_pointing(table, &moves, &is_break),
        };
        let pointing = |step: usize| {
            let position = on_picture(&rows[step]);
            let goes_on = step + 1 < rows.len() && points[step + 1] && !is_break[step + 1];
            let ends = position.zip(goes_on.then(|| on_picture(&rows[step + 1])).flatten());
            let travel = ends.map(|(from, to)| [to[0] - from[0], to[1] - from[1]]);
            Pointing { position, travel, drags_view: moves[step].drags_view }
        };
        let steps = Vec::from_iter((0..rows.len()).map(|at| points[at].then(|| pointing(at))));
        Self { steps: steps.into_iter(), has_degrees: controls.degrees_per_count.is_some() }
    }

    /// Takes the recording's next step. If the mouse moves a pointer there, this fills in what the
    /// step lacks of that pointer, and keeps the motion from counting as a turn of the camera.
    pub fn fill(&mut self, mut step: Step) -> Step {
        let Some(Pointing { position, travel, drags_view }) = self.steps.next().flatten() else {
            return step;
        };
        step.cursor_x = step.cursor_x.or(position.map(|[x, _]| x));
        step.cursor_y = step.cursor_y.or(position.map(|[_, y]| y));
        step.cursor_dx = step.cursor_dx.or(travel.map(|[dx, _]| dx));
        step.cursor_dy = step.cursor_dy.or(travel.map(|[_, dy]| dy));
        if self.has_degrees && step.cursor_x.is_some() && !drags_view {
            step.yaw_deg.get_or_insert(0.0);
            step.pitch_deg.get_or_insert(0.0);
        }
        step
    }
}

/// `is_break` marks the steps whose pointer did not travel from where it was in the step before.
fn measure_moves(table: &FeatureTable, is_break: &[bool]) -> Vec<Move> {
    let rows = &table.rows;
    let starts_piece =
        |step: usize| is_break[step] || is_visible(&rows[step]) != is_visible(&rows[step - 1]);
    let radius = table.steps_in(pointer::WINDOW_SECONDS / 2.0).max(1);
    let mut moves = Vec::with_capacity(rows.len());
    for piece in split_at(0..rows.len(), starts_piece) {
        moves.extend(piece.clone().map(|step| {
            let window = step.saturating_sub(radius).max(piece.start)..step + radius + 1;
            Move::measure(&rows[window.start..window.end.min(piece.end)], table.mouse_buttons)
        }));
    }
    moves
}

fn find_pointing(table: &FeatureTable, moves: &[Move], is_break: &[bool]) -> Vec<bool> {
    let rows = &table.rows;
    let all = 0..rows.len();
    let is_visible = |step: usize| is_visible(&rows[step]);
    let hidden: Vec<usize> = all.clone().filter(|&step| !is_visible(step)).collect();
    let is_grabbed = find_grabs(table);
    let mut follows: Vec<_> = moves.iter().map(|each| each.follows).collect();
    for grabbed in [false, true] {
        let steps = || hidden.iter().copied().filter(|&step| is_grabbed[step] == grabbed);
        if drives_camera(steps().map(|step| &moves[step]), grabbed) {
            steps().for_each(|step| follows[step] = Some(false));
        }
    }

    // The hidden steps form one sequence, so that a game's own cursor outlasts a rest or a moment
    // outside the window. A visible cursor may be a flick out of the window, so each stands alone.
    let visible = runs_where(all, is_visible).map(Vec::from_iter);
    let mut points = vec![false; rows.len()];
    for steps in visible.chain([hidden]) {
        let scores = steps.iter().map(|&step| {
            let sign = follows[step].map_or(0.0, |follows| if follows { 1.0 } else { -1.0 });
            let is_cut = is_break[step] || is_visible(step) != is_visible(step - 1);
            let change = if is_cut { 1.0 } else { f64::from(rows[step].novel()) };
            let cost = BOUNDARY_SECONDS + (LIKELY_BOUNDARY_SECONDS - BOUNDARY_SECONDS) * change;
            (sign * f64::from(table.step_seconds()), cost)
        });
        steps.iter().zip(best_spans(scores)).for_each(|(&step, is_in)| points[step] = is_in);
    }
    points
}

/// What the mouse, the pointer and the picture did in the steps around one.
#[derive(Default)]
struct Move {
    /// Whether the pointer went where the mouse did, if the mouse went far enough to tell.
    follows: Option<bool>,
    /// The pointer stayed behind while a button was held. `follows` is then `None`, as games with a
    /// pointer do this too.
    drags_view: bool,
    counts: f32,
    /// The counts that pushed the pointer against the window's edge.
    lost_counts: f32,
    /// 1 if the picture moved as it does when the mouse turns a camera, and −1 if the other way.
    turn: f32,
}

impl Move {
    fn measure(rows: &[StepFeatures], mouse_buttons: ControlSet) -> Self {
        let mut found = Self::default();
        let [mut mouse, mut travel, mut shift] = [[0.0; 2]; 3];
        for (row, next) in rows.iter().zip(&rows[1..]) {
            let Some((from, to)) = pixels(row).zip(pixels(next)) else { return Self::default() };
            let sides = [row.signals.window_width, row.signals.window_height];
            for axis in 0..2 {
                let counts = row.mouse[axis];
                let is_at_edge = |side: u32| pointer::pushes_at_edge(counts, to[axis], side as f32);
                found.counts += counts.abs();
                if from[axis] == to[axis] && sides[axis].is_some_and(is_at_edge) {
                    found.lost_counts += counts.abs();
                } else {
                    mouse[axis] += counts;
                }
                travel[axis] += to[axis] - from[axis];
            }
            if let Some(motion) = next.motion.filter(|motion| motion.is_global()) {
                shift = [shift[0] + motion.shift_x, shift[1] + motion.shift_y];
            }
        }
        let turn = [[-mouse[0], -mouse[1]], mouse].map(|way| pointer::is_along(shift, way));
        let follows = pointer::follows(mouse, travel);
        let drags_view =
            follows == Some(false) && rows.iter().any(|row| row.held & mouse_buttons != 0);
        Self {
            follows: follows.filter(|_| !drags_view),
            drags_view,
            turn: f32::from(turn[0]) - f32::from(turn[1]),
            ..found
        }
    }
}

/// Returns whether these are the moves of a hidden pointer that runs while the mouse turns a camera.
fn drives_camera<'a>(moves: impl Iterator<Item = &'a Move>, is_grabbed: bool) -> bool {
    let [mut counts, mut lost_counts, mut followed, mut turned] = [0.0_f64; 4];
    // A pointer that is held in place says nothing of what the pointer does when it runs.
    for each in moves.filter(|each| each.follows != Some(false) && !each.drags_view) {
        counts += f64::from(each.counts);
        lost_counts += f64::from(each.lost_counts);
        if each.follows.is_some() {
            followed += 1.0;
            turned += f64::from(each.turn);
        }
    }
    let loses = |share: f32| lost_counts > f64::from(share) * counts;
    let turns = turned > f64::from(TURNING_SHARE) * followed;
    loses(BLIND_LOST_SHARE) || turns && (is_grabbed || loses(MIN_LOST_SHARE))
}

/// Returns, for each step, whether the game may have grabbed the pointer. Holding a button grabs it
/// in any window, and the release is seen a moment late, so such steps keep the answer before them.
fn find_grabs(table: &FeatureTable) -> Vec<bool> {
    let mut is_grabbed = true;
    let mut was_held = false;
    let next = |row: &StepFeatures| {
        let is_held = row.held & table.mouse_buttons != 0;
        let is_free = row.signals.confined == Some(false);
        is_grabbed = !is_free && (is_grabbed || !is_held && !was_held);
        was_held = is_held;
        is_grabbed
    };
    table.rows.iter().map(next).collect()
}

/// Chooses the spans with the highest total score, by the Viterbi algorithm. Each step comes with
/// its score for being in a span, and the cost of a boundary just before it.
fn best_spans(steps: impl Iterator<Item = (f64, f64)>) -> Vec<bool> {
    // This is the best total that ends inside a span, less the best that ends outside.
    let mut lead = -OPEN_BOUNDARY_SECONDS;
    let mut leads_and_costs = Vec::new();
    for (score, cost) in steps {
        leads_and_costs.push((lead, cost));
        lead = lead.clamp(-cost, cost) + score;
    }
    let mut is_in = lead > OPEN_BOUNDARY_SECONDS;
    let mut spans = vec![false; leads_and_costs.len()];
    for (own, (lead_before, cost)) in spans.iter_mut().zip(leads_and_costs).rev() {
        *own = is_in;
        is_in = lead_before > if is_in { -cost } else { cost };
    }
    spans
}

/// Returns whether the game moved the pointer just before `step`, which is not an episode's first.
fn jumps_to(rows: &[StepFeatures], step: usize) -> bool {
    // The position is polled, so it can lag the mouse by most of a step.
    let recent = &rows[step.saturating_sub(2)..step];
    let counts: f32 = recent.iter().map(|row| row.mouse[0].hypot(row.mouse[1])).sum();
    pixels(&rows[step - 1]).zip(pixels(&rows[step])).is_some_and(|(from, to)| {
        (to[0] - from[0]).hypot(to[1] - from[1]) > JUMP_PIXELS + MAX_PIXELS_PER_COUNT * counts
    })
}

fn is_visible(row: &StepFeatures) -> bool {
    row.signals.cursor_visible == Some(true)
}

fn pixels(row: &StepFeatures) -> Option<[f32; 2]> {
    Some([row.signals.pointer_x?, row.signals.pointer_y?])
}

fn on_picture(row: &StepFeatures) -> Option<[f64; 2]> {
    let [x, y] = pixels(row)?.map(f64::from);
    Some([x / f64::from(row.signals.window_width?), y / f64::from(row.signals.window_height?)])
}
