//! Minecraft's statistics, whose rises are the events that clips are anchored on.

use std::{collections::BTreeMap, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{Error, IgnoredAny, MapAccess, Visitor},
};

const OF_THINGS: [&str; 6] =
    ["mine_block", "kill_entity", "craft_item", "use_item", "pickup", "drop"];
/// Most other counters of this kind measure time or distance, and rise all the while.
const INTERACTIONS: [&str; 5] =
    ["interact_with_", "open_", "sleep_in_bed", "enchant_item", "animals_bred"];

/// Only those that count events.
#[derive(Debug, Default)]
pub struct Counters(BTreeMap<String, f64>);

impl Counters {
    /// The events since these, as in `mine_block:oak_log`. A row with no counters says nothing.
    pub fn advance_to(&mut self, next: Self) -> Vec<String> {
        if next.0.is_empty() {
            return Vec::new();
        }
        let before = std::mem::replace(self, next).0;
        let has_risen = |(name, count): &(&String, &f64)| {
            !before.is_empty() && *count > before.get(*name).unwrap_or(&0.0)
        };
        let risen = self.0.iter().filter(has_risen);
        let mut events: Vec<_> = risen.map(|(name, _)| name.replace("minecraft.", "")).collect();
        events.sort();
        events
    }
}

fn counts_events(name: &str) -> bool {
    let Some((kind, thing)) = name.split_once(':') else { return false };
    let [kind, thing] = [kind, thing].map(|part| part.strip_prefix("minecraft.").unwrap_or(part));
    OF_THINGS.contains(&kind) || INTERACTIONS.iter().any(|start| thing.starts_with(start))
}

impl<'de> Deserialize<'de> for Counters {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

/// Counters are most of a log, so those that are not wanted are skipped unread.
impl<'de> Visitor<'de> for Counters {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a map of counters")
    }

    fn visit_unit<E: Error>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(name) = map.next_key::<String>()? {
            if counts_events(&name) {
                self.0.extend(map.next_value::<Option<f64>>()?.map(|count| (name, count)));
            } else {
                map.next_value::<IgnoredAny>()?;
            }
        }
        Ok(self)
    }
}
