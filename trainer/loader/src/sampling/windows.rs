//! Every run of consecutive steps of one length that fits inside some spans.

use crate::{Position, Span};

pub struct Windows {
    /// For each span that has windows: the number of windows before it, and the start of its first.
    spans: Vec<(usize, Position)>,
    count: usize,
}

impl Windows {
    pub fn within(spans: &[Span], length: usize) -> Self {
        let mut windows = Self { spans: Vec::new(), count: 0 };
        for span in spans.iter().filter(|span| span.steps.len() >= length) {
            windows
                .spans
                .push((windows.count, Position { episode: span.episode, step: span.steps.start }));
            windows.count += span.steps.len() - length + 1;
        }
        windows
    }

    /// The starts of at most `limit` windows, evenly spread and in order.
    pub fn spread(&self, limit: usize) -> Vec<Position> {
        let taken = limit.min(self.count);
        (0..taken).map(|index| self.start((2 * index + 1) * self.count / (2 * taken))).collect()
    }

    pub fn count(&self) -> usize {
        self.count
    }

    /// The start of the window at `index`, which must be below the count.
    pub fn start(&self, index: usize) -> Position {
        let (before, first) =
            self.spans[self.spans.partition_point(|(before, _)| *before <= index) - 1];
        Position { step: first.step + index - before, ..first }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn windows_never_leave_their_span() {
        let spans =
            [(0, 10..14), (1, 0..2), (2, 5..8)].map(|(episode, steps)| Span { episode, steps });
        let starts = Windows::within(&spans, 3).spread(100);
        let starts: Vec<_> = starts.iter().map(|start| (start.episode, start.step)).collect();
        assert_eq!(starts, [(0, 10), (0, 11), (2, 5)]);
    }
}
