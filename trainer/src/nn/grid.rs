//! The rows and columns into which a picture is cut.

use playtrace_schemas::Size;
use tch::Tensor;

/// Cells are always numbered row by row.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Grid {
    pub rows: i64,
    pub columns: i64,
}

impl Grid {
    /// Cuts a `picture` into squares of so many pixels a `side`.
    pub fn new(picture: Size, side: i64) -> Self {
        Self { rows: i64::from(picture.height) / side, columns: i64::from(picture.width) / side }
    }

    /// Returns the last two dimensions of `[…, rows, columns]`.
    pub fn of(tensor: &Tensor) -> Self {
        let [.., rows, columns] = tensor.size()[..] else { unreachable!("a grid has two axes") };
        Self { rows, columns }
    }

    /// Returns the pixels of frames, which are bytes `[…, H, W, 3]`.
    pub fn of_frames(frames: &Tensor) -> Self {
        let [.., rows, columns, _] = frames.size()[..] else { unreachable!("frames have colours") };
        Self { rows, columns }
    }

    pub fn count(self) -> i64 {
        self.rows * self.columns
    }

    pub fn shape(self) -> [i64; 2] {
        [self.rows, self.columns]
    }

    pub fn map(self, change: impl Fn(i64) -> i64) -> Self {
        Self { rows: change(self.rows), columns: change(self.columns) }
    }

    /// Returns the row and the column of each cell.
    pub fn positions(self) -> impl Iterator<Item = [i64; 2]> {
        (0..self.count()).map(move |cell| [cell / self.columns, cell % self.columns])
    }
}
