//! Follows the pointer of a game that is played with one, and fits the model's motion to it.

use std::collections::VecDeque;

use playtrace_schemas::{
    Rate, Size,
    protocol::{pointer, policy::Input},
    recording::Button,
};

/// The pointer's speed is taken to be a pixel for each count, with the weight of this many counts.
const PRIOR_COUNTS: f32 = 500.0;
/// A pointer that has left the window is brought back to this many pixels inside its edge.
const MARGIN: f32 = 4.0;

/// Decides in each step whether the mouse moves a pointer, as the curator did for the training play.
pub struct PointerTracker {
    /// The counts that took the pointer across the picture and down it in the training play.
    counts_across: [f32; 2],
    window_steps: usize,
    /// The last steps, oldest first.
    recent: VecDeque<Sample>,
    /// The steps in which the mouse has moved without the pointer, since it last followed.
    steps_unfollowed: usize,
    /// The totals of the moves that the pointer followed, which give the system's pointer speed.
    followed_counts: f32,
    followed_pixels: f32,
}

struct Sample {
    /// The pointer's position at the step's start, in pixels.
    position: [f32; 2],
    sides: [f32; 2],
    sent_counts: [f32; 2],
    holds_button: bool,
}

impl PointerTracker {
    pub fn new(counts_across: [f32; 2], rate: Rate) -> Self {
        let window_steps = (pointer::WINDOW_SECONDS * rate.per_second() as f32).round() as usize;
        Self {
            counts_across,
            window_steps: window_steps.max(2),
            recent: VecDeque::new(),
            steps_unfollowed: 0,
            followed_counts: PRIOR_COUNTS,
            followed_pixels: PRIOR_COUNTS,
        }
    }

    /// Begins a step. Returns the pointer's position in fractions of the picture, unless the game
    /// hides the cursor and holds it in place.
    pub fn observe(
        &mut self,
        pixels: [f64; 2],
        window: Size,
        is_visible: bool,
    ) -> Option<[f32; 2]> {
        let position = pixels.map(|value| value as f32);
        let sides = [window.width, window.height].map(|side| side as f32);
        if self.recent.len() > self.window_steps {
            self.recent.pop_front();
        }
        self.recent.push_back(Sample {
            position,
            sides,
            sent_counts: [0.0; 2],
            holds_button: false,
        });
        if self.recent.len() > self.window_steps {
            self.compare_with_mouse();
        }
        (is_visible || !self.is_held()).then(|| [0, 1].map(|axis| position[axis] / sides[axis]))
    }

    /// Returns the counts to send for the model's `input` in the step that was just observed. They
    /// take the pointer as far across the picture as that input did in the training play.
    pub fn counts_for(&mut self, input: &Input) -> [f32; 2] {
        let motion = input.mouse;
        let is_held = self.is_held();
        let Some(now) = self.recent.back_mut() else { return motion };
        let counts = |axis: usize| {
            let (position, side) = (now.position[axis], now.sides[axis]);
            let mut pixels = motion[axis] / self.counts_across[axis] * side;
            // The game's own cursor stops at the edge, so nothing would tell the model to return.
            if position < 0.0 {
                pixels = pixels.max(MARGIN - position);
            } else if position >= side {
                pixels = pixels.min(side - MARGIN - position);
            }
            pixels * self.followed_counts / self.followed_pixels
        };
        now.holds_button = input.held.iter().any(|name| Button::from_name(name).is_some());
        now.sent_counts = if is_held { motion } else { [0, 1].map(counts) };
        now.sent_counts
    }

    fn compare_with_mouse(&mut self) {
        let [mut counts, mut pixels] = [[0.0; 2]; 2];
        for (from, to) in self.recent.iter().zip(self.recent.iter().skip(1)) {
            for axis in 0..2 {
                let sent = from.sent_counts[axis];
                if !pointer::pushes_at_edge(sent, to.position[axis], to.sides[axis]) {
                    counts[axis] += sent;
                    pixels[axis] += to.position[axis] - from.position[axis];
                }
            }
        }
        match pointer::follows(counts, pixels) {
            Some(true) => {
                self.steps_unfollowed = 0;
                self.followed_counts += counts[0].hypot(counts[1]);
                self.followed_pixels += pixels[0].hypot(pixels[1]);
            }
            // A game with a pointer also holds it, while a button drags the view.
            Some(false) if !self.recent.iter().any(|sample| sample.holds_button) => {
                self.steps_unfollowed += 1
            }
            _ => {}
        }
    }

    /// Returns whether the game holds the pointer in place, so that the mouse turns a camera. The
    /// position lags the mouse, so any move seems at first not to be followed.
    fn is_held(&self) -> bool {
        self.steps_unfollowed > self.window_steps / 2
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WINDOW: Size = Size::new(1000, 500);

    /// A desktop on which the position that is read is a step old.
    struct Desktop {
        tracker: PointerTracker,
        /// The pointer's position as it was last read, and as it is.
        positions: [[f64; 2]; 2],
        pixels_per_count: f64,
        held: Vec<String>,
    }

    impl Desktop {
        fn new(position: [f64; 2], pixels_per_count: f64) -> Self {
            let tracker = PointerTracker::new([500.0, 500.0], Rate::hz(20));
            Self { tracker, positions: [position; 2], pixels_per_count, held: Vec::new() }
        }

        /// Plays some steps. Returns what the model saw in the last, and the counts that it sent.
        fn play(&mut self, steps: usize, motion: [f32; 2]) -> (Option<[f32; 2]>, [f32; 2]) {
            let step = |_| {
                let [read, at] = self.positions;
                let seen = self.tracker.observe(read, WINDOW, false);
                let sent = self.tracker.counts_for(&Input {
                    mouse: motion,
                    held: self.held.clone(),
                    axes: Vec::new(),
                });
                let moved = |axis: usize| at[axis] + f64::from(sent[axis]) * self.pixels_per_count;
                self.positions = [at, [0, 1].map(moved)];
                (seen, sent)
            };
            (0..steps).map(step).reduce(|_, last| last).unwrap()
        }
    }

    #[test]
    fn the_pointer_goes_as_far_as_in_training_whatever_the_window_and_the_pointer_speed() {
        for pixels_per_count in [0.5, 1.0, 2.0] {
            let mut desktop = Desktop::new([300.0, 100.0], pixels_per_count);
            for way in [1.0, -1.0].repeat(10) {
                assert!(desktop.play(10, [10.0 * way, 5.0 * way]).0.is_some());
            }
            let from = desktop.positions[1];
            desktop.play(10, [10.0, 5.0]);
            let [dx, dy] = [0, 1].map(|axis| desktop.positions[1][axis] - from[axis]);
            assert!((dx / 200.0 - 1.0).abs() < 0.1 && (dy / 50.0 - 1.0).abs() < 0.1, "{dx} {dy}");
        }
    }

    #[test]
    fn a_pointer_that_is_held_with_no_button_is_not_shown_and_its_motion_is_left_alone() {
        let mut desktop = Desktop::new([500.0, 250.0], 0.0);
        desktop.held.push("right".into());
        assert_eq!(desktop.play(12, [10.0, 0.0]), (Some([0.5, 0.5]), [20.0, 0.0]));
        desktop.held.clear();
        assert_eq!(desktop.play(12, [10.0, 0.0]), (None, [10.0, 0.0]));
        desktop.pixels_per_count = 1.0;
        assert!(desktop.play(6, [10.0, 0.0]).0.is_some());
    }

    #[test]
    fn a_pointer_outside_the_window_is_brought_back() {
        let mut desktop = Desktop::new([1100.0, -30.0], 1.0);
        let [x, y] = desktop.play(4, [0.0; 2]).0.unwrap();
        assert!((0.0..1.0).contains(&x) && (0.0..1.0).contains(&y), "{x} {y}");
    }
}
