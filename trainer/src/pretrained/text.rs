//! Embeddings of task sentences. A run stores those of the tasks that it was trained on, so it
//! needs the encoder only for new sentences.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use playtrace_loader::Mixture;
use playtrace_schemas::checksum::sha256_of_file;
use playtrace_util::progress::Progress;
use serde::{Deserialize, Serialize};
use tch::{Device, Kind, Tensor};

use super::{
    bert::{self, Bert},
    hub,
};
use crate::nn::tensors::{self, TensorFile};

pub const NONE: &str = "none";
const AUTO: &str = "auto";
const PUBLISHER: &str = "sentence-transformers";
const DEFAULT_ENCODER: &str = "sentence-transformers/all-MiniLM-L6-v2";
const VECTORS: &str = "vectors";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaskEncoder {
    /// A name on the Hugging Face hub, or a folder.
    pub encoder: String,
    /// The hash of the encoder's weights.
    pub sha256: String,
    pub width: i64,
    /// The tasks that the run was trained on, sorted.
    pub tasks: Vec<String>,
}

/// Resolves `text.encoder` to a name with its publisher, or to the absolute path of a folder. A
/// relative path starts from the folder of the `config` file.
pub fn resolve(encoder: &str, config: &Path) -> Result<String> {
    let located = hub::resolve(encoder, &config.with_file_name("."))?;
    Ok(match encoder {
        NONE | AUTO => encoder.into(),
        _ if located != encoder || encoder.contains('/') => located,
        _ => format!("{PUBLISHER}/{encoder}"),
    })
}

impl TaskEncoder {
    /// Chooses the encoder, by the `setting` of `text.encoder`, for a run on `mixture` that may
    /// begin from a `parent`.
    pub fn choose(
        setting: &str,
        mixture: &Mixture,
        parent: Option<&TaskEncoder>,
        progress: &dyn Progress,
    ) -> Result<Option<Self>> {
        let describe = |name: &str| {
            let (bert, sha256) = open(name, progress)?;
            let width = bert.encode("play").with_context(|| unusable(name))?.size()[0];
            anyhow::Ok(Self { encoder: name.into(), sha256, width, tasks: mixture.tasks.clone() })
        };
        match (setting, parent) {
            (NONE, _) => Ok(None),
            (AUTO, Some(parent)) => describe(&parent.encoder).map(Some),
            (AUTO, None) if !mixture.has_differing_tasks => Ok(None),
            (AUTO, None) => describe(DEFAULT_ENCODER).map(Some),
            (name, _) => describe(name).map(Some),
        }
    }

    /// Returns `[tasks, width]` embeddings with values of about unit size, and zeros for an empty
    /// task. `store` is the file in which the run keeps those of its own tasks.
    pub fn embed(&self, tasks: &[String], store: &Path, progress: &dyn Progress) -> Result<Tensor> {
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

    /// Returns the embeddings of the run's own tasks, and writes them to `store` if it is missing.
    pub fn embed_own_tasks(&self, store: &Path, progress: &dyn Progress) -> Result<Tensor> {
        let vectors = self.embed(&self.tasks, store, progress)?;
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

/// Opens an encoder, and returns it with the hash of its weights.
fn open(encoder: &str, progress: &dyn Progress) -> Result<(Bert, String)> {
    let opened = || {
        let folder = hub::fetch(encoder, &bert::FILES, progress)?;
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

    /// The first run of this test downloads the encoder.
    #[test]
    fn the_real_encoder_agrees_with_its_onnx_export() {
        let (bert, _) = open(DEFAULT_ENCODER, &Collected::default()).unwrap();
        let vector = bert.encode("Mine the café's oak log!").unwrap();
        // From Xenova/all-MiniLM-L6-v2 under ONNX Runtime, with the mean at unit length.
        let expected = Tensor::from_slice(&[-0.01152, 0.02038, 0.00278, 0.02438f32]);
        assert_eq!(vector.size(), [384]);
        assert!(vector.narrow(0, 0, 4).allclose(&expected, 0.0, 2e-5, false));
        assert_eq!(bert.encode(&"log ".repeat(5000)).unwrap().size(), [384]);
    }
}
