//! Decides whether a recording's motion is the mouse's own counts.
//!
//! Tablets, remote desktops and virtual machines report positions, whose differences are no guide
//! to the camera. Which device a tester plays with shows only once they move it.

const MIN_MOVES_FROM_POSITIONS: usize = 50;
/// Motion stops counting as raw above this share of positions, and counts again below half of it.
const MAX_SHARE_FROM_POSITIONS: f64 = 0.1;

#[derive(Default)]
pub struct MotionOrigin {
    moves: usize,
    from_positions: usize,
    is_positions: bool,
    has_changed: bool,
}

impl MotionOrigin {
    pub fn count(&mut self, moves: usize, from_positions: usize) {
        self.moves += moves;
        self.from_positions += from_positions;
        let limit = MAX_SHARE_FROM_POSITIONS / if self.is_positions { 2.0 } else { 1.0 };
        let is_positions = self.from_positions >= MIN_MOVES_FROM_POSITIONS
            && self.from_positions as f64 > limit * self.moves as f64;
        self.has_changed |= std::mem::replace(&mut self.is_positions, is_positions) != is_positions;
    }

    /// Returns whether the motion is raw, if that has changed since the last call.
    pub fn take_change(&mut self) -> Option<bool> {
        std::mem::take(&mut self.has_changed).then_some(!self.is_positions)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn play_with_a_pen_is_not_raw_and_a_touch_of_one_changes_nothing() {
        let mut origin = MotionOrigin::default();
        let polls = [(20, 20), (1000, 0), (200, 200), (1000, 0), (9000, 0)];
        let changes = polls.map(|(moves, from_positions)| {
            origin.count(moves, from_positions);
            origin.take_change()
        });
        assert_eq!(changes, [None, None, Some(false), None, Some(true)]);
    }
}
