//! A frozen DINOv2 picture encoder, as the transformers library stores one.

use anyhow::{Result, ensure};
use playtrace_util::progress::Progress;
use tch::{Device, Tensor};

use super::{hub, weights::Weights};
use crate::nn::{attention, merge_heads, split_heads};

pub const DEFAULT_NAME: &str = "facebook/dinov2-small";
pub const PATCH: i64 = 14;
const HEAD_SIZE: i64 = 64;
const EPSILON: f64 = 1e-6;

pub struct Dino {
    weights: Weights,
}

impl Dino {
    pub fn open(name: &str, device: Device, progress: &dyn Progress) -> Result<Self> {
        let weights = Weights::new(hub::open_weights(name, progress)?, device, EPSILON);
        ensure!(weights.has("encoder.layer.0.layer_scale1.lambda1"), "it is no DINOv2");
        Ok(Self { weights })
    }

    /// Maps normalised pixels `[N, 3, H, W]` to each picture's class token, `[N, width]`.
    pub fn forward(&self, pixels: &Tensor) -> Result<Tensor> {
        let [weight, bias] =
            self.weights.weight_and_bias("embeddings.patch_embeddings.projection")?;
        let patches = pixels.conv2d(&weight, Some(bias), [PATCH; 2], [0, 0], [1, 1], 1);
        let (count, width, rows, columns) = patches.size4()?;
        let pos_embed = self.weights.get("embeddings.position_embeddings")?;
        let trained_side = pos_embed.size()[1].isqrt();
        let grid = pos_embed.slice(1, 1, None, 1).view([1, trained_side, trained_side, width]);
        let grid =
            grid.permute([0, 3, 1, 2]).upsample_bicubic2d([rows, columns], false, None, None);
        let patches = (patches + grid).flatten(2, 3).transpose(1, 2); // [N, patches, width]
        let class = self.weights.get("embeddings.cls_token")? + pos_embed.narrow(1, 0, 1);
        let mut x = Tensor::cat(&[class.expand([count, 1, width], false), patches], 1);
        let exists = |layer: &String| self.weights.has(&format!("{layer}.norm1.bias"));
        for layer in (0..).map(|index| format!("encoder.layer.{index}")).take_while(exists) {
            let linear =
                |name: &str, x: &Tensor| self.weights.linear(&format!("{layer}.{name}"), x);
            let scale = |index| self.weights.get(&format!("{layer}.layer_scale{index}.lambda1"));
            let normed = self.weights.layer_norm(&format!("{layer}.norm1"), &x)?;
            let project = |name| linear(&format!("attention.attention.{name}"), &normed);
            let qkv = [project("query")?, project("key")?, project("value")?];
            let [q, k, v] = qkv.map(|x| split_heads(&x, width / HEAD_SIZE));
            let attended = merge_heads(&attention(&q, &k, &v, None));
            x += linear("attention.output.dense", &attended)? * scale(1)?;
            let normed = self.weights.layer_norm(&format!("{layer}.norm2"), &x)?;
            x += linear("mlp.fc2", &linear("mlp.fc1", &normed)?.gelu("none"))? * scale(2)?;
        }
        self.weights.layer_norm("layernorm", &x.select(1, 0))
    }
}

#[cfg(test)]
mod tests {
    use playtrace_util::progress::Collected;
    use tch::Kind;

    use super::*;

    /// The first run of this test downloads the encoder.
    #[test]
    fn dino_agrees_with_the_transformers_library() {
        let dino = Dino::open(DEFAULT_NAME, Device::Cpu, &Collected::default()).unwrap();
        let waves = (Tensor::arange(3 * 98 * 98, (Kind::Double, Device::Cpu)) * 0.01).sin();
        let class = dino.forward(&waves.to_kind(Kind::Float).view([1, 3, 98, 98])).unwrap();
        let expected = Tensor::from_slice(&[-1.9071, 1.2538, 2.1775, -0.1491f32]);
        assert!(class.get(0).narrow(0, 0, 4).allclose(&expected, 0.0, 1e-3, false));
    }
}
