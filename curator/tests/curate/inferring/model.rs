//! A stand-in for an inverse dynamics model, whose answers a test can work out from the pictures.

use anyhow::{Result, ensure};
use playtrace_curator::infer::InverseDynamics;
use playtrace_schemas::{
    Mode, PerMode, Rate,
    protocol::{
        infer::{About, Inference, Request},
        policy::{Input, WHEEL_TOWARD},
    },
};

pub const SIDE: u32 = 32;
pub const CONTEXT: usize = 3;
pub const CONFIDENCE: PerMode<f32> = PerMode { gameplay: 0.75, gui: 0.25 };

pub struct FakeModel {
    pub about: About,
    pub knows_gui: bool,
    /// The model fails at the request after so many.
    pub max_requests: usize,
    pub requests: usize,
    pub longest_request: usize,
}

impl FakeModel {
    pub fn new(version: &str) -> Self {
        let about = About {
            version: version.into(),
            rate: Rate::hz(20),
            size: playtrace_schemas::Size::new(SIDE, SIDE),
            context: CONTEXT,
            games: Vec::new(),
            keys: ["KeyW", "left", "south", WHEEL_TOWARD].map(String::from).into(),
            pad_axes: vec!["right_x".into()],
        };
        Self { about, knows_gui: true, max_requests: usize::MAX, requests: 0, longest_request: 0 }
    }
}

/// Returns the mean level of a picture's left half.
pub fn brightness(rgb: &[u8]) -> f32 {
    let half = 3 * SIDE as usize / 2;
    let left = rgb.chunks(half).step_by(2).flatten();
    left.map(|&level| f32::from(level)).sum::<f32>() / (rgb.len() / 2) as f32
}

/// The mouse's motion is the change in brightness across the step's whole context.
pub fn motion(levels: &[f32], step: usize) -> f32 {
    levels[(step + CONTEXT).min(levels.len() - 1)] - levels[step.saturating_sub(CONTEXT)]
}

impl InverseDynamics for FakeModel {
    fn about(&self) -> &About {
        &self.about
    }

    fn infer(&mut self, request: &Request) -> Result<Vec<PerMode<Option<Inference>>>> {
        ensure!(self.requests < self.max_requests, "it was killed");
        let pictures = request.pictures.chunks(3 * (SIDE * SIDE) as usize);
        let levels: Vec<f32> = pictures.map(brightness).collect();
        self.requests += 1;
        self.longest_request = self.longest_request.max(levels.len());
        let answer = |step: usize, mode: Mode| {
            let motion = motion(&levels, step);
            let held: &[&str] = match mode {
                Mode::Gameplay if motion > 0.0 => &["KeyW", "south"],
                Mode::Gameplay => &[],
                Mode::Gui => &["left", WHEEL_TOWARD],
            };
            let held = held.iter().map(|&name| name.into()).collect();
            (mode == Mode::Gameplay || self.knows_gui).then(|| Inference {
                input: Input { held, mouse: [motion, 0.0], axes: vec![0.5] },
                confidence: CONFIDENCE[mode],
                key_chances: vec![f32::from(!step.is_multiple_of(4)), 0.0, 0.0, 0.0],
                direction_chances: vec![1.0, 0.0, 0.0],
            })
        };
        Ok((0..levels.len()).map(|step| PerMode::from_fn(|mode| answer(step, mode))).collect())
    }
}
