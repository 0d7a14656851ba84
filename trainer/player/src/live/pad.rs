//! Plays a policy's gamepad input on a virtual pad.

use anyhow::Result;
use playtrace_desktop::VirtualPad;
use playtrace_schemas::{
    protocol::policy::{Input, PolicySpec},
    recording::PAD_AXES,
};
use playtrace_util::progress::Progress;

/// The pad stays plugged in for all of the play, since many games look for one only once.
pub struct PadDriver {
    pad: VirtualPad,
    /// For each of the pad's axes, its index among the policy's, if the policy has it.
    slots: [Option<usize>; PAD_AXES.len()],
}

impl PadDriver {
    /// Returns `None` if the policy uses no pad, and with a warning if none can be made.
    pub fn plug_in(spec: &PolicySpec, progress: &dyn Progress) -> Option<Self> {
        let slots = PAD_AXES.map(|axis| spec.axes.iter().position(|own| own == axis));
        if slots.iter().all(Option::is_none)
            && !spec.keys.iter().any(|key| VirtualPad::has_button(key))
        {
            return None;
        }
        let warn =
            |cause: &_| progress.warn(&format!("the model's gamepad is not played: {cause:#}"));
        Some(Self { pad: VirtualPad::plug_in().inspect_err(warn).ok()?, slots })
    }

    /// Whether the pad has a button or an axis of this name.
    pub fn has(name: &str) -> bool {
        VirtualPad::has_button(name) || PAD_AXES.contains(&name)
    }

    /// Sets the pad to `input`, and returns whether any of it is away from rest.
    pub fn send(&mut self, input: &Input) -> Result<bool> {
        let axes = self
            .slots
            .map(|slot| slot.and_then(|slot| input.axes.get(slot)).copied().unwrap_or(0.0));
        self.pad.set(&input.held, axes)?;
        Ok(axes.iter().any(|&value| value != 0.0)
            || input.held.iter().any(|name| VirtualPad::has_button(name)))
    }
}
