//! A run of WHAM or WHAMM: its `run.json`, and loading its networks.

use std::path::Path;

use anyhow::{Context, Result};
use playtrace_loader::TrainingRecord;
use playtrace_schemas::{
    Rate, Size,
    document::Document,
    run::{Family, Header},
};
use serde::{Deserialize, Serialize};

use super::{actions::ActionTokenizer, config::Config, model::Network, tokenizer::Tokenizer};
use crate::{
    device::ChosenDevice,
    nn::Params,
    run::{self, CommonFields, RunManifest, checkpoint_updates},
};

pub type Run = run::Run<Manifest>;

#[derive(Clone, Serialize, Deserialize)]
pub struct Manifest {
    #[serde(flatten)]
    pub header: Header,
    pub init: Option<String>,
    pub config: Config,
    pub processes: usize,
    pub rate: Rate,
    pub corpus_size: Size,
    #[serde(flatten)]
    pub actions: ActionTokenizer,
    pub data_fingerprint: String,
    pub mixture_fingerprint: String,
    pub trained_on: TrainingRecord,
}

impl Manifest {
    pub(super) fn network(&self, params: Params, tokenizer: Tokenizer) -> Result<Network> {
        let family = Family::from_name(&self.header.model).context("the model is unknown")?;
        Network::new(family, &self.config, tokenizer, &self.actions.values(), params)
    }

    pub fn frame_rate(&self) -> f64 {
        self.rate.per_second() as f64 / self.actions.stride as f64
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
            layout: &self.actions.layout,
            data_fingerprint: &self.data_fingerprint,
            mixture_fingerprint: Some(&self.mixture_fingerprint),
            trained_on: &self.trained_on,
        }
    }

    fn header_and_config_mut(&mut self) -> (&mut Header, &mut Config) {
        (&mut self.header, &mut self.config)
    }

    fn paths_mut(&mut self) -> Vec<&mut String> {
        let others = self.init.iter_mut().chain([&mut self.config.tokenizer.encoder]);
        self.header.corpora.iter_mut().chain(others).collect()
    }
}

/// A run's networks as of its last checkpoint.
pub struct World {
    pub(super) run: Run,
    pub(super) model: Network,
    /// The number of updates that the model has had.
    pub(super) updates: u64,
}

impl World {
    /// `folder` must hold a run of WHAM or WHAMM.
    pub fn open(folder: &Path, device: &ChosenDevice) -> Result<Self> {
        let run = Run::open(folder)?;
        let checkpoint = run.open_checkpoint()?;
        let config = &run.manifest.config;
        let kind = device.inference_kind(config.compute.precision);
        let device = device.device;
        let tokenizer = Tokenizer::load(config, &run.autoencoder(), device, kind)?;
        let mut model = run.manifest.network(Params::uninitialised(device), tokenizer)?;
        checkpoint.load_into(&model.params.named)?;
        model.params.freeze(kind);
        model.use_graphs(device.is_cuda() && config.compute.graphs.decide(true));
        Ok(Self { updates: checkpoint_updates(&checkpoint)?, run, model })
    }

    /// Turns CUDA graphs on or off for drawing, whatever the device and the run's `compute.graphs`.
    pub fn use_graphs(&mut self, is_enabled: bool) {
        self.model.use_graphs(is_enabled);
    }

    /// Returns how often a graph has drawn a frame or an action, or why graphs were given up.
    pub fn graph_replays(&self) -> Result<u64> {
        self.model.graph_replays()
    }
}
