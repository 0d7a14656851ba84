//! The cursor, which games hide while the mouse turns the camera, moved onto the pictures' time.
//!
//! It looks ahead instead of waiting, so ignoring a brief change never delays a real one.

use playtrace_schemas::MILLISECOND_NS;

use super::scene::Scene;
use crate::features::table::{Cue, runs};

/// A flick out of Minetest's window shows the cursor for 30–80 ms; nobody uses a menu so fast.
const BLIP_NS: i64 = 120 * MILLISECOND_NS;
/// A game changes the cursor before it draws the result: by 33–84 ms in Minetest, more under load.
const MAX_LEAD_NS: i64 = 200 * MILLISECOND_NS;
/// A game that is loading a menu for the first time may draw nothing at all for this long.
const MAX_STALL_NS: i64 = 600 * MILLISECOND_NS;
/// In levels of luma, averaged over the picture. Less than this is no panel coming or going.
const PANEL_CHANGE: f32 = 3.0;

#[derive(Default)]
pub struct Cursor {
    /// Whether it is visible, with each change put off until the picture follows.
    pub shown: Vec<Option<bool>>,
    pub is_blip: Vec<bool>,
}

impl Cursor {
    pub fn of(scene: &Scene) -> Self {
        let signals = |step: usize| scene.cues[step].signals;
        let mut cursor = Self { shown: Vec::new(), is_blip: vec![false; scene.cues.len()] };
        let mut state = None;
        for run in runs(scene.steps(), |step| {
            signals(step).cursor_visible == signals(step - 1).cursor_visible
        }) {
            let (visible, since_ns) =
                (signals(run.start).cursor_visible, signals(run.start).cursor_since_ns);
            let ended_ns = scene.cues.get(run.end).map(|next| next.signals.cursor_since_ns);
            if state.is_none() || visible.is_none() {
                cursor.shown.resize(run.start, state);
            } else if visible == state {
                continue;
            } else if ended_ns.is_some_and(|ended_ns| ended_ns - since_ns < BLIP_NS) {
                cursor.is_blip[run].fill(true);
                continue;
            } else {
                let boundary = first_to_show(scene, run.start, since_ns);
                cursor.shown.resize(boundary.max(cursor.shown.len()), state);
            }
            state = visible;
        }
        cursor.shown.resize(scene.cues.len(), state);
        cursor
    }

    pub fn changes_at(&self, step: usize) -> bool {
        step > 0
            && self.shown[step - 1].zip(self.shown[step]).is_some_and(|(before, now)| before != now)
    }
}

/// Of the pictures taken soon after the cursor changed, the one with a panel. Failing that, the
/// first that changes about as much as any, or simply the first.
fn first_to_show(scene: &Scene, step: usize, since_ns: i64) -> usize {
    let is_out_of_sync = scene.sync.is_some_and(|sync| sync.audit.outlier);
    let offset_ns = if is_out_of_sync { scene.lag_ns(step) } else { 0 };
    let first_after =
        |after_ns: i64| scene.cues.partition_point(|cue| cue.frame_t_ns < since_ns + after_ns);
    let first = first_after(if is_out_of_sync { offset_ns - MAX_LEAD_NS / 2 } else { 0 });
    let [soon, late] = [MAX_LEAD_NS, MAX_STALL_NS].map(|ns| first..first_after(offset_ns + ns + 1));
    let panel_in = |steps| scene.most_sudden(steps).filter(|&step| scene.pop(step) == 1.0);
    let after_stall =
        panel_in(late).filter(|&panel| scene.cues[first..panel].iter().all(Cue::is_still));
    let change = |step: usize| scene.cues[step].sight.map_or(0.0, |sight| sight.change);
    let needed = soon.clone().map(|step| change(step) / 2.0).fold(PANEL_CHANGE, f32::max);
    let first_to_change = soon.clone().find(|&step| change(step) >= needed);
    panel_in(soon).or(first_to_change).or(after_stall).unwrap_or(first)
}
