//! A game's state and its pointer as a model's numbers. Whatever is unknown is zero, and has a bit
//! that says so.

use std::f32::consts::TAU;

use serde::{Deserialize, Serialize};

use crate::{Dataset, Position, Span};

const HOTBAR_SLOTS: usize = 9;
/// A coordinate also comes as waves with so many periods across the picture, which let a model
/// tell nearby positions apart.
const PERIODS: [f32; 2] = [1.0, 4.0];
/// A place in the game's world comes as waves too, with so many periods across its range.
const PLACE_PERIODS: [f32; 4] = [0.5, 1.0, 2.0, 4.0];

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
    /// A coordinate in the game's world, which has this range.
    Place([f32; 2]),
    /// The pointer's coordinate along this axis. Such slots come after those of the game's state.
    Pointer(usize),
}

impl Coding {
    fn width(self) -> usize {
        match self {
            Self::Range(_) => 1,
            Self::Angle => 2,
            Self::OneHot(choices) => choices,
            Self::Place(_) => 1 + 2 * PLACE_PERIODS.len(),
            Self::Pointer(_) => 1 + 2 * PERIODS.len(),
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
            Self::Place([low, high]) => with_waves((value - low) / (high - low), &PLACE_PERIODS),
            Self::Pointer(_) => with_waves(value, &PERIODS),
        }
    }
}

/// Returns a `fraction` as a number from −1 to 1, and then its sine and cosine for each period.
fn with_waves(fraction: f32, periods: &[f32]) -> Vec<f32> {
    let fraction = fraction.clamp(0.0, 1.0);
    let wave = |periods: &f32| <[f32; 2]>::from((TAU * periods * fraction).sin_cos());
    [2.0 * fraction - 1.0].into_iter().chain(periods.iter().flat_map(wave)).collect()
}

impl StateLayout {
    /// Makes a layout with every slot that has a value in `spans`.
    pub fn fit(dataset: &Dataset, spans: &[Span]) -> Self {
        let slot = |(name, range): (String, [f32; 2])| {
            let coding = match &*name {
                "yaw" | "ANGLE" => Coding::Angle,
                "hotbar" | "current_hotbar" => Coding::OneHot(HOTBAR_SLOTS),
                "x" | "y" | "POSITION_X" | "POSITION_Y" if range[0] < range[1] => {
                    Coding::Place(range)
                }
                _ => Coding::Range(range),
            };
            Slot { name, coding }
        };
        let ranges = dataset.slot_ranges(spans, |episode| &episode.state);
        Self(ranges.into_iter().map(slot).collect())
    }

    /// Adds the pointer's position to the layout.
    pub fn with_pointer(mut self) -> Self {
        let slot =
            |(axis, name): (_, &str)| Slot { name: name.into(), coding: Coding::Pointer(axis) };
        self.0.extend(["pointer x", "pointer y"].into_iter().enumerate().map(slot));
        self
    }

    /// The names of the values that the game itself reports.
    pub fn slots(&self) -> Vec<String> {
        let own = self.0.iter().filter(|slot| !matches!(slot.coding, Coding::Pointer(_)));
        own.map(|slot| slot.name.clone()).collect()
    }

    pub fn has_pointer(&self) -> bool {
        self.0.iter().any(|slot| matches!(slot.coding, Coding::Pointer(_)))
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
    pub fn encode(
        &self,
        values: impl Iterator<Item = Option<f32>>,
        pointer: Option<[f32; 2]>,
    ) -> Vec<f32> {
        let per_slot = |(Slot { coding, .. }, value): (&Slot, Option<f32>)| {
            let value = match coding {
                Coding::Pointer(axis) => pointer.and_then(|position| position.get(*axis).copied()),
                _ => value,
            };
            match value.filter(|value| value.is_finite()) {
                Some(value) => [vec![1.0], coding.encode(value)].concat(),
                None => vec![0.0; 1 + coding.width()],
            }
        };
        self.0.iter().zip(values.chain(std::iter::repeat(None))).flat_map(per_slot).collect()
    }

    pub fn of_step(&self, dataset: &Dataset, at: Position) -> Vec<f32> {
        let episode = &dataset.episodes[at.episode];
        let values = self.0.iter().map(|slot| episode.state.get(at.step, &slot.name));
        self.encode(values, episode.pointer(at.step))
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
