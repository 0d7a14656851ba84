//! Tracks gamepads. Several count as one, with all their buttons and each axis's furthest value.

use std::collections::{BTreeMap, BTreeSet};

use playtrace_schemas::{
    corpus::Step,
    recording::{Event, EventKind, PAD_AXES},
};

use super::combine::insert_sorted;

#[derive(Clone, Default)]
pub struct Pads(BTreeMap<Option<u16>, Pad>);

#[derive(Clone, Default)]
struct Pad {
    buttons: BTreeSet<String>,
    axes: [f32; PAD_AXES.len()],
}

impl Pads {
    pub fn buttons(&self) -> Option<Vec<String>> {
        let held: BTreeSet<&String> = self.0.values().flat_map(|pad| &pad.buttons).collect();
        (!self.0.is_empty()).then(|| held.into_iter().cloned().collect())
    }

    pub fn axes(&self) -> Option<Vec<f32>> {
        (!self.0.is_empty()).then(|| self.deflections().into())
    }

    /// Adds an event to `step`, whose axes are means over its span. Call it before `apply`.
    pub fn add_to(&self, step: &mut Step, event: &Event, span_ns: i64) {
        use EventKind::{Pad, PadAxis, PadButton};
        if !matches!(event.kind, Pad(_) | PadButton { .. } | PadAxis { .. }) {
            return;
        }
        let buttons = step.pad_buttons.get_or_insert_default();
        if let PadButton { code, down } = &event.kind {
            insert_sorted(buttons, code);
            insert_sorted(if *down { &mut step.pressed } else { &mut step.released }, code);
        }
        let mut after = self.clone();
        after.apply(event);
        let share_left = (step.t_ns + span_ns - event.t_ns).max(0) as f32 / span_ns as f32;
        let means = step.pad_axes.get_or_insert_with(|| vec![0.0; PAD_AXES.len()]);
        let changes = self.deflections().into_iter().zip(after.deflections());
        for (mean, (old, new)) in means.iter_mut().zip(changes) {
            *mean += (new - old) * share_left;
        }
    }

    pub fn apply(&mut self, event: &Event) {
        let pad = self.0.entry(event.device).or_default();
        match &event.kind {
            EventKind::Pad(None) => drop(self.0.remove(&event.device)),
            EventKind::PadButton { code, down: true } => drop(pad.buttons.insert(code.clone())),
            EventKind::PadButton { code, down: false } => drop(pad.buttons.remove(code)),
            EventKind::PadAxis { slot, value } => pad.axes[*slot] = *value as f32,
            _ => {}
        }
    }

    fn deflections(&self) -> [f32; PAD_AXES.len()] {
        std::array::from_fn(|slot| {
            let values = self.0.values().map(|pad| pad.axes[slot]);
            values.max_by(|a, b| a.abs().total_cmp(&b.abs())).unwrap_or(0.0)
        })
    }
}
