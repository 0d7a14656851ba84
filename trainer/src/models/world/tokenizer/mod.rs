//! The frame tokenizer, which turns a frame into a grid of codes. As in ViT-VQGAN, the codes are
//! short and of unit length, which keeps most of the codebook in use.

mod training;

use std::path::Path;

use anyhow::Result;
use playtrace_torch::Autocast;
use tch::{Device, Kind, Tensor};

use super::config::Config;
use crate::{
    autoencoder::Codec,
    nn::{
        Params, embedding, in_batches, psnr,
        random::{Purpose, stream},
        tensors::TensorFile,
        to_bytes, to_pixels,
    },
    train::report::Fidelity,
};
pub use training::train;

pub struct Tokenizer {
    pub params: Params,
    codec: Codec,
    /// `[codes, channels]`, before they are normalised.
    codebook: Tensor,
}

impl Tokenizer {
    pub fn new(config: &Config, seed: u64, device: Device) -> Self {
        let mut params = Params::new(device, stream(seed, Purpose::AutoencoderWeights, 0));
        let codec = Codec::new(&mut params, config.architecture());
        let shape = [config.tokenizer.codes, config.tokenizer.channels];
        let codebook = params.normal("codebook", &shape, 0.3);
        Self { params, codec, codebook }
    }

    /// Loads a trained tokenizer, whose convolutions then compute in `kind`.
    pub fn load(config: &Config, path: &Path, device: Device, kind: Kind) -> Result<Self> {
        let tokenizer = Self::new(config, 0, device);
        let file = TensorFile::open(path)?;
        file.load_into(&tokenizer.params.named)?;
        file.load_into(&tokenizer.codec.buffers())?;
        tokenizer.params.freeze(kind);
        Ok(tokenizer)
    }

    /// Returns the codes, `[codes, channels]`, with values of about unit size.
    pub fn codes(&self) -> Tensor {
        scale_up(&l2_normalise(&self.codebook)).detach()
    }

    /// Estimates the activations that encoding one frame holds at once.
    pub fn activations(&self) -> i64 {
        self.codec.activations() + self.codec.grid().count() * self.codebook.size()[0]
    }

    /// Maps bytes `[…, H, W, 3]` to tokens `[…, cells]`, row by row.
    pub fn encode(&self, frames: &Tensor) -> Tensor {
        let activations = self.activations();
        let tokens =
            in_batches(&frames.flatten(0, -4), self.params.device, activations, |frames| {
                self.similarities(&self.encode_latents(&to_pixels(frames))).argmax(-1, false)
            });
        tokens.view([&frames.size()[..frames.dim() - 3], &[-1]].concat().as_slice())
    }

    /// Maps tokens back to bytes, on the CPU.
    pub fn decode(&self, tokens: &Tensor) -> Tensor {
        let (device, activations) = (self.params.device, self.codec.activations());
        let frames = in_batches(&tokens.flatten(0, -2), device, activations, |tokens| {
            to_bytes(&self.pixels(tokens))
        });
        frames.unflatten(0, &tokens.size()[..tokens.dim() - 1])
    }

    /// Maps tokens `[N, cells]` to pixels `[N, 3, H, W]`, which stay on the device.
    pub fn pixels(&self, tokens: &Tensor) -> Tensor {
        tch::no_grad(|| self.decode_latents(&embedding(&l2_normalise(&self.codebook), tokens)))
    }

    /// Maps pixels to latents `[N, channels, rows, columns]` that are scaled as [`Self::codes`] are,
    /// but not quantised.
    pub fn latents(&self, pixels: &Tensor) -> Tensor {
        tch::no_grad(|| self.as_grid(&self.encode_latents(pixels)))
    }

    /// Maps [`Self::latents`] to their nearest tokens, `[N, cells]`.
    pub fn quantise(&self, latents: &Tensor) -> Tensor {
        self.similarities(&latents.flatten(2, 3).transpose(1, 2)).argmax(-1, false)
    }

    pub fn fidelity(&self, frames: &Tensor) -> Fidelity {
        let tokens = self.encode(frames);
        let codes = self.codebook.size()[0];
        let shares = tokens.flatten(0, -1).bincount(None::<Tensor>, codes) / tokens.numel() as f64;
        Fidelity {
            psnr: psnr(&self.decode(&tokens), frames),
            codebook_use: shares.gt(0).mean(Kind::Double).double_value(&[]),
            perplexity: entropy(&shares).exp().double_value(&[]),
        }
    }

    /// Encodes pixels `[N, 3, H, W]` as latents of unit length, `[N, cells, channels]`.
    fn encode_latents(&self, pixels: &Tensor) -> Tensor {
        l2_normalise(&self.codec.encode(pixels).flatten(2, 3).transpose(1, 2))
    }

    /// Returns each latent's cosine similarity to each code, `[N, cells, codes]`. The nearest codes
    /// are all close to 1, where bf16 could not tell them apart.
    fn similarities(&self, directions: &Tensor) -> Tensor {
        let codes = l2_normalise(&self.codebook);
        Autocast::suspended(codes.device(), || directions.matmul(&codes.tr()))
    }

    fn decode_latents(&self, directions: &Tensor) -> Tensor {
        self.codec.decode(&self.as_grid(directions))
    }

    fn as_grid(&self, directions: &Tensor) -> Tensor {
        scale_up(directions).transpose(1, 2).unflatten(2, self.codec.grid().shape())
    }
}

fn l2_normalise(vectors: &Tensor) -> Tensor {
    vectors * (vectors.square().sum_dim_intlist(-1, true, None) + 1e-8).rsqrt()
}

fn scale_up(directions: &Tensor) -> Tensor {
    directions * (directions.size()[directions.dim() - 1] as f64).sqrt()
}

fn entropy(shares: &Tensor) -> Tensor {
    -(shares * shares.clamp_min(1e-12).log()).sum(Kind::Float)
}
