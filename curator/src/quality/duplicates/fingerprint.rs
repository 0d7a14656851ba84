//! Reduces each step to the few bytes by which a copy of it is recognised.

use anyhow::Result;
use playtrace_schemas::corpus::{Entry, read_columns};
use serde::Deserialize;

use crate::{features::statistics::hash_text, store::Staging};

/// A step's picture and input.
#[derive(Clone, Copy, Default)]
pub struct Fingerprint {
    /// Copies of a picture have signatures that differ in few bits.
    pub picture: u64,
    pub input: InputFingerprint,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub struct InputFingerprint {
    /// The mouse's two axes, and a mix of the pad's. Each adds up over steps.
    pub motion: [f32; 3],
    /// Each key and button that is down sets the bit that its name hashes to.
    pub held: u32,
}

impl InputFingerprint {
    /// Returns whether `steps` have this input between them. A copy that was cut at another moment
    /// has the same input, shared out otherwise between neighbouring steps.
    pub fn is_within(&self, steps: &[Fingerprint]) -> bool {
        let held = steps.iter().fold(0, |held, step| held | step.input.held);
        let has_motion = |axis: usize| {
            let own = self.motion[axis];
            let same_way =
                steps.iter().map(|step| (step.input.motion[axis] * own.signum()).max(0.0));
            own.abs() <= same_way.sum()
        };
        self.held & !held == 0 && (0..self.motion.len()).all(has_motion)
    }
}

/// Reads one fingerprint for each of a recording's steps from its evidence.
pub fn read(entry: &Entry, staging: &Staging) -> Result<Vec<Fingerprint>> {
    let Some(file) = &entry.evidence else { return Ok(Vec::new()) };
    let mut steps = Vec::new();
    read_columns(&staging.find(file)?, Some(&COLUMNS), |row: Row| {
        steps.push(Fingerprint { picture: row.signature, input: row.step.fingerprint() });
        Ok(())
    })?;
    Ok(steps)
}

const COLUMNS: [&str; 10] = [
    "signature",
    "step.keys",
    "step.buttons",
    "step.mouse_dx",
    "step.mouse_dy",
    "step.actions",
    "step.yaw_deg",
    "step.pitch_deg",
    "step.pad_buttons",
    "step.pad_axes",
];

#[derive(Deserialize)]
struct Row {
    signature: u64,
    step: StepInput,
}

#[derive(Deserialize)]
struct StepInput {
    keys: Vec<String>,
    buttons: Vec<String>,
    mouse_dx: f64,
    mouse_dy: f64,
    actions: Option<Vec<String>>,
    yaw_deg: Option<f64>,
    pitch_deg: Option<f64>,
    pad_buttons: Option<Vec<String>>,
    pad_axes: Option<Vec<f32>>,
}

impl StepInput {
    /// Actions and degrees stand for keys and counts in a source that has nothing else.
    fn fingerprint(&self) -> InputFingerprint {
        let controls =
            self.keys.iter().chain(&self.buttons).chain(self.pad_buttons.iter().flatten());
        let add = |held: u32, name: &String| held | 1 << (hash_text(0, name) % 32);
        let held = match controls.fold(0, add) {
            0 => self.actions.iter().flatten().fold(0, add),
            held => held,
        };
        let mouse = |counts: f64, degrees: Option<f64>| {
            (if counts == 0.0 { degrees.unwrap_or(0.0) } else { counts }) as f32
        };
        let axes = self.pad_axes.iter().flatten().zip(1_u16..);
        let pad = axes.map(|(axis, number)| axis * f32::from(number).sqrt()).sum();
        let motion =
            [mouse(self.mouse_dx, self.yaw_deg), mouse(self.mouse_dy, self.pitch_deg), pad];
        // Adding zero turns -0 into 0, so that equal input has equal bits.
        InputFingerprint { motion: motion.map(|amount| amount + 0.0), held }
    }
}
