//! A game's state as a model's numbers. Whatever is unknown is zero, and has a bit that says so.

use serde::{Deserialize, Serialize};

use crate::{Dataset, Position, Span};

const HOTBAR_SLOTS: usize = 9;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StateLayout(Vec<Slot>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Slot {
    name: String,
    coding: Coding,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Coding {
    /// This range is mapped to −1 to 1.
    Range([f32; 2]),
    /// The sine and cosine of degrees.
    Angle,
    OneHot(usize),
}

impl Coding {
    fn width(self) -> usize {
        match self {
            Self::Range(_) => 1,
            Self::Angle => 2,
            Self::OneHot(choices) => choices,
        }
    }

    fn encode(self, value: f32) -> Vec<f32> {
        match self {
            Self::Range([low, high]) if low < high => {
                vec![(2.0 * (value - low) / (high - low) - 1.0).clamp(-2.0, 2.0)]
            }
            Self::Range(_) => vec![0.0],
            Self::Angle => <[f32; 2]>::from(value.to_radians().sin_cos()).into(),
            Self::OneHot(choices) => (0..choices).map(|at| f32::from(at as f32 == value)).collect(),
        }
    }
}

impl StateLayout {
    /// Makes a layout with every slot that has a value in `spans`.
    pub fn fit(dataset: &Dataset, spans: &[Span]) -> Self {
        let slot = |(name, range): (String, _)| {
            let coding = match &*name {
                "yaw" | "ANGLE" => Coding::Angle,
                "hotbar" | "current_hotbar" => Coding::OneHot(HOTBAR_SLOTS),
                _ => Coding::Range(range),
            };
            Slot { name, coding }
        };
        let ranges = dataset.slot_ranges(spans, |episode| &episode.state);
        Self(ranges.into_iter().map(slot).collect())
    }

    pub fn slots(&self) -> Vec<String> {
        self.0.iter().map(|slot| slot.name.clone()).collect()
    }

    /// A name for each number of [`Self::encode`].
    pub fn features(&self) -> Vec<String> {
        let per_slot = |Slot { name, coding }: &Slot| -> Vec<String> {
            (0..=coding.width()).map(|index| format!("{name}.{index}")).collect()
        };
        self.0.iter().flat_map(per_slot).collect()
    }

    /// Encodes values in the order of [`Self::slots`]. Slots beyond the last value count as
    /// unknown.
    pub fn encode(&self, values: impl Iterator<Item = Option<f32>>) -> Vec<f32> {
        let per_slot = |(Slot { coding, .. }, value): (&Slot, Option<f32>)| match value
            .filter(|value| value.is_finite())
        {
            Some(value) => [vec![1.0], coding.encode(value)].concat(),
            None => vec![0.0; 1 + coding.width()],
        };
        self.0.iter().zip(values.chain(std::iter::repeat(None))).flat_map(per_slot).collect()
    }

    pub fn of_step(&self, dataset: &Dataset, at: Position) -> Vec<f32> {
        let state = &dataset.episodes[at.episode].state;
        self.encode(self.0.iter().map(|slot| state.get(at.step, &slot.name)))
    }
}

#[cfg(test)]
mod tests {
    use playtrace_schemas::corpus::Split;

    use super::*;
    use crate::Slots;

    #[test]
    fn what_is_unknown_is_zero_and_says_so() {
        let mut dataset = Dataset::sketched(&[(Split::Train, "....")]);
        let mut state = Slots::named(&["yaw", "never", "health", "hotbar"].map(String::from));
        state.set(0, [Some(90.0), None, Some(100.0), Some(2.0)].into_iter());
        state.set(2, [None, None, Some(20.0), None].into_iter());
        dataset.episodes[0].state = state;
        let layout = StateLayout::fit(&dataset, &[Span { episode: 0, steps: 0..4 }]);
        assert_eq!(layout.slots(), ["health", "hotbar", "yaw"]);

        let numbers = |step| -> String {
            let features = layout.of_step(&dataset, Position { episode: 0, step });
            assert_eq!(features.len(), layout.features().len());
            features.iter().map(|value| (value.round() as i32).to_string()).collect()
        };
        assert_eq!(numbers(0), ["11", "1001000000", "110"].concat());
        assert_eq!(numbers(2), ["1-1", "0000000000", "000"].concat());
        assert_eq!([numbers(1), numbers(3)], ["0".repeat(15), "0".repeat(15)]);
    }
}
