//! A run's folder: its `run.json`, its checkpoint, and the paths of its other files.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use playtrace_loader::{ActionLayout, TrainingRecord};
use playtrace_schemas::{
    Rate,
    checksum::sha256_of_file,
    document::{Document, write_atomically},
    run::{
        AUTOENCODER_FILE, CACHE_FOLDER, Family, HELD_OUT_FILE, Header, METRICS_FILE, MODEL_FILE,
        TASKS_FILE, paths, tensor_file::AVERAGE_PREFIX,
    },
};

use crate::{config::Settings, nn::tensors::TensorFile};

pub const AUTOENCODER_METRICS_FILE: &str = "autoencoder.jsonl";

/// A checkpoint keeps its number of updates under this name.
pub const STEP_TENSOR: &str = "state.step";

/// The `run.json` of one family of models.
pub trait RunManifest: Document + Clone {
    type Config: Settings;

    fn common(&self) -> CommonFields<'_, Self::Config>;

    fn header_and_config_mut(&mut self) -> (&mut Header, &mut Self::Config);

    /// Returns each field that may be a path. Paths are absolute in memory, and relative on disk.
    fn paths_mut(&mut self) -> Vec<&mut String>;

    /// Returns the windows in one update. That stays the same, however many processes resume the run.
    fn global_batch(&self) -> usize {
        self.common().config.common().training.batch * self.common().processes
    }
}

/// The fields of `run.json` that training and evaluation read for every family.
pub struct CommonFields<'a, C> {
    pub header: &'a Header,
    /// The run that this one is fine-tuned from.
    pub init: Option<&'a str>,
    pub config: &'a C,
    /// The number of processes that the run began with, each with a batch of its own.
    pub processes: usize,
    pub rate: Rate,
    pub layout: &'a ActionLayout,
    pub data_fingerprint: &'a str,
    pub mixture_fingerprint: Option<&'a str>,
    pub trained_on: &'a TrainingRecord,
}

pub struct Run<M> {
    pub folder: PathBuf,
    pub manifest: M,
}

impl<M: RunManifest> Run<M> {
    pub fn open(folder: &Path) -> Result<Self> {
        Family::from_run(folder)?;
        let mut manifest = M::read(folder)?;
        for path in manifest.paths_mut() {
            *path = paths::loaded(path, folder)?;
        }
        if let Some(file) = manifest.header_and_config_mut().1.common_mut().data.spans_file_mut() {
            *file = paths::loaded(&file.to_string_lossy(), folder)?.into();
        }
        Ok(Self { folder: folder.into(), manifest })
    }

    pub fn write_manifest(&self) -> Result<()> {
        let mut manifest = self.manifest.clone();
        for path in manifest.paths_mut() {
            *path = paths::stored(path, &self.folder)?;
        }
        if let Some(file) = manifest.header_and_config_mut().1.common_mut().data.spans_file_mut() {
            *file = paths::stored(&file.to_string_lossy(), &self.folder)?.into();
        }
        manifest.write(&self.folder)
    }

    pub fn corpora(&self) -> Vec<PathBuf> {
        self.manifest.common().header.corpora.iter().map(PathBuf::from).collect()
    }

    /// Returns the run to fine-tune from, until this run has a checkpoint of its own.
    pub fn pending_parent(&self) -> Option<&Path> {
        self.manifest.common().init.filter(|_| !self.checkpoint().exists()).map(Path::new)
    }

    /// A parent's weights mean nothing without the autoencoder that they were trained with.
    pub fn copy_autoencoder_from(&self, parent: &Path) -> Result<()> {
        write_atomically(&self.autoencoder(), |partial| {
            Ok(fs_err::write(partial, fs_err::read(parent.join(AUTOENCODER_FILE))?)?)
        })
    }

    /// Opens the checkpoint for inference, with the running average as its weights if it has one.
    pub fn open_checkpoint(&self) -> Result<TensorFile> {
        ensure!(
            self.checkpoint().exists(),
            "{} has no checkpoint yet; let it train, or go on with `playtrace train --out {0} --resume`",
            self.folder.display()
        );
        let mut file = TensorFile::open(&self.checkpoint())?;
        file.promote(AVERAGE_PREFIX);
        Ok(file)
    }

    pub fn checkpoint(&self) -> PathBuf {
        self.folder.join(MODEL_FILE)
    }

    pub fn metrics(&self) -> PathBuf {
        self.folder.join(METRICS_FILE)
    }

    pub fn autoencoder(&self) -> PathBuf {
        self.folder.join(AUTOENCODER_FILE)
    }

    pub fn autoencoder_checkpoint(&self) -> PathBuf {
        self.folder.join("autoencoder-unfinished.safetensors")
    }

    pub fn autoencoder_metrics(&self) -> PathBuf {
        self.folder.join(AUTOENCODER_METRICS_FILE)
    }

    pub fn tasks(&self) -> PathBuf {
        self.folder.join(TASKS_FILE)
    }

    pub fn held_out(&self) -> PathBuf {
        self.folder.join(HELD_OUT_FILE)
    }

    pub fn frame_cache(&self) -> Result<PathBuf> {
        let cache = self.folder.join(CACHE_FOLDER);
        Ok(match self.manifest.common().config.common().autoencoder {
            Some(_) => cache.join(&sha256_of_file(&self.autoencoder())?[..16]),
            None => cache,
        })
    }

    pub fn eval_folder(&self) -> PathBuf {
        self.folder.join("eval")
    }
}

/// Returns the number of updates that a checkpoint has had.
pub fn checkpoint_updates(checkpoint: &TensorFile) -> Result<u64> {
    Ok(u64::try_from(checkpoint.get(STEP_TENSOR)?.f_int64_value(&[0])?)?)
}
