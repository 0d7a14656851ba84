//! The convolutional autoencoder of frames. GameWAM takes its latents as they are, and the world
//! models' tokenizer quantises them.

mod background;
mod discriminator;
mod layers;
mod loss;
mod perceptual;

use playtrace_schemas::Size;
use tch::Tensor;

use crate::nn::{Grid, Params, tensors::NamedTensors};
use background::Background;
use layers::{Decoder, Encoder};
pub use loss::{LossWeights, PictureLoss};
pub use perceptual::PerceptualLoss;

#[derive(Clone, Copy, PartialEq)]
pub struct Architecture {
    pub picture: Size,
    /// The side, in pixels, of the square that one cell of a latent stands for. It is even.
    pub cell: i64,
    pub channels: i64,
    pub width: i64,
    /// The number of residual blocks at each of the two scales.
    pub blocks: i64,
    /// Whether the network is given what each pixel usually shows, and learns only the rest.
    pub background: bool,
}

/// Whatever type its convolutions compute in, the codec returns f32.
pub struct Codec {
    architecture: Architecture,
    encoder: Encoder,
    decoder: Decoder,
    background: Option<Background>,
}

impl Codec {
    pub fn new(params: &mut Params, architecture: Architecture) -> Self {
        Self {
            architecture,
            encoder: Encoder::new(params, architecture),
            decoder: Decoder::new(params, architecture),
            background: (architecture.background)
                .then(|| Background::blank(architecture.picture, params.device)),
        }
    }

    /// Measures the background in bytes `[N, H, W, 3]`. This must come before training.
    pub fn measure_background(&mut self, frames: &Tensor) {
        self.background.iter_mut().for_each(|background| background.measure(frames));
    }

    /// Returns the tensors that are stored with the weights, but are not trained.
    pub fn buffers(&self) -> NamedTensors {
        self.background.iter().flat_map(Background::named_tensors).collect()
    }

    pub fn grid(&self) -> Grid {
        Grid::new(self.architecture.picture, self.architecture.cell)
    }

    /// Maps pixels `[N, 3, H, W]` to latents `[N, channels, rows, columns]`.
    pub fn encode(&self, pixels: &Tensor) -> Tensor {
        match &self.background {
            Some(background) => self.encoder.forward(&background.remove(pixels)),
            None => self.encoder.forward(pixels),
        }
    }

    pub fn decode(&self, latents: &Tensor) -> Tensor {
        let decoded = self.decoder.forward(latents);
        match &self.background {
            Some(background) => background.restore(&decoded),
            None => decoded,
        }
    }

    /// Estimates the activations that encoding or decoding one frame holds at once.
    pub fn activations(&self) -> i64 {
        let Architecture { cell, width, .. } = self.architecture;
        self.grid().count() * (16 * width + 18 * cell * cell)
    }
}

/// The settings of a run that stores none of these, and so is from before they could be chosen.
pub mod unstated {
    pub fn cell() -> i64 {
        8
    }

    pub fn blocks() -> i64 {
        1
    }

    pub fn encoder() -> String {
        "timm/resnet18.a1_in1k".into()
    }
}
