//! A frozen BERT sentence encoder, as sentence-transformers stores one.

use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use playtrace_schemas::text;
use serde::Deserialize;
use tch::{Kind, Tensor};
use tokenizers::{Tokenizer, TruncationParams};

use crate::nn::tensors::TensorFile;

/// In the order in which they are opened.
pub const FILES: [&str; 3] = ["config.json", "tokenizer.json", "model.safetensors"];
/// As all-MiniLM-L6-v2 is published.
const MAX_TOKENS: usize = 256;

#[derive(Deserialize)]
struct Settings {
    model_type: String,
    #[serde(default)]
    num_hidden_layers: usize,
    #[serde(default)]
    num_attention_heads: i64,
    #[serde(default)]
    max_position_embeddings: usize,
    #[serde(default)]
    layer_norm_eps: f64,
    #[serde(default)]
    hidden_act: String,
}

pub struct Bert {
    settings: Settings,
    tokenizer: Tokenizer,
    weights: TensorFile,
}

impl Bert {
    pub fn open(folder: &Path) -> Result<Self> {
        let [settings, tokenizer, weights] = FILES.map(|name| folder.join(name));
        let settings: Settings = serde_json::from_str(&text::read(&settings)?)
            .with_context(|| format!("{} is damaged", settings.display()))?;
        ensure!(
            settings.model_type == "bert" && settings.hidden_act == "gelu",
            "it is of type {:?}, and only BERT with GELU is supported",
            settings.model_type
        );
        let damaged = |cause| anyhow!("{} is damaged: {cause}", tokenizer.display());
        let mut tokenizer: Tokenizer = text::read(&tokenizer)?.parse().map_err(damaged)?;
        let max_length = settings.max_position_embeddings.clamp(2, MAX_TOKENS);
        let truncation = TruncationParams { max_length, ..Default::default() };
        tokenizer.with_padding(None).with_truncation(Some(truncation)).map_err(damaged)?;
        Ok(Self { settings, tokenizer, weights: TensorFile::open(&weights)? })
    }

    /// The mean of its tokens' last states, at unit length.
    pub fn encode(&self, sentence: &str) -> Result<Tensor> {
        let tokens = self.tokenizer.encode(sentence, true).map_err(|cause| anyhow!("{cause}"))?;
        let ids: Vec<i64> = tokens.get_ids().iter().map(|&id| id.into()).collect();
        let table = |name: &str| self.weight(&format!("embeddings.{name}_embeddings.weight"));
        let x = table("word")?.f_index_select(0, &Tensor::from_slice(&ids))?
            + table("position")?.f_narrow(0, 0, ids.len() as i64)?
            + table("token_type")?.get(0);
        let mut x = self.normalised("embeddings", &x)?; // [tokens, width]
        for index in 0..self.settings.num_hidden_layers {
            x = self.layer(&format!("encoder.layer.{index}"), &x)?;
        }
        let mean = x.mean_dim(0, false, Kind::Float);
        Ok(&mean / mean.norm())
    }

    fn layer(&self, name: &str, x: &Tensor) -> Result<Tensor> {
        let by_head = |part: &str| {
            let projected = self.linear(&format!("{name}.attention.self.{part}"), x)?;
            let heads = projected.f_unflatten(1, [self.settings.num_attention_heads, -1])?;
            anyhow::Ok(heads.transpose(0, 1))
        };
        let (queries, keys, values) = (by_head("query")?, by_head("key")?, by_head("value")?);
        let scores = queries.matmul(&keys.transpose(1, 2)) / (keys.size()[2] as f64).sqrt();
        let attended = scores.softmax(2, Kind::Float).matmul(&values).transpose(0, 1).flatten(1, 2);
        let added = |part: &str, x: &Tensor, update: &Tensor| {
            let part = format!("{name}.{part}");
            self.normalised(&part, &(x + self.linear(&format!("{part}.dense"), update)?))
        };
        let x = added("attention.output", x, &attended)?;
        added("output", &x, &self.linear(&format!("{name}.intermediate.dense"), &x)?.gelu("none"))
    }

    fn linear(&self, name: &str, x: &Tensor) -> Result<Tensor> {
        let [weight, bias] = self.weight_and_bias(name)?;
        Ok(x.f_linear(&weight, Some(bias))?)
    }

    fn normalised(&self, name: &str, x: &Tensor) -> Result<Tensor> {
        let [gain, bias] = self.weight_and_bias(&format!("{name}.LayerNorm"))?;
        Ok(x.f_layer_norm(
            gain.size(),
            Some(gain),
            Some(bias),
            self.settings.layer_norm_eps,
            false,
        )?)
    }

    fn weight_and_bias(&self, name: &str) -> Result<[Tensor; 2]> {
        Ok([self.weight(&format!("{name}.weight"))?, self.weight(&format!("{name}.bias"))?])
    }

    fn weight(&self, name: &str) -> Result<Tensor> {
        let prefixed = self.weights.optional(&format!("bert.{name}"));
        Ok(prefixed.map_or_else(|| self.weights.get(name), Ok)?.to_kind(Kind::Float))
    }
}
