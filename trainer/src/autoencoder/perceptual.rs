//! A perceptual distance after LPIPS, on the first layers of an ImageNet ResNet-18, unweighted.

use anyhow::{Context, Result};
use playtrace_util::progress::Progress;
use tch::{Device, Kind, Tensor};

use crate::{
    nn::{ImagenetNormaliser, stack},
    pretrained::hub,
};

const LAYERS: [[&str; 2]; 3] =
    [["conv1", "bn1"], ["layer1.0.conv1", "layer1.0.bn1"], ["layer1.0.conv2", "layer1.0.bn2"]];

pub struct PerceptualLoss {
    normaliser: ImagenetNormaliser,
    /// The weight and the bias of each convolution, with its batch norm folded in.
    convolutions: Vec<[Tensor; 2]>,
}

impl PerceptualLoss {
    /// `table` holds the settings that name the `encoder`.
    pub fn open(
        encoder: &str,
        table: &str,
        device: Device,
        progress: &dyn Progress,
    ) -> Result<Self> {
        let open = || {
            let file = hub::open_weights(encoder, progress)?;
            let folded = |[conv, norm]: &[&str; 2]| {
                let norm_weight = |name| file.get(&format!("{norm}.{name}"));
                let scale = norm_weight("weight")? / (norm_weight("running_var")? + 1e-5).sqrt();
                let bias = norm_weight("bias")? - norm_weight("running_mean")? * &scale;
                let weight = file.get(&format!("{conv}.weight"))? * scale.view([-1, 1, 1, 1]);
                anyhow::Ok([weight, bias].map(|tensor| tensor.to(device)))
            };
            let convolutions = LAYERS.iter().map(folded).collect::<Result<_>>()?;
            anyhow::Ok(Self { normaliser: ImagenetNormaliser::new(device), convolutions })
        };
        open().with_context(|| {
            format!(
                "the encoder {encoder} cannot be used (set {table}.encoder to a ResNet-18 on Hugging \
                 Face or in a folder, or {table}.perceptual to 0)"
            )
        })
    }

    /// Makes a network of random weights, so that a test needs no download.
    #[cfg(test)]
    pub fn random(width: i64) -> Self {
        use crate::nn::random::{Purpose, normal, stream};
        let random = &mut stream(0, Purpose::AutoencoderWeights, 0);
        let convolution =
            |inputs| [&[width, inputs, 3, 3][..], &[width]].map(|it| normal(random, it));
        let convolutions = [3, width, width].map(convolution).into();
        Self { normaliser: ImagenetNormaliser::new(Device::Cpu), convolutions }
    }

    /// Compares two batches of pixels from −1 to 1, `[N, 3, H, W]`.
    pub fn distance(&self, generated: &Tensor, real: &Tensor) -> Tensor {
        let unit = |x: &Tensor| x * (x.square().sum_dim_intlist(1, true, None) + 1e-6).rsqrt();
        let distance = |(a, b): (Tensor, Tensor)| {
            (unit(&a) - unit(&b)).square().sum_dim_intlist(1, false, None).mean(Kind::Float)
        };
        let pairs = self.features(generated).into_iter().zip(self.features(real));
        stack(pairs.map(distance), 0).sum(Kind::Float)
    }

    fn features(&self, pixels: &Tensor) -> [Tensor; 2] {
        let conv = |layer: usize, x: &Tensor, stride: i64| {
            let [weight, bias] = &self.convolutions[layer];
            x.conv2d(weight, Some(bias), [stride; 2], [weight.size()[2] / 2; 2], [1, 1], 1)
        };
        let stem = conv(0, &self.normaliser.forward(pixels), 2).relu();
        let pooled = stem.max_pool2d([3, 3], [2, 2], [1, 1], [1, 1], false);
        let block = (conv(2, &conv(1, &pooled, 1).relu(), 1) + &pooled).relu();
        [stem, block].map(|features| features.to_kind(Kind::Float))
    }
}
