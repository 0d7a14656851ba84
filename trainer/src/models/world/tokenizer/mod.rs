//! A frame as a grid of codes. As in ViT-VQGAN, they are short and of unit length, which keeps most
//! of the codebook in use.

mod critic;
mod perceptual;
mod training;

use std::path::Path;

use anyhow::Result;
use serde::Serialize;
use tch::{Device, Kind, Tensor};

use super::{config::TokenizerConfig, eval::psnr};
use crate::{
    models::wam::autoencoder::{in_chunks, to_bytes, to_pixels},
    nn::{
        conv::Halves,
        params::Params,
        random::{Purpose, stream},
        tensors::TensorFile,
    },
};
pub use perceptual::Perceptual;
pub use training::train;

pub struct Tokenizer {
    params: Params,
    halves: Halves,
    /// `[codes, channels]`, of any length.
    codebook: Tensor,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Fidelity {
    pub psnr: f64,
    /// The share of the codes that occur.
    pub codebook_use: f64,
    /// How many codes would, if used equally, vary as much.
    pub perplexity: f64,
}

impl Tokenizer {
    pub fn new(config: &TokenizerConfig, seed: u64, device: Device) -> Self {
        let mut params = Params::new(device, stream(seed, Purpose::AutoencoderWeights, 0));
        let halves = Halves::new(&mut params, config.width, config.channels);
        let codebook = params.normal("codebook", &[config.codes, config.channels], 0.3);
        Self { params, halves, codebook }
    }

    pub fn load(config: &TokenizerConfig, path: &Path, device: Device) -> Result<Self> {
        let tokenizer = Self::new(config, 0, device);
        TensorFile::open(path)?.load_into(&tokenizer.params.named)?;
        Ok(tokenizer)
    }

    /// `[codes, channels]`, with values of about unit size.
    pub fn codes(&self) -> Tensor {
        enlarged(&unit(&self.codebook)).detach()
    }

    /// Bytes `[…, side, side, 3]` to tokens `[…, cells]`, row by row.
    pub fn encode(&self, frames: &Tensor) -> Tensor {
        let tokens = in_chunks(&frames.flatten(0, -4), |frames| {
            self.likenesses(&self.directions(&to_pixels(&frames.to(self.params.device))))
                .argmax(-1, false)
        });
        tokens.view([&frames.size()[..frames.dim() - 3], &[-1]].concat().as_slice())
    }

    /// The opposite, on the CPU.
    pub fn decode(&self, tokens: &Tensor) -> Tensor {
        let (shape, codes) = (tokens.size(), unit(&self.codebook));
        let frames = in_chunks(&tokens.flatten(0, -2), |tokens| {
            to_bytes(&self.pixels(&Tensor::embedding(
                &codes,
                &tokens.to(codes.device()),
                -1,
                false,
                false,
            )))
        });
        frames.unflatten(0, &shape[..shape.len() - 1])
    }

    pub fn fidelity(&self, frames: &Tensor) -> Fidelity {
        let (tokens, codes) = (self.encode(frames), self.codebook.size()[0]);
        let shares = tokens.flatten(0, -1).bincount(None::<Tensor>, codes) / tokens.numel() as f64;
        Fidelity {
            psnr: psnr(&self.decode(&tokens), frames),
            codebook_use: shares.gt(0).mean(Kind::Double).double_value(&[]),
            perplexity: entropy(&shares).exp().double_value(&[]),
        }
    }

    /// `[N, 3, H, W]` to `[N, cells, channels]`.
    fn directions(&self, pixels: &Tensor) -> Tensor {
        unit(&self.halves.encode(pixels).flatten(2, 3).transpose(1, 2))
    }

    /// To each code, from −1 to 1.
    fn likenesses(&self, directions: &Tensor) -> Tensor {
        directions.matmul(&unit(&self.codebook).tr())
    }

    fn pixels(&self, directions: &Tensor) -> Tensor {
        let side = (directions.size()[1] as u64).isqrt() as i64;
        self.halves.decode(&enlarged(directions).transpose(1, 2).unflatten(2, [side, side]))
    }
}

fn unit(vectors: &Tensor) -> Tensor {
    vectors * (vectors.square().sum_dim_intlist(-1, true, None) + 1e-8).rsqrt()
}

fn enlarged(directions: &Tensor) -> Tensor {
    directions * (directions.size()[directions.dim() - 1] as f64).sqrt()
}

fn entropy(shares: &Tensor) -> Tensor {
    -(shares * shares.clamp_min(1e-12).log()).sum(Kind::Float)
}

impl std::fmt::Display for Fidelity {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let (Self { psnr, perplexity, .. }, used) = (self, 100.0 * self.codebook_use);
        write!(
            formatter,
            "{psnr:.2} dB, with {used:.0}% of its codes in use; perplexity {perplexity:.0}"
        )
    }
}
