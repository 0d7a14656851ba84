//! A run's folder and its `run.json`.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use playtrace_loader::{ActionLayout, StateLayout, TrainingRecord};
use playtrace_schemas::{
    Mode, Rate, Size,
    corpus::sha256_of_file,
    document::{Document, write_atomically},
    run::{
        AUTOENCODER_FILE, CACHE_FOLDER, Family, HELD_OUT_FILE, Header, METRICS_FILE, MODEL_FILE,
        TASKS_FILE, paths,
    },
};
use serde::{Deserialize, Serialize};
use tch::Device;

use crate::{
    config::Config,
    models::wam::{Shape, Wam, autoencoder::Autoencoder},
    nn::tensors::TensorFile,
    pretrained::text::Text,
    train::fit::{checkpoint_step, open_for_use},
};

/// Fields with a default are absent in version 1.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    #[serde(flatten)]
    pub header: Header,
    /// The run that it began from.
    #[serde(default)]
    pub init: Option<String>,
    pub config: Config,
    /// How many it began with, each with a batch of its own.
    #[serde(default = "one")]
    pub processes: usize,
    pub rate: Rate,
    #[serde(default)]
    pub corpus_size: Option<Size>,
    pub layout: ActionLayout,
    #[serde(default)]
    pub state: StateLayout,
    #[serde(default)]
    pub text: Option<Text>,
    pub commonest: Commonest,
    pub data_fingerprint: String,
    #[serde(default)]
    pub mixture_fingerprint: Option<String>,
    pub trained_on: TrainingRecord,
}

fn one() -> usize {
    1
}

impl Manifest {
    /// It stays the same, however many processes resume the run.
    pub fn windows_per_step(&self) -> usize {
        self.config.training.batch * self.processes
    }

    pub fn shape(&self) -> Shape {
        Shape {
            actions: self.layout.dimensions() as i64,
            continuous: self.layout.continuous() as i64,
            text: self.text.as_ref().map_or(0, |text| text.width),
            state: self.state.features().len() as i64,
        }
    }
}

/// What a model that ignores its input would do best to say.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Commonest {
    pub key: Option<String>,
    pub mode: Mode,
}

impl Document for Manifest {
    const FILE: &'static str = Header::FILE;
    const FORMAT: &'static str = Header::FORMAT;
    const VERSION: u32 = Header::VERSION;
    const CHECKSUM_SINCE: Option<u32> = Header::CHECKSUM_SINCE;
}

/// The `run.json` of any kind of model.
pub trait RunManifest: Document + Clone {
    /// Each name in it that may be a folder's. They are absolute in memory, and relative on disk.
    fn paths(&mut self) -> Vec<&mut String>;
}

impl RunManifest for Manifest {
    fn paths(&mut self) -> Vec<&mut String> {
        let text_encoder = self.text.as_mut().map(|text| &mut text.encoder);
        let others = [self.init.as_mut(), text_encoder, Some(&mut self.config.text.encoder)];
        self.header.corpora.iter_mut().chain(others.into_iter().flatten()).collect()
    }
}

pub struct Run<M = Manifest> {
    pub folder: PathBuf,
    pub manifest: M,
}

pub struct Trained {
    pub autoencoder: Autoencoder,
    pub model: Wam,
    pub step: u64,
}

impl Run {
    /// The models as of the last checkpoint.
    pub fn load(&self, device: Device) -> Result<Trained> {
        let (config, checkpoint) = (&self.manifest.config, self.open_checkpoint()?);
        let model = Wam::blank(config, self.manifest.shape(), device);
        checkpoint.load_into(&model.params.named)?;
        let autoencoder = Autoencoder::load(&config.autoencoder, &self.autoencoder(), device)?;
        Ok(Trained { autoencoder, model, step: checkpoint_step(&checkpoint)? })
    }
}

impl<M: RunManifest> Run<M> {
    pub fn open(folder: &Path) -> Result<Self> {
        Family::from_run(folder)?;
        let mut manifest = M::read(folder)?;
        for path in manifest.paths() {
            *path = paths::loaded(path, folder)?;
        }
        Ok(Self { folder: folder.into(), manifest })
    }

    pub fn write_manifest(&self) -> Result<()> {
        let mut manifest = self.manifest.clone();
        for path in manifest.paths() {
            *path = paths::stored(path, &self.folder)?;
        }
        manifest.write(&self.folder)
    }
}

impl<M> Run<M> {
    /// A model's weights mean nothing without the autoencoder that they were trained with.
    pub fn inherit_autoencoder(&self, parent: &Path) -> Result<()> {
        let parent = Run { folder: parent.into(), manifest: () };
        write_atomically(&self.autoencoder(), |partial| {
            Ok(fs_err::write(partial, fs_err::read(parent.autoencoder())?)?)
        })
    }

    pub fn open_checkpoint(&self) -> Result<TensorFile> {
        ensure!(
            self.checkpoint().exists(),
            "{} has no checkpoint yet; let it train, or go on with `playtrace train --out {0} --resume`",
            self.folder.display()
        );
        open_for_use(&self.checkpoint())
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
        self.folder.join("autoencoder.jsonl")
    }

    pub fn tasks(&self) -> PathBuf {
        self.folder.join(TASKS_FILE)
    }

    pub fn held_out(&self) -> PathBuf {
        self.folder.join(HELD_OUT_FILE)
    }

    pub fn frame_cache(&self) -> Result<PathBuf> {
        Ok(self.folder.join(CACHE_FOLDER).join(&sha256_of_file(&self.autoencoder())?[..16]))
    }

    pub fn eval_folder(&self) -> PathBuf {
        self.folder.join("eval")
    }
}
