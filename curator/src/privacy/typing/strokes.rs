//! Reduces steps to key presses and clicks, each with what the hands did around it.

use playtrace_schemas::{MILLISECOND_NS, Rate, SECOND_NS, corpus::Step};

use super::keys::{Class, Key};

/// A typist lets go of a key before it begins to repeat.
const LONG_HOLD_NS: i64 = 400 * MILLISECOND_NS;
/// A key that is down for longer is stuck, or its release was lost.
const STUCK_NS: i64 = 20 * SECOND_NS;
/// A mouse that travels fewer counts between two presses was only nudged.
const MIN_TRAVEL: f64 = 40.0;
/// A gap in the recording counts as no longer than this. Text stays in its box while the player
/// looks up a password in another window.
const MAX_GAP_NS: i64 = SECOND_NS;

#[derive(Clone, Copy, Debug)]
pub struct Stroke {
    /// The start of its step, on a clock that skips the recording's gaps.
    pub at_ns: i64,
    pub key: Key,
    /// The key stayed down for longer than a typist would hold it.
    pub is_held: bool,
    /// The mouse was used since the stroke before, or another key or a button was being held.
    pub is_busy: bool,
}

impl Stroke {
    pub fn is_calm(&self) -> bool {
        !self.is_held && !self.is_busy
    }
}

#[derive(Default)]
pub struct StrokeLog {
    step_ns: i64,
    strokes: Vec<Stroke>,
    /// The keys and buttons that are down, each with the index of its stroke.
    down: Vec<(String, usize)>,
    travel: f64,
    last_t_ns: Option<i64>,
    gaps: Vec<Gap>,
}

struct Gap {
    /// When steps resume, on the strokes' clock.
    at_ns: i64,
    /// What this gap and the earlier ones took off the recording's clock.
    skipped_ns: i64,
}

impl StrokeLog {
    pub fn new(rate: Rate) -> Self {
        Self { step_ns: rate.start_ns(1), ..Self::default() }
    }

    pub fn strokes(&self) -> &[Stroke] {
        &self.strokes
    }

    pub fn step_ns(&self) -> i64 {
        self.step_ns
    }

    /// Converts a time on the strokes' clock to the recording's.
    pub fn recording_ns(&self, at_ns: i64) -> i64 {
        let earlier = &self.gaps[..self.gaps.partition_point(|gap| gap.at_ns <= at_ns)];
        at_ns.saturating_add(earlier.last().map_or(0, |gap| gap.skipped_ns))
    }

    pub fn push(&mut self, step: &Step) {
        let at_ns = self.advance_clock(step.t_ns);
        let is_holding = self.update_holds(step, at_ns);
        self.travel += step.mouse_dx.hypot(step.mouse_dy) + step.wheel.abs() * MIN_TRAVEL;

        let has_key = |prefix: &str| step.keys.iter().any(|code| code.starts_with(prefix));
        // Windows reports AltGr, which chooses a character, as Control with the right Alt.
        let has_alt_gr = has_key("AltRight");
        let is_shortcut = has_key("Control") && !has_alt_gr;
        let key_named = |name: &String| match Key::from_code(name) {
            _ if step.buttons.contains(name) => Some(Key::CLICK),
            _ if has_alt_gr && name.starts_with("Control") => None,
            // Control may have come after a character of the same step.
            Some(key) if is_shortcut && key.is_character() && step.pressed.len() == 1 => {
                Some(Key::COMMAND)
            }
            key => key,
        };
        let mut pressed: Vec<_> =
            step.pressed.iter().filter_map(|name| Some((name, key_named(name)?))).collect();
        // A step does not keep the order of its presses. This is the likeliest one for text.
        pressed.sort_by_key(|(_, key)| match key.class {
            Class::Click => 0,
            Class::Enter | Class::Escape => 2,
            _ => 1,
        });
        for (name, key) in pressed {
            if !step.released.contains(name) {
                self.down.push((name.clone(), self.strokes.len()));
            }
            let is_busy = is_holding || self.travel >= MIN_TRAVEL;
            self.strokes.push(Stroke { at_ns, key, is_held: false, is_busy });
            self.travel = 0.0;
        }
    }

    fn advance_clock(&mut self, t_ns: i64) -> i64 {
        let mut skipped_ns = self.gaps.last().map_or(0, |gap| gap.skipped_ns);
        let elapsed_ns = t_ns.saturating_sub(self.last_t_ns.replace(t_ns).unwrap_or(t_ns));
        let excess_ns = elapsed_ns.saturating_sub(self.step_ns + MAX_GAP_NS);
        if excess_ns > 0 {
            skipped_ns = skipped_ns.saturating_add(excess_ns);
            self.gaps.push(Gap { at_ns: t_ns.saturating_sub(skipped_ns), skipped_ns });
        }
        t_ns.saturating_sub(skipped_ns)
    }

    /// Marks the strokes that have been down for long, and says whether any of them still is.
    fn update_holds(&mut self, step: &Step, at_ns: i64) -> bool {
        let mut is_holding = false;
        self.down.retain(|(name, index)| {
            if !step.keys.contains(name) && !step.buttons.contains(name) {
                return false;
            }
            let stroke = &mut self.strokes[*index];
            let down_ns = at_ns.saturating_sub(stroke.at_ns);
            // At a low rate, a tap can straddle two steps. A typist does hold Backspace.
            stroke.is_held = down_ns >= LONG_HOLD_NS.max(2 * self.step_ns)
                && stroke.key.class != Class::Backspace;
            let stays_down = !step.released.contains(name) && down_ns < STUCK_NS;
            is_holding |= stroke.is_held && stays_down;
            stays_down
        });
        is_holding
    }
}
