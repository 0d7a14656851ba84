//! A frozen BERT sentence encoder, as sentence-transformers stores one.

use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use playtrace_schemas::text;
use serde::Deserialize;
use tch::{Device, Kind, Tensor};
use tokenizers::{Tokenizer, TruncationParams};

use super::weights::Weights;
use crate::nn::tensors::TensorFile;

/// The encoder's files, in the order in which they are opened.
pub const FILES: [&str; 3] = ["config.json", "tokenizer.json", "model.safetensors"];
/// Sentences are cut to this length, as in the published all-MiniLM-L6-v2.
const MAX_TOKENS: usize = 256;

/// The part of `config.json` that is used. Other types of model may lack any field but the first.
#[derive(Deserialize)]
struct Config {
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
    config: Config,
    tokenizer: Tokenizer,
    weights: Weights,
}

impl Bert {
    pub fn open(folder: &Path) -> Result<Self> {
        let [config, tokenizer, weights] = FILES.map(|name| folder.join(name));
        let config: Config = serde_json::from_str(&text::read(&config)?)
            .with_context(|| format!("{} is damaged", config.display()))?;
        ensure!(
            config.model_type == "bert" && config.hidden_act == "gelu",
            "it is of type {:?}, and only BERT with GELU is supported",
            config.model_type
        );
        let damaged = |cause| anyhow!("{} is damaged: {cause}", tokenizer.display());
        let mut tokenizer: Tokenizer = text::read(&tokenizer)?.parse().map_err(damaged)?;
        let max_length = config.max_position_embeddings.clamp(2, MAX_TOKENS);
        let truncation = TruncationParams { max_length, ..Default::default() };
        tokenizer.with_padding(None).with_truncation(Some(truncation)).map_err(damaged)?;
        let mut file = TensorFile::open(&weights)?;
        file.promote("bert.");
        // A few short sentences are not worth a copy of the weights on a GPU.
        let weights = Weights::new(file, Device::Cpu, config.layer_norm_eps);
        Ok(Self { config, tokenizer, weights })
    }

    /// Returns the mean of the last hidden states of the sentence's tokens, at unit length.
    pub fn encode(&self, sentence: &str) -> Result<Tensor> {
        let tokens = self.tokenizer.encode(sentence, true).map_err(|cause| anyhow!("{cause}"))?;
        let ids: Vec<i64> = tokens.get_ids().iter().map(|&id| id.into()).collect();
        let table = |name: &str| self.weights.get(&format!("embeddings.{name}_embeddings.weight"));
        let x = table("word")?.f_index_select(0, &Tensor::from_slice(&ids))?
            + table("position")?.f_narrow(0, 0, ids.len() as i64)?
            + table("token_type")?.get(0);
        let mut x = self.layer_norm("embeddings", &x)?; // [tokens, width]
        for index in 0..self.config.num_hidden_layers {
            x = self.layer(&format!("encoder.layer.{index}"), &x)?;
        }
        let mean = x.mean_dim(0, false, Kind::Float);
        Ok(&mean / mean.norm())
    }

    fn layer(&self, name: &str, x: &Tensor) -> Result<Tensor> {
        let project = |part: &str| {
            let projected = self.weights.linear(&format!("{name}.attention.self.{part}"), x)?;
            let heads = projected.f_unflatten(1, [self.config.num_attention_heads, -1])?;
            anyhow::Ok(heads.transpose(0, 1))
        };
        let queries = project("query")?; // [heads, tokens, size]
        let keys = project("key")?;
        let values = project("value")?;
        let scores = queries.matmul(&keys.transpose(1, 2)) / (keys.size()[2] as f64).sqrt();
        let attended = scores.softmax(2, Kind::Float).matmul(&values).transpose(0, 1).flatten(1, 2);
        let add_and_norm = |part: &str, x: &Tensor, update: &Tensor| {
            let part = format!("{name}.{part}");
            self.layer_norm(&part, &(x + self.weights.linear(&format!("{part}.dense"), update)?))
        };
        let x = add_and_norm("attention.output", x, &attended)?;
        let expanded = self.weights.linear(&format!("{name}.intermediate.dense"), &x)?.gelu("none");
        add_and_norm("output", &x, &expanded)
    }

    fn layer_norm(&self, name: &str, x: &Tensor) -> Result<Tensor> {
        self.weights.layer_norm(&format!("{name}.LayerNorm"), x)
    }
}
