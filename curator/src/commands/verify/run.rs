//! Checks a run's `run.json`, its metrics and the checksums of its tensors.

use std::path::{Path, PathBuf};

use anyhow::Result;
use playtrace_schemas::{
    document::Document,
    run::{self, AUTOENCODER_FILE, Header, METRICS_FILE, MODEL_FILE, tensor_file},
};

use super::Verified;
use crate::Failure;

pub fn verify(folder: &Path) -> Result<Verified> {
    let mut tensor_files: Vec<PathBuf> = Vec::new();
    for entry in fs_err::read_dir(folder)? {
        let path = entry?.path();
        tensor_files
            .extend(path.extension().is_some_and(|end| end == "safetensors").then_some(path));
    }
    // Training writes the autoencoder before the model, which is of no use without it.
    if folder.join(MODEL_FILE).exists() {
        tensor_files.push(folder.join(AUTOENCODER_FILE));
    }
    tensor_files.sort();
    tensor_files.dedup();
    let mut checks = vec![Header::read(folder).map(drop)];
    let metrics = folder.join(METRICS_FILE);
    checks.extend(metrics.exists().then(|| run::read_metrics(&metrics).map(drop)));
    checks.extend(tensor_files.iter().map(|path| tensor_file::open(path).map(drop)));
    Ok(Verified {
        files: checks.len(),
        failed: checks
            .iter()
            .filter_map(|it| it.as_ref().err())
            .map(|cause| Failure::new(folder, cause))
            .collect(),
        ..Verified::default()
    })
}
