//! Predicts a macroblock's motion vector from its neighbours' (section 8.4.1).

/// A motion vector, in quarters of a luma sample.
pub type Motion = [i16; 2];

/// The motion vector of each inter macroblock so far, with an empty row above and column to the left.
pub struct MotionField {
    motions: Vec<Option<Motion>>,
    columns: usize,
}

impl MotionField {
    pub fn new([columns, rows]: [usize; 2]) -> Self {
        Self { motions: vec![None; (columns + 1) * (rows + 1)], columns }
    }

    #[inline(always)]
    pub fn set(&mut self, [x, y]: [usize; 2], motion: Motion) {
        self.motions[(y + 1) * (self.columns + 1) + x + 1] = Some(motion);
    }

    /// Returns the vectors to the left, above, and above to the right or else above to the left.
    #[inline(always)]
    fn neighbours(&self, [x, y]: [usize; 2]) -> [Option<Motion>; 3] {
        let above = y * (self.columns + 1) + x + 1;
        let corner = if x + 1 < self.columns { above + 1 } else { above - 1 };
        [self.motions[above + self.columns], self.motions[above], self.motions[corner]]
    }

    #[inline(always)]
    pub fn predicted(&self, at: [usize; 2]) -> Motion {
        predict_motion(self.neighbours(at))
    }

    /// A skipped macroblock is at rest at the frame's edge, and beside one that is at rest.
    #[inline(always)]
    pub fn skipped(&self, at: [usize; 2]) -> Motion {
        let neighbours = self.neighbours(at);
        let is_at_rest = at[0] == 0 || at[1] == 0 || neighbours[..2].contains(&Some([0, 0]));
        if is_at_rest { [0, 0] } else { predict_motion(neighbours) }
    }
}

/// Predicts a motion vector from those of three neighbours. An intra or missing one is `None`.
#[inline(always)]
fn predict_motion(neighbours: [Option<Motion>; 3]) -> Motion {
    if let [Some(only), None, None] | [None, Some(only), None] | [None, None, Some(only)] =
        neighbours
    {
        return only;
    }
    let [a, b, c] = neighbours.map(Option::unwrap_or_default);
    [0, 1].map(|axis| a[axis].min(b[axis]).max(a[axis].max(b[axis]).min(c[axis])))
}
