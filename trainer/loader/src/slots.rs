//! An episode's named numbers: the axes of a pad, or the state of a game.

use std::collections::BTreeMap;

use crate::{Dataset, Episode, Span};

#[derive(Default)]
pub struct Slots {
    names: Vec<String>,
    /// Step after step, up to the last that has any, with NaN where there is none.
    values: Vec<f32>,
}

impl Slots {
    pub(crate) fn named(names: &[String]) -> Self {
        Self { names: names.into(), values: Vec::new() }
    }

    /// Steps must come in order.
    pub(crate) fn set(&mut self, step: usize, values: impl Iterator<Item = Option<f64>>) {
        let width = self.names.len();
        for (slot, value) in values.take(width).enumerate() {
            self.values.resize((step + 1) * width, f32::NAN);
            self.values[step * width + slot] = value.map_or(f32::NAN, |value| value as f32);
        }
    }

    pub fn names(&self) -> &[String] {
        &self.names
    }

    pub fn get(&self, step: usize, name: &str) -> Option<f32> {
        let slot = self.names.iter().position(|found| found == name)?;
        self.at(step, slot)
    }

    fn at(&self, step: usize, slot: usize) -> Option<f32> {
        self.values.get(step * self.names.len() + slot).copied().filter(|value| value.is_finite())
    }
}

/// The least and the greatest value of each slot that has any in `spans`.
pub(crate) fn ranges(
    dataset: &Dataset,
    spans: &[Span],
    of: fn(&Episode) -> &Slots,
) -> BTreeMap<String, [f32; 2]> {
    let mut ranges = BTreeMap::new();
    for span in spans {
        let slots = of(&dataset.episodes[span.episode]);
        for (slot, name) in slots.names.iter().enumerate() {
            let values = span.steps.clone().filter_map(|step| slots.at(step, slot));
            let points = values.map(|value| [value; 2]).chain(ranges.get(name).copied());
            let range = points.reduce(|a, b| [a[0].min(b[0]), a[1].max(b[1])]);
            ranges.extend(range.map(|range| (name.clone(), range)));
        }
    }
    ranges
}
