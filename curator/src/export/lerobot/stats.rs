//! Accumulates the statistics that LeRobot keeps for each element of a feature.

use std::collections::BTreeMap;

use serde_json::{Value, json};

pub type ByFeature = BTreeMap<&'static str, Stats>;

#[derive(Clone, Default)]
pub struct Stats {
    /// The count of rows, or for a camera of the frames that were sampled.
    pub count: u64,
    elements: Vec<Element>,
}

#[derive(Clone, Copy)]
struct Element {
    count: f64,
    min: f64,
    max: f64,
    mean: f64,
    /// The sum of squared differences from the mean, which keeps its precision for large indices.
    sum_of_squares: f64,
}

impl Element {
    fn new(value: f64) -> Self {
        Self { count: 1.0, min: value, max: value, mean: value, sum_of_squares: 0.0 }
    }

    fn add(&mut self, other: Self) {
        let count = self.count + other.count;
        let gap = other.mean - self.mean;
        self.sum_of_squares += other.sum_of_squares + gap * gap * self.count * other.count / count;
        self.mean += gap * other.count / count;
        self.min = self.min.min(other.min);
        self.max = self.max.max(other.max);
        self.count = count;
    }
}

impl Stats {
    /// Adds a value for each element. It does not change `count`.
    pub fn sample(&mut self, values: impl IntoIterator<Item = f64>) {
        self.merge(values.into_iter().map(Element::new));
    }

    pub fn add(&mut self, other: &Self) {
        self.count += other.count;
        self.merge(other.elements.iter().copied());
    }

    fn merge(&mut self, others: impl Iterator<Item = Element>) {
        match self.elements.is_empty() {
            true => self.elements.extend(others),
            false => self.elements.iter_mut().zip(others).for_each(|(own, other)| own.add(other)),
        }
    }

    /// Returns the least and the greatest value of one element.
    pub fn range(&self, element: usize) -> [f64; 2] {
        [self.elements[element].min, self.elements[element].max]
    }

    /// A camera's statistics have the shape `[3, 1, 1]`.
    pub fn to_json(&self, is_camera: bool) -> BTreeMap<&'static str, Value> {
        let shaped = |value: f64| if is_camera { json!([[value]]) } else { json!(value) };
        let each = |get: fn(&Element) -> f64| self.elements.iter().map(get).map(shaped).collect();
        BTreeMap::from([
            ("min", each(|element| element.min)),
            ("max", each(|element| element.max)),
            ("mean", each(|element| element.mean)),
            ("std", each(|element| (element.sum_of_squares / element.count).sqrt())),
            ("count", json!([self.count])),
        ])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_add_up_to_the_statistics_of_the_whole() {
        let [mut whole, rest] = [&[2.0, 4.0, 4.0][..], &[4.0, 5.0, 5.0, 7.0, 9.0]].map(|values| {
            let mut stats = Stats { count: values.len() as u64, ..Stats::default() };
            values.iter().for_each(|value| stats.sample([1e9 + value]));
            stats
        });
        whole.add(&rest);
        let found = whole.to_json(false);
        let stat = |name| found[name][0].as_f64().unwrap();
        assert_eq!(["min", "max", "count"].map(stat), [1e9 + 2.0, 1e9 + 9.0, 8.0]);
        assert!((stat("mean") - 1e9 - 5.0).abs() < 1e-6 && (stat("std") - 2.0).abs() < 1e-6);
    }
}
