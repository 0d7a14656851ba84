//! Tasks as vectors. A run keeps those of its own tasks, and needs the encoder only for new words.

mod bert;

use std::path::Path;

use anyhow::{Context, Result, ensure};
use playtrace_loader::Mixture;
use playtrace_schemas::corpus::sha256_of_file;
use playtrace_util::progress::Progress;
use serde::{Deserialize, Serialize};
use tch::{Device, Kind, Tensor};

use crate::{
    nn::tensors::{self, TensorFile},
    pretrained::hub,
};
use bert::Bert;

pub const NONE: &str = "none";
const AUTO: &str = "auto";
const PUBLISHER: &str = "sentence-transformers";
const DEFAULT_ENCODER: &str = "sentence-transformers/all-MiniLM-L6-v2";
const VECTORS: &str = "vectors";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Text {
    /// A name on the Hugging Face hub, or a folder.
    pub encoder: String,
    /// Of its weights.
    pub sha256: String,
    pub width: i64,
    /// Those that were trained on, in order.
    pub tasks: Vec<String>,
}

/// `text.encoder` as a name with its publisher, or as the whole path of a folder. A relative path
/// begins beside the `config` that has it.
pub fn located(encoder: &str, config: &Path) -> Result<String> {
    let located = hub::located(encoder, &config.with_file_name("."))?;
    Ok(match encoder {
        NONE | AUTO => encoder.into(),
        _ if located != encoder || encoder.contains('/') => located,
        _ => format!("{PUBLISHER}/{encoder}"),
    })
}

impl Text {
    /// What `setting` comes to for a run on `mixture`, which may begin from a `parent`.
    pub fn choose(
        setting: &str,
        mixture: &Mixture,
        parent: Option<&Text>,
        progress: &dyn Progress,
    ) -> Result<Option<Self>> {
        let of = |name: &str| {
            let (bert, sha256) = open(name, progress)?;
            let width = bert.encode("play").with_context(|| unusable(name))?.size()[0];
            anyhow::Ok(Self { encoder: name.into(), sha256, width, tasks: mixture.tasks.clone() })
        };
        match (setting, parent) {
            (NONE, _) => Ok(None),
            (AUTO, Some(parent)) => of(&parent.encoder).map(Some),
            (AUTO, None) if !mixture.has_differing_tasks => Ok(None),
            (AUTO, None) => of(DEFAULT_ENCODER).map(Some),
            (name, _) => of(name).map(Some),
        }
    }

    /// `[tasks, width]`, with values of about unit size, and all zero for an empty task.
    /// `store` is the run's file of its own.
    pub fn vectors(
        &self,
        tasks: &[String],
        store: &Path,
        progress: &dyn Progress,
    ) -> Result<Tensor> {
        let stored = store.exists().then(|| TensorFile::open(store)?.get(VECTORS)).transpose()?;
        let mut encoder = None;
        let mut vector = |task: &String| match (&stored, self.tasks.binary_search(task)) {
            _ if task.trim().is_empty() => {
                Ok(Tensor::zeros([self.width], (Kind::Float, Device::Cpu)))
            }
            (Some(stored), Ok(index)) => Ok(stored.f_get(index as i64)?),
            _ => {
                let bert = match &mut encoder {
                    Some(bert) => bert,
                    none => none.insert(self.reopen(progress)?),
                };
                anyhow::Ok(bert.encode(task)? * (self.width as f64).sqrt())
            }
        };
        Ok(Tensor::stack(&tasks.iter().map(&mut vector).collect::<Result<Vec<_>>>()?, 0))
    }

    /// The vectors of its own tasks, which it puts in `store` if they are not there.
    pub fn stored(&self, store: &Path, progress: &dyn Progress) -> Result<Tensor> {
        let vectors = self.vectors(&self.tasks, store, progress)?;
        if !store.exists() {
            tensors::save(store, &[(VECTORS.into(), vectors.shallow_clone())])?;
        }
        Ok(vectors)
    }

    fn reopen(&self, progress: &dyn Progress) -> Result<Bert> {
        let remedy = "new words need the run's encoder; give a task that it was trained on, or \
                      put the encoder back where its run.json says";
        let (bert, sha256) = open(&self.encoder, progress).context(remedy)?;
        ensure!(sha256 == self.sha256, "{} has changed since training; {remedy}", self.encoder);
        Ok(bert)
    }
}

/// With the hash of its weights.
fn open(encoder: &str, progress: &dyn Progress) -> Result<(Bert, String)> {
    let opened = || {
        let folder = hub::fetched(encoder, &bert::FILES, progress)?;
        anyhow::Ok((Bert::open(&folder)?, sha256_of_file(&folder.join(bert::FILES[2]))?))
    };
    opened().with_context(|| unusable(encoder))
}

fn unusable(encoder: &str) -> String {
    format!(
        "the sentence encoder {encoder} cannot be used (set text.encoder to a name on Hugging Face, \
         to a folder with {}, or to \"none\")",
        bert::FILES.join(", ")
    )
}

#[cfg(test)]
mod tests {
    use playtrace_util::progress::Collected;

    use super::*;

    /// The first run fetches it.
    #[test]
    fn the_real_encoder_agrees_with_its_onnx_export() {
        let (bert, _) = open(DEFAULT_ENCODER, &Collected::default()).unwrap();
        let vector = bert.encode("Mine the café's oak log!").unwrap();
        // From Xenova/all-MiniLM-L6-v2 under ONNX Runtime, with the mean at unit length.
        let expected = Tensor::from_slice(&[-0.01152, 0.02038, 0.00278, 0.02438f32]);
        assert!(
            vector.size() == [384] && vector.narrow(0, 0, 4).allclose(&expected, 0.0, 2e-5, false)
        );
        assert_eq!(bert.encode(&"log ".repeat(5000)).unwrap().size(), [384]);
    }
}
