//! Infers the input of consecutive pictures.

use anyhow::{Result, ensure};
use playtrace_loader::ActionLayout;
use playtrace_schemas::{
    PerMode, Rate,
    checksum::sha256_of_file,
    protocol::infer::{About, Inference},
};
use tch::{Kind, Tensor};

use super::{
    encoder::Footage,
    motion::{self, FLOW_CHANNELS},
    run::Idm,
};
use crate::nn::{
    ActivationCheckpoint, Grid, MapTensors, cat, frames_from_rgb, stack, to_bytes, to_pixels,
};

/// What follows each of some pictures, in either mode.
pub type Inferences = Vec<PerMode<Option<Inference>>>;

impl Idm {
    pub fn about(&self) -> Result<About> {
        let manifest = &self.run.manifest;
        Ok(About {
            version: sha256_of_file(&self.run.checkpoint())?,
            rate: manifest.rate,
            size: manifest.config.picture,
            context: manifest.config.model.context(),
            games: manifest.games.iter().cloned().collect(),
            keys: self.layout().keys.clone(),
            pad_axes: self.layout().axis_names(),
        })
    }

    /// Answers a request of `label`.
    pub fn infer(&self, rgb: &[u8]) -> Result<Inferences> {
        let size = self.run.manifest.config.picture;
        let is_whole = !rgb.is_empty() && rgb.len().is_multiple_of(3 * size.pixels());
        ensure!(is_whole, "the request does not hold whole pictures of {size} pixels");
        let [model, _] = self.infer_with_baseline(&frames_from_rgb(rgb, size));
        Ok(model)
    }

    pub(crate) fn layout(&self) -> &ActionLayout {
        &self.run.manifest.actions.layout
    }

    pub(crate) fn knows_gameplay(&self) -> bool {
        self.run.manifest.actions.modes.gameplay.is_some()
    }

    pub(crate) fn rate(&self) -> Rate {
        self.run.manifest.rate
    }

    /// Returns the answers of the model and of its baseline to bytes `[steps, H, W, 3]`.
    pub(super) fn infer_with_baseline(&self, frames: &Tensor) -> [Inferences; 2] {
        let frames = cat([&frames.narrow(0, 0, 1), frames], 0);
        self.answer(&frames, &motion::measure(&frames, self.network.params.device))
    }

    /// Infers the steps between frames of any size that are `stride` steps apart, as a world
    /// model draws them. The motion from one frame to the next is spread evenly over its steps.
    pub(crate) fn infer_between(&self, frames: &Tensor, stride: i64) -> Inferences {
        let size = Grid::new(self.run.manifest.config.picture, 1).shape();
        let pixels = to_pixels(frames).internal_upsample_bilinear2d_aa(size, false, None, None);
        let device = self.network.params.device;
        let motion = motion::measure(&to_bytes(&pixels), device).to_kind(Kind::Float);
        let _ = motion.narrow(1, 0, FLOW_CHANNELS).g_div_scalar_(stride);
        let motion = motion.repeat_interleave_self_int(stride, 0, None);

        let [from, to] = [pixels.slice(0, 0, -1, 1), pixels.slice(0, 1, None, 1)];
        let fades = (1..=stride).map(|step| from.lerp(&to, step as f64 / stride as f64));
        let faded = cat([pixels.narrow(0, 0, 1), stack(fades, 1).flatten(0, 1)], 0);
        // These answers begin at the second step, so the first takes the answer of the second.
        let [mut steps, _] = self.answer(&to_bytes(&faded), &motion);
        steps.insert(0, steps[0].clone());
        steps.pop();
        steps
    }

    fn answer(&self, frames: &Tensor, motion: &Tensor) -> [Inferences; 2] {
        let _no_gradient = tch::no_grad_guard();
        let [frames, motion] = [frames, motion].map(|steps| steps.unsqueeze(0));
        let footage = Footage { frames, motion, contrast: Tensor::from_slice(&[1f32]) };
        let footage = footage.upload(self.network.params.device);
        let outputs = self.network.forward(&footage, &mut ActivationCheckpoint::default());
        outputs.map(|outputs| self.run.manifest.actions.decode(&outputs.squeeze_dim(0)))
    }
}
