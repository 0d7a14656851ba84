//! The discriminator, which judges each patch and is trained with the hinge loss.

use tch::{Kind, Tensor};

use crate::nn::{Conv, Params};

pub struct Discriminator([Conv; 3]);

impl Discriminator {
    pub fn new(params: &mut Params, width: i64) -> Self {
        Self([
            params.strided_conv("critic.0", 3, width, 2, 1.4),
            params.strided_conv("critic.1", width, 2 * width, 2, 1.4),
            params.conv("critic.2", 2 * width, 1, 3, 1.0),
        ])
    }

    /// Returns the generator's loss and the discriminator's. The first reaches only what made
    /// `fake`, and the second only the discriminator, so one optimiser trains both on their sum.
    pub fn losses(&self, real: &Tensor, fake: &Tensor) -> [Tensor; 2] {
        let generator = -logits(&self.0.each_ref().map(Conv::frozen), fake).mean(Kind::Float);
        let hinge = |logits: Tensor| (logits + 1.0).relu().mean(Kind::Float);
        [generator, hinge(-logits(&self.0, real)) + hinge(logits(&self.0, &fake.detach()))]
    }
}

/// A patch that seems real has a logit above 0.
fn logits([first, second, last]: &[Conv; 3], pixels: &Tensor) -> Tensor {
    let features = second.forward(&first.forward(pixels).leaky_relu()).leaky_relu();
    last.forward(&features).to_kind(Kind::Float)
}

#[cfg(test)]
mod tests {
    use tch::Device;

    use super::*;
    use crate::nn::random::{Purpose, normal, stream};

    #[test]
    fn neither_side_learns_from_the_others_loss() {
        let mut params = Params::new(Device::Cpu, stream(0, Purpose::AutoencoderWeights, 0));
        let fake = params.normal("fake", &[1, 3, 16, 16], 1.0);
        let discriminator = Discriminator::new(&mut params, 4);
        let real = normal(&mut stream(1, Purpose::Window, 0), &[1, 3, 16, 16]);
        let reaches = |which: usize| {
            let gradient = params.gradient(&discriminator.losses(&real, &fake)[which]);
            let parts = gradient.split_with_sizes([768, gradient.numel() as i64 - 768], 0);
            [0, 1].map(|part| parts[part].norm().double_value(&[]) > 0.0)
        };
        assert_eq!([reaches(0), reaches(1)], [[true, false], [false, true]]);
    }
}
