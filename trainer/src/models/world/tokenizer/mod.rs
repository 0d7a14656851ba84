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

    /// Maps bytes `[…, H, W, 3]` to tokens `[…, cells]`, row by row.
    pub fn encode(&self, frames: &Tensor) -> Tensor {
        let similarities = self.codec.grid().count() * self.codebook.size()[0];
        let activations = self.codec.activations() + similarities;
        let tokens =
            in_batches(&frames.flatten(0, -4), self.params.device, activations, |frames| {
                self.similarities(&self.encode_latents(&to_pixels(frames))).argmax(-1, false)
            });
        tokens.view([&frames.size()[..frames.dim() - 3], &[-1]].concat().as_slice())
    }

    /// Maps tokens back to bytes, on the CPU.
    pub fn decode(&self, tokens: &Tensor) -> Tensor {
        let codes = l2_normalise(&self.codebook);
        let activations = self.codec.activations();
        let frames = in_batches(&tokens.flatten(0, -2), codes.device(), activations, |tokens| {
            to_bytes(&self.decode_latents(&embedding(&codes, tokens)))
        });
        frames.unflatten(0, &tokens.size()[..tokens.dim() - 1])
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
        let shape = self.codec.grid().shape();
        self.codec.decode(&scale_up(directions).transpose(1, 2).unflatten(2, shape))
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
