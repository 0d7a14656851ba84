//! LeRobot's statistics of a feature, for each of its elements.

use std::collections::BTreeMap;

use serde_json::{Value, json};

pub type ByFeature = BTreeMap<&'static str, Stats>;

#[derive(Clone, Default)]
pub struct Stats {
    /// Rows, or for a camera the frames that were looked at.
    pub count: u64,
    elements: Vec<Element>,
}

#[derive(Clone, Copy)]
struct Element {
    values: f64,
    min: f64,
    max: f64,
    mean: f64,
    /// Of the differences from the mean, which keeps its precision for large indices.
    sum_of_squares: f64,
}

impl Element {
    fn of(value: f64) -> Self {
        Self { values: 1.0, min: value, max: value, mean: value, sum_of_squares: 0.0 }
    }

    fn add(&mut self, other: Self) {
        let (values, gap) = (self.values + other.values, other.mean - self.mean);
        self.sum_of_squares +=
            other.sum_of_squares + gap * gap * self.values * other.values / values;
        self.mean += gap * other.values / values;
        (self.values, self.min, self.max) =
            (values, self.min.min(other.min), self.max.max(other.max));
    }
}

impl Stats {
    /// Adds a value for each element, and leaves the count.
    pub fn sample(&mut self, values: impl IntoIterator<Item = f64>) {
        self.merge(values.into_iter().map(Element::of));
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

    /// The least and the greatest value of one element.
    pub fn range(&self, element: usize) -> [f64; 2] {
        [self.elements[element].min, self.elements[element].max]
    }

    /// A camera's have the shape `[3, 1, 1]`.
    pub fn to_json(&self, is_camera: bool) -> BTreeMap<&'static str, Value> {
        let shaped = |value: f64| if is_camera { json!([[value]]) } else { json!(value) };
        let each = |of: fn(&Element) -> f64| self.elements.iter().map(of).map(shaped).collect();
        BTreeMap::from([
            ("min", each(|it| it.min)),
            ("max", each(|it| it.max)),
            ("mean", each(|it| it.mean)),
            ("std", each(|it| (it.sum_of_squares / it.values).sqrt())),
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
        let of = |name| found[name][0].as_f64().unwrap();
        assert_eq!([of("min"), of("max"), of("count")], [1e9 + 2.0, 1e9 + 9.0, 8.0]);
        assert!((of("mean") - 1e9 - 5.0).abs() < 1e-6 && (of("std") - 2.0).abs() < 1e-6);
    }
}
