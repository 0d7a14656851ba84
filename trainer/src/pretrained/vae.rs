//! A frozen picture VAE, as the diffusers library stores an `AutoencoderKL`. Its layers and their
//! sizes are read from the names and shapes of its weights.

use anyhow::{Result, ensure};
use playtrace_torch::Autocast;
use playtrace_util::progress::Progress;
use tch::{Device, Kind, Tensor};

use super::{
    hub::{self, DIFFUSERS_WEIGHTS},
    weights::Weights,
};
use crate::nn::{attention, tensors::TensorFile};

/// This bounds the activations that either half holds at once.
pub const ACTIVATIONS_PER_PIXEL: i64 = 1024;
const GROUPS: i64 = 32;
const EPSILON: f64 = 1e-6;
const PROBE_SIDE: i64 = 32;
/// The names of attention's projections. Files from before 2023 have the second of each pair.
const PROJECTIONS: [[&str; 2]; 4] =
    [["to_q", "query"], ["to_k", "key"], ["to_v", "value"], ["to_out.0", "proj_attn"]];

pub struct Vae {
    weights: Weights,
    is_bf16: bool,
    /// The channels of a latent, and the side in pixels of the square that one cell stands for.
    pub channels: i64,
    pub cell: i64,
}

pub fn open_weights(name: &str, progress: &dyn Progress) -> Result<TensorFile> {
    TensorFile::open(&hub::fetch(name, &[DIFFUSERS_WEIGHTS], progress)?.join(DIFFUSERS_WEIGHTS))
}

impl Vae {
    /// Passes a small picture through both halves, which finds any weight that is missing.
    pub fn new(file: TensorFile, device: Device, kind: Kind) -> Result<Self> {
        let weights = Weights::new(file, device, EPSILON);
        ensure!(weights.has("encoder.mid_block.resnets.0.conv1.weight"), "it is no AutoencoderKL");
        let vae = Self { weights, is_bf16: kind == Kind::BFloat16, channels: 0, cell: 0 };
        let probe = Tensor::zeros([1, 3, PROBE_SIDE, PROBE_SIDE], (Kind::Float, device));
        let latent = vae.try_encode(&probe)?;
        drop(vae.try_decode(&latent)?);
        Ok(Self { channels: latent.size()[1], cell: PROBE_SIDE / latent.size()[2], ..vae })
    }

    /// Maps pixels `[N, 3, H, W]`, from −1 to 1, to the mean of their latents, in f32.
    pub fn encode(&self, pixels: &Tensor) -> Tensor {
        self.in_precision(|| self.try_encode(pixels))
    }

    pub fn decode(&self, latents: &Tensor) -> Tensor {
        self.in_precision(|| self.try_decode(latents))
    }

    fn in_precision(&self, half: impl FnOnce() -> Result<Tensor>) -> Tensor {
        let _autocast = self.is_bf16.then(|| Autocast::on(self.weights.device));
        half().expect("the probe has used every weight").to_kind(Kind::Float)
    }

    fn try_encode(&self, pixels: &Tensor) -> Result<Tensor> {
        let mut x = self.conv("encoder.conv_in", pixels)?;
        for block in self.numbered("encoder.down_blocks", "resnets.0.conv1") {
            x = self.residual_blocks(&block, x)?;
            let downsampler = format!("{block}.downsamplers.0.conv");
            if self.has_layer(&downsampler) {
                let [weight, bias] = self.weights.weight_and_bias(&downsampler)?;
                let padded = x.constant_pad_nd([0, 1, 0, 1]);
                x = padded.f_conv2d(&weight, Some(bias), [2, 2], [0, 0], [1, 1], 1)?;
            }
        }
        let x = self.head("encoder", &self.middle("encoder.mid_block", &x)?)?;
        let moments = self.optional_conv("quant_conv", &x)?;
        Ok(moments.narrow(1, 0, moments.size()[1] / 2))
    }

    fn try_decode(&self, latents: &Tensor) -> Result<Tensor> {
        let x = self.conv("decoder.conv_in", &self.optional_conv("post_quant_conv", latents)?)?;
        let mut x = self.middle("decoder.mid_block", &x)?;
        for block in self.numbered("decoder.up_blocks", "resnets.0.conv1") {
            x = self.residual_blocks(&block, x)?;
            let upsampler = format!("{block}.upsamplers.0.conv");
            if self.has_layer(&upsampler) {
                let doubled = [2, 3].map(|axis| 2 * x.size()[axis]);
                x = self.conv(&upsampler, &x.upsample_nearest2d(doubled, None, None))?;
            }
        }
        self.head("decoder", &x)
    }

    fn head(&self, half: &str, x: &Tensor) -> Result<Tensor> {
        let normed = self.group_norm(&format!("{half}.conv_norm_out"), x)?;
        self.conv(&format!("{half}.conv_out"), &normed.silu())
    }

    /// Runs self-attention over all cells, with one head, between two residual blocks.
    fn middle(&self, name: &str, x: &Tensor) -> Result<Tensor> {
        let x = self.residual_block(&format!("{name}.resnets.0"), x)?;
        let project = |index: usize, x: &Tensor| {
            let [new, old] = PROJECTIONS[index].map(|own| format!("{name}.attentions.0.{own}"));
            self.weights.linear(if self.has_layer(&new) { &new } else { &old }, x)
        };
        let normed = self.group_norm(&format!("{name}.attentions.0.group_norm"), &x)?;
        let cells = normed.flatten(2, 3).transpose(1, 2).unsqueeze(1); // [N, 1, cells, channels]
        let found =
            attention(&project(0, &cells)?, &project(1, &cells)?, &project(2, &cells)?, None);
        let found = project(3, &found)?.squeeze_dim(1).transpose(1, 2).reshape_as(&x);
        self.residual_block(&format!("{name}.resnets.1"), &(x + found))
    }

    fn residual_blocks(&self, name: &str, x: Tensor) -> Result<Tensor> {
        let blocks = self.numbered(&format!("{name}.resnets"), "conv1");
        blocks.iter().try_fold(x, |x, block| self.residual_block(block, &x))
    }

    fn residual_block(&self, name: &str, x: &Tensor) -> Result<Tensor> {
        let half = |index: u8, x: &Tensor| {
            let normed = self.group_norm(&format!("{name}.norm{index}"), x)?;
            self.conv(&format!("{name}.conv{index}"), &normed.silu())
        };
        let shortcut = self.optional_conv(&format!("{name}.conv_shortcut"), x)?;
        Ok(half(2, &half(1, x)?)?.f_add(&shortcut)?)
    }

    /// Returns `prefix.0`, `prefix.1` and so on, for as long as they have the `layer`.
    fn numbered(&self, prefix: &str, layer: &str) -> Vec<String> {
        let names = (0..).map(|index| format!("{prefix}.{index}"));
        names.take_while(|name| self.has_layer(&format!("{name}.{layer}"))).collect()
    }

    fn has_layer(&self, name: &str) -> bool {
        self.weights.has(&format!("{name}.weight"))
    }

    fn conv(&self, name: &str, x: &Tensor) -> Result<Tensor> {
        let [weight, bias] = self.weights.weight_and_bias(name)?;
        let padding = weight.size4()?.2 / 2;
        Ok(x.f_conv2d(&weight, Some(bias), [1, 1], [padding; 2], [1, 1], 1)?)
    }

    fn optional_conv(&self, name: &str, x: &Tensor) -> Result<Tensor> {
        if self.has_layer(name) { self.conv(name, x) } else { Ok(x.shallow_clone()) }
    }

    fn group_norm(&self, name: &str, x: &Tensor) -> Result<Tensor> {
        let [gain, bias] = self.weights.weight_and_bias(name)?;
        Ok(x.to_kind(Kind::Float).f_group_norm(GROUPS, Some(gain), Some(bias), EPSILON, false)?)
    }
}

#[cfg(test)]
mod tests {
    use playtrace_util::progress::Collected;

    use super::*;

    /// The expected values are from diffusers 0.44.0.
    #[test]
    #[ignore = "it downloads 335 MB"]
    fn the_vae_agrees_with_the_diffusers_library() {
        let file = open_weights("stabilityai/sd-vae-ft-mse", &Collected::default()).unwrap();
        let vae = Vae::new(file, Device::Cpu, Kind::Float).unwrap();
        assert_eq!([vae.channels, vae.cell], [4, 8]);
        let waves = (Tensor::arange(3 * 32 * 48, (Kind::Double, Device::Cpu)) * 0.01).sin();
        let latents = vae.encode(&waves.to_kind(Kind::Float).view([1, 3, 32, 48]));
        let is_near = |all: &Tensor, [row, column]: [i64; 2], expected: &[f32]| {
            let found = all.get(0).select(1, row).select(1, column);
            found.allclose(&Tensor::from_slice(expected), 0.0, 1e-3, false)
        };
        assert!(is_near(&latents, [1, 4], &[4.3321, -5.2030, 6.0586, 1.9010]));
        assert!(is_near(&vae.decode(&latents), [9, 40], &[-0.1444, 0.2339, -0.1214]));
    }
}
