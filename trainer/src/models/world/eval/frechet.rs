//! The Fréchet distance between two sets of clips, in the features of a pretrained encoder.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use playtrace_torch::upload;
use playtrace_util::progress::Progress;
use tch::{CModule, Device, IValue, Kind, Tensor};

use crate::{
    nn::{Grid, ImagenetNormaliser, batch_size, cat, stack, to_pixels},
    pretrained::{
        dino::{self, Dino, PATCH},
        hub,
    },
};

const DINO_MIN_SIDE: i64 = 7 * PATCH;
/// DINOv2 looks at this many of a clip's frames, evenly spread.
const DINO_FRAMES: i64 = 4;
const I3D_SIDE: i64 = 224;
/// This bounds the activations that either network holds at once, for each pixel that it is shown.
const ACTIVATIONS_PER_PIXEL: i64 = 48;

/// The encoder that the user asked for.
pub enum FeatureEncoder {
    /// DINOv2, by its name or its folder. The default is the small one.
    Dino(Option<String>),
    /// I3D, as a TorchScript file.
    I3d(PathBuf),
    None,
}

/// Describes each clip as one vector.
pub struct FeatureExtractor {
    pub name: String,
    network: Network,
    device: Device,
}

enum Network {
    Dino(Dino, ImagenetNormaliser),
    I3d(CModule),
}

impl FeatureExtractor {
    pub fn open(
        encoder: &FeatureEncoder,
        device: Device,
        progress: &dyn Progress,
    ) -> Result<Option<Self>> {
        let (network, name) = match encoder {
            FeatureEncoder::None => return Ok(None),
            FeatureEncoder::Dino(name) => {
                let located = |name| hub::resolve(name, ".".as_ref());
                let name = name.as_deref().map_or(Ok(dino::DEFAULT_NAME.into()), located)?;
                let remedy = "give --encoder a DINOv2 on Hugging Face or in a folder, or none";
                let unusable = || format!("{name} cannot be used ({remedy})");
                let dino = Dino::open(&name, device, progress).with_context(unusable)?;
                (Network::Dino(dino, ImagenetNormaliser::new(device)), name)
            }
            FeatureEncoder::I3d(file) => {
                let name = file.display().to_string();
                let loaded = CModule::load_data_on_device(&mut fs_err::File::open(file)?, device);
                let Ok(mut module) = loaded else {
                    bail!("{name} is no TorchScript; give i3d_torchscript.pt")
                };
                module.set_eval();
                (Network::I3d(module), name)
            }
        };
        Ok(Some(Self { name, network, device }))
    }

    /// Maps bytes `[clips, frames, H, W, 3]` to `[clips, features]`.
    pub fn extract(&self, clips: &Tensor) -> Result<Tensor> {
        let pixels = Grid::of_frames(clips);
        let (clips, shown) = match self.network {
            Network::Dino(..) => {
                (spread_frames(clips), pixels.map(|side| (side / PATCH * PATCH).max(DINO_MIN_SIDE)))
            }
            Network::I3d(_) => (clips.shallow_clone(), pixels.map(|_| I3D_SIDE)),
        };
        let frames = clips.size()[1];
        let extract = |clips: &Tensor| {
            let pixels = to_pixels(&upload(clips, self.device).flatten(0, 1));
            let pixels = pixels.upsample_bilinear2d(shown.shape(), false, None, None);
            match &self.network {
                Network::Dino(dino, normaliser) => {
                    dino_features(dino, &normaliser.forward(&pixels), frames)
                }
                Network::I3d(module) => i3d_features(module, &pixels, frames),
            }
        };
        let size = batch_size(self.device, frames * shown.count() * ACTIVATIONS_PER_PIXEL);
        let parts: Result<Vec<_>> = clips.split(size, 0).iter().map(extract).collect();
        Ok(cat(parts.with_context(|| format!("{} cannot describe a clip", self.name))?, 0))
    }
}

/// Calls I3D as StyleGAN-V calls its export: with no rescaling or resizing, and for its features.
fn i3d_features(module: &CModule, pixels: &Tensor, frames: i64) -> Result<Tensor> {
    let video = pixels.unflatten(0, [-1, frames]).transpose(1, 2).contiguous();
    match module.forward_is(&[IValue::Tensor(video), false.into(), false.into(), true.into()]) {
        Ok(IValue::Tensor(features)) if features.dim() == 2 => Ok(features),
        _ => bail!(
            "it must take (video, rescale, resize, return_features), and I3D needs 9 frames or more"
        ),
    }
}

/// DINOv2 knows only pictures, so a clip is its frames' mean features and their mean change.
fn dino_features(dino: &Dino, pixels: &Tensor, frames: i64) -> Result<Tensor> {
    let features = dino.forward(pixels)?.unflatten(0, [-1, frames]);
    let changes = (features.slice(1, 1, None, 1) - features.slice(1, 0, -1, 1)).abs();
    Ok(cat([features, changes].map(|all| all.mean_dim(1, false, Kind::Float)), 1))
}

/// Keeps the frames of each clip that DINOv2 looks at.
fn spread_frames(clips: &Tensor) -> Tensor {
    let frames = clips.size()[1];
    let count = frames.min(DINO_FRAMES);
    stack((0..count).map(|nth| clips.select(1, nth * (frames - 1) / (count - 1))), 1)
}

/// Returns the squared distance, as FID and FVD report it, between the Gaussians that fit two sets
/// of features. Each is `[samples, features]`, with two samples or more.
pub fn distance(first: &Tensor, second: &Tensor) -> f64 {
    let [(mean, spread), (other_mean, other_spread)] = [first, second].map(|samples| {
        let samples = samples.to(Device::Cpu).to_kind(Kind::Double);
        let mean = samples.mean_dim(0, false, None);
        let spread = (&samples - &mean) / ((samples.size()[0] - 1) as f64).sqrt();
        (mean, spread)
    });
    // This is the trace of the root of the covariances' product, and holds even with few samples.
    let shared = spread.matmul(&other_spread.tr()).svd(true, false).1.sum(None);
    let squares = |values: &Tensor| values.square().sum(None);
    let all = squares(&(mean - other_mean)) + squares(&spread) + squares(&other_spread);
    (all - shared * 2.0).double_value(&[]).max(0.0)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::nn::random::{Purpose, normal, stream};

    #[test]
    fn a_shift_costs_its_square_and_a_stretch_that_of_the_change_in_deviation() {
        let few = normal(&mut stream(0, Purpose::Evaluation, 0), &[5, 40]);
        assert!(distance(&few, &few.flip(0)) < 1e-9);
        assert!((distance(&few, &(&few + 0.5)) - 10.0).abs() < 1e-4);

        // Its covariance is 2/3 of the identity, however it is turned.
        let cross = Tensor::from_slice2(&[[1.0, 0.0], [-1.0, 0.0], [0.0, 1.0], [0.0, -1.0f64]]);
        let turn = Tensor::from_slice2(&[[0.6, 0.8], [-0.8, 0.6f64]]);
        let stretched = (&cross * Tensor::from_slice(&[4.0, 1.0f64])).matmul(&turn);
        assert!((distance(&cross, &stretched) - 9.0 * 2.0 / 3.0).abs() < 1e-9);
    }
}
