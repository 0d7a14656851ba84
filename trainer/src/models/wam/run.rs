//! A run of GameWAM: its `run.json`, and loading its networks.

use anyhow::Result;
use playtrace_loader::{ActionLayout, StateLayout, TrainingRecord};
use playtrace_schemas::{Mode, Rate, Size, document::Document, run::Header};
use serde::{Deserialize, Serialize};
use tch::{Device, Kind};

use super::{Shape, Wam, autoencoder::Autoencoder, config::Config};
use crate::{
    ChosenDevice,
    pretrained::text::TaskEncoder,
    run::{self, CommonFields, RunManifest, checkpoint_updates},
};

pub type Run = run::Run<Manifest>;

/// Version 1 lacks the fields that are optional or have a default.
#[derive(Clone, Serialize, Deserialize)]
pub struct Manifest {
    #[serde(flatten)]
    pub header: Header,
    pub init: Option<String>,
    pub config: Config,
    #[serde(default = "one")]
    pub processes: usize,
    pub rate: Rate,
    pub corpus_size: Option<Size>,
    pub layout: ActionLayout,
    #[serde(default)]
    pub state: StateLayout,
    pub text: Option<TaskEncoder>,
    pub commonest: Commonest,
    pub data_fingerprint: String,
    pub mixture_fingerprint: Option<String>,
    pub trained_on: TrainingRecord,
}

fn one() -> usize {
    1
}

/// The best guess for a model that ignores its input, which `eval` uses as a baseline.
#[derive(Clone, Serialize, Deserialize)]
pub struct Commonest {
    pub key: Option<String>,
    pub mode: Mode,
}

impl Manifest {
    pub fn shape(&self) -> Shape {
        Shape {
            actions: self.layout.dimensions() as i64,
            continuous: self.layout.continuous() as i64,
            text: self.text.as_ref().map_or(0, |text| text.width),
            state: self.state.features().len() as i64,
        }
    }
}

impl Document for Manifest {
    const FILE: &str = Header::FILE;
    const FORMAT: &str = Header::FORMAT;
    const VERSION: u32 = Header::VERSION;
    const CHECKSUM_SINCE: Option<u32> = Header::CHECKSUM_SINCE;
}

impl RunManifest for Manifest {
    type Config = Config;

    fn common(&self) -> CommonFields<'_, Config> {
        CommonFields {
            header: &self.header,
            init: self.init.as_deref(),
            config: &self.config,
            processes: self.processes,
            rate: self.rate,
            layout: &self.layout,
            data_fingerprint: &self.data_fingerprint,
            mixture_fingerprint: self.mixture_fingerprint.as_deref(),
            trained_on: &self.trained_on,
        }
    }

    fn header_and_config_mut(&mut self) -> (&mut Header, &mut Config) {
        (&mut self.header, &mut self.config)
    }

    fn paths_mut(&mut self) -> Vec<&mut String> {
        let text_encoder = self.text.as_mut().map(|text| &mut text.encoder);
        let Config { text, autoencoder, .. } = &mut self.config;
        let settings = [&mut text.encoder, &mut autoencoder.encoder, &mut autoencoder.pretrained];
        let others = self.init.iter_mut().chain(text_encoder).chain(settings);
        self.header.corpora.iter_mut().chain(others).collect()
    }
}

/// A run's networks as of its last checkpoint.
pub struct Trained {
    pub autoencoder: Autoencoder,
    pub model: Wam,
    /// The number of updates that the model has had.
    pub updates: u64,
}

impl Run {
    /// Loads the networks for `eval` and `play`, in the run's precision on this device.
    pub fn load_frozen(&self, device: &ChosenDevice) -> Result<Trained> {
        self.load(
            device.device,
            Some(device.inference_kind(self.manifest.config.compute.precision)),
        )
    }

    /// Loads the networks. The model is in f32 and has gradients, unless it is to be `frozen`.
    pub fn load(&self, device: Device, frozen: Option<Kind>) -> Result<Trained> {
        let checkpoint = self.open_checkpoint()?;
        let model = Wam::uninitialised(&self.manifest.config, self.manifest.shape(), device);
        checkpoint.load_into(&model.params.named)?;
        frozen.into_iter().for_each(|kind| model.params.freeze(kind));
        let autoencoder = self.load_autoencoder(device, frozen.unwrap_or(Kind::Float))?;
        Ok(Trained { autoencoder, model, updates: checkpoint_updates(&checkpoint)? })
    }

    pub fn load_autoencoder(&self, device: Device, kind: Kind) -> Result<Autoencoder> {
        Autoencoder::load(&self.manifest.config, &self.autoencoder(), device, kind)
    }
}
