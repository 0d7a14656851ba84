//! A perceptual distance after LPIPS, on the first layers of an ImageNet ResNet-18, unweighted.

use anyhow::{Context, Result};
use playtrace_util::progress::Progress;
use tch::{Device, Kind, Tensor};

use crate::{models::world::eval::for_imagenet, nn::tensors::TensorFile, pretrained::hub};

const WEIGHTS: &str = "model.safetensors";
const LAYERS: [[&str; 2]; 3] =
    [["conv1", "bn1"], ["layer1.0.conv1", "layer1.0.bn1"], ["layer1.0.conv2", "layer1.0.bn2"]];

/// Weights and biases, with each batch norm folded in.
pub struct Perceptual(Vec<[Tensor; 2]>);

impl Perceptual {
    pub fn open(encoder: &str, device: Device, progress: &dyn Progress) -> Result<Self> {
        let open = || {
            let file =
                TensorFile::open(&hub::fetched(encoder, &[WEIGHTS], progress)?.join(WEIGHTS))?;
            let folded = |[conv, norm]: &[&str; 2]| {
                let of_norm = |name| file.get(&format!("{norm}.{name}"));
                let scale = of_norm("weight")? / (of_norm("running_var")? + 1e-5).sqrt();
                let bias = of_norm("bias")? - of_norm("running_mean")? * &scale;
                let weight = file.get(&format!("{conv}.weight"))? * scale.view([-1, 1, 1, 1]);
                anyhow::Ok([weight, bias].map(|it| it.to(device)))
            };
            LAYERS.iter().map(folded).collect::<Result<_>>().map(Self)
        };
        open().with_context(|| {
            format!(
                "the encoder {encoder} cannot be used (set tokenizer.encoder to a ResNet-18 on Hugging \
                 Face or in a folder, or tokenizer.perceptual to 0)"
            )
        })
    }

    /// For pixels from −1 to 1, `[N, 3, H, W]`.
    pub fn distance(&self, made: &Tensor, real: &Tensor) -> Tensor {
        let unit =
            |maps: &Tensor| maps * (maps.square().sum_dim_intlist(1, true, None) + 1e-6).rsqrt();
        let apart = |(made, real): (Tensor, Tensor)| {
            (unit(&made) - unit(&real)).square().sum_dim_intlist(1, false, None).mean(Kind::Float)
        };
        let each: Vec<Tensor> =
            self.maps(made).into_iter().zip(self.maps(real)).map(apart).collect();
        Tensor::stack(&each, 0).sum(Kind::Float)
    }

    fn maps(&self, pixels: &Tensor) -> [Tensor; 2] {
        let conv = |layer: usize, x: &Tensor, stride: i64| {
            let [weight, bias] = &self.0[layer];
            x.conv2d(weight, Some(bias), [stride; 2], [weight.size()[2] / 2; 2], [1, 1], 1)
        };
        let stem = conv(0, &for_imagenet(pixels), 2).relu().max_pool2d(
            [3, 3],
            [2, 2],
            [1, 1],
            [1, 1],
            false,
        );
        let block = (conv(2, &conv(1, &stem, 1).relu(), 1) + &stem).relu();
        [stem, block]
    }
}
