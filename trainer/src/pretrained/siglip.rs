//! A frozen SigLIP image-text model, as the transformers library stores one (Zhai et al., 2023).

use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use playtrace_schemas::Size;
use playtrace_schemas::text;
use playtrace_util::progress::Progress;
use serde::Deserialize;
use tch::{Device, Tensor};
use tokenizers::{Tokenizer, TruncationParams};

use super::{hub, weights::Weights};
use crate::{
    ChosenDevice,
    nn::{
        attention, frames_from_rgb, merge_heads, split_heads,
        tensors::{self, TensorFile},
        to_pixels,
    },
};

const FILES: [&str; 3] = ["config.json", "tokenizer.json", "model.safetensors"];
/// The model was trained on texts that are filled up to their full length with this token.
const END_TOKEN: &str = "</s>";
const DEFAULT_HEADS: i64 = 12;
const EPSILON: f64 = 1e-6;

/// The part of `config.json` that the weights' shapes do not tell.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Config {
    model_type: String,
    text_config: TowerConfig,
    vision_config: TowerConfig,
}

#[derive(Default, Deserialize)]
struct TowerConfig {
    num_attention_heads: Option<i64>,
}

pub struct Siglip {
    /// This text changes whenever the weights' file does.
    pub version: String,
    text_heads: i64,
    vision_heads: i64,
    tokenizer: Tokenizer,
    weights: Weights,
}

impl Siglip {
    /// `name` is a model on the Hugging Face hub, or a folder.
    pub fn open(name: &str, device: &ChosenDevice, progress: &dyn Progress) -> Result<Self> {
        let folder = hub::fetch(&hub::resolve(name, ".".as_ref())?, &FILES, progress)?;
        let [config, tokenizer, weights] = FILES.map(|name| folder.join(name));
        let config: Config = serde_json::from_str(&text::read(&config)?)
            .with_context(|| format!("{} is damaged", config.display()))?;
        ensure!(
            config.model_type == "siglip",
            "it is of type {:?}, and only SigLIP is supported",
            config.model_type
        );
        let file = fs_err::metadata(&weights)?;
        let damaged = |_| anyhow!("{} is missing or damaged; fetch it again", weights.display());
        Ok(Self {
            version: format!("{} {} {:?}", folder.display(), file.len(), file.modified()?),
            text_heads: config.text_config.num_attention_heads.unwrap_or(DEFAULT_HEADS),
            vision_heads: config.vision_config.num_attention_heads.unwrap_or(DEFAULT_HEADS),
            tokenizer: read_tokenizer(&tokenizer)?,
            weights: Weights::new(
                TensorFile::open(&weights).map_err(damaged)?,
                device.device,
                EPSILON,
            ),
        })
    }

    /// The width and the height of the pictures that the model takes.
    pub fn side(&self) -> Result<u32> {
        let patch = self.weights.get("vision_model.embeddings.patch_embedding.weight")?.size4()?.2;
        let patches =
            self.weights.get("vision_model.embeddings.position_embedding.weight")?.size2()?.0;
        Ok((patch * patches.isqrt()) as u32)
    }

    /// Returns an embedding of unit length. A text that is too long loses its end.
    pub fn embed_text(&mut self, text: &str) -> Result<Vec<f32>> {
        let positions = self.weights.get("text_model.embeddings.position_embedding.weight")?;
        let max_length = positions.size2()?.0 as usize;
        let truncation = TruncationParams { max_length, ..Default::default() };
        self.tokenizer.with_truncation(Some(truncation)).map_err(|cause| anyhow!("{cause}"))?;
        let tokens = self.tokenizer.encode(text, true).map_err(|cause| anyhow!("{cause}"))?;
        let end = self.tokenizer.token_to_id(END_TOKEN).context("its tokenizer lacks </s>")?;
        let mut ids: Vec<i64> = tokens.get_ids().iter().map(|&id| id.into()).collect();
        ids.resize(max_length, end.into());

        let table = self.weights.get("text_model.embeddings.token_embedding.weight")?;
        let x =
            table.f_index_select(0, &Tensor::from_slice(&ids).to(self.weights.device))? + positions;
        let x = self.encoder("text_model", self.text_heads, x.unsqueeze(0))?; // [1, tokens, width]
        let last = self.weights.layer_norm("text_model.final_layer_norm", &x.select(1, -1))?;
        Ok(unit_vector(&self.weights.linear("text_model.head", &last)?))
    }

    /// Returns an embedding of unit length. `rgb` is a square of [`Self::side`].
    pub fn embed_picture(&self, rgb: &[u8]) -> Result<Vec<f32>> {
        let side = self.side()?;
        ensure!(rgb.len() == 3 * (side * side) as usize, "a picture is not {side}x{side}");
        let pixels =
            to_pixels(&frames_from_rgb(rgb, Size::new(side, side))).to(self.weights.device);
        let [weight, bias] =
            self.weights.weight_and_bias("vision_model.embeddings.patch_embedding")?;
        let patch = weight.size4()?.2;
        let patches = pixels.f_conv2d(&weight, Some(bias), [patch; 2], [0, 0], [1, 1], 1)?;
        let positions = self.weights.get("vision_model.embeddings.position_embedding.weight")?;
        let x = patches.flatten(2, 3).transpose(1, 2) + positions; // [1, patches, width]
        let x = self.encoder("vision_model", self.vision_heads, x)?;
        Ok(unit_vector(&self.pool(&self.weights.layer_norm("vision_model.post_layernorm", &x)?)?))
    }

    /// Applies a tower's transformer layers, in which every token sees every other.
    fn encoder(&self, tower: &str, heads: i64, mut x: Tensor) -> Result<Tensor> {
        let layers = (0..).map(|index| format!("{tower}.encoder.layers.{index}"));
        let exists = |layer: &String| self.weights.has(&format!("{layer}.layer_norm1.bias"));
        for layer in layers.take_while(exists) {
            let normed = self.weights.layer_norm(&format!("{layer}.layer_norm1"), &x)?;
            let project =
                |name| self.weights.linear(&format!("{layer}.self_attn.{name}_proj"), &normed);
            let attended = attend([project("q")?, project("k")?, project("v")?], heads);
            x += self.weights.linear(&format!("{layer}.self_attn.out_proj"), &attended)?;
            x +=
                self.mlp(&layer, &self.weights.layer_norm(&format!("{layer}.layer_norm2"), &x)?)?;
        }
        Ok(x)
    }

    /// Lets one learnt query attend to all the patches.
    fn pool(&self, patches: &Tensor) -> Result<Tensor> {
        const HEAD: &str = "vision_model.head";
        let probe = self.weights.get(&format!("{HEAD}.probe"))?;
        let weights = self.weights.get(&format!("{HEAD}.attention.in_proj_weight"))?.chunk(3, 0);
        let biases = self.weights.get(&format!("{HEAD}.attention.in_proj_bias"))?.chunk(3, 0);
        let project = |part: usize, x: &Tensor| x.f_linear(&weights[part], Some(&biases[part]));
        let qkv = [project(0, &probe)?, project(1, patches)?, project(2, patches)?];
        let attended = attend(qkv, self.vision_heads);
        let x = self.weights.linear(&format!("{HEAD}.attention.out_proj"), &attended)?;
        Ok(self.mlp(HEAD, &self.weights.layer_norm(&format!("{HEAD}.layernorm"), &x)?)? + x)
    }

    fn mlp(&self, layer: &str, x: &Tensor) -> Result<Tensor> {
        let hidden = self.weights.linear(&format!("{layer}.mlp.fc1"), x)?.gelu("tanh");
        self.weights.linear(&format!("{layer}.mlp.fc2"), &hidden)
    }
}

fn read_tokenizer(path: &Path) -> Result<Tokenizer> {
    let parsed = text::read(path)?.parse();
    parsed.map_err(|cause| anyhow!("{} is damaged: {cause}", path.display()))
}

fn attend(qkv: [Tensor; 3], heads: i64) -> Tensor {
    let [q, k, v] = qkv.map(|x| split_heads(&x, heads));
    merge_heads(&attention(&q, &k, &v, None))
}

fn unit_vector(x: &Tensor) -> Vec<f32> {
    tensors::values(&(x / x.norm()).to(Device::Cpu))
}
