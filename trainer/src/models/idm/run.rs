//! A run of the inverse dynamics model: its `run.json`, and loading its network.

use std::{collections::BTreeSet, path::Path};

use anyhow::{Result, ensure};
use playtrace_loader::TrainingRecord;
use playtrace_schemas::{
    Rate, Size,
    document::Document,
    run::{Family, Header},
};
use serde::{Deserialize, Serialize};

use super::{actions::ActionSpace, config::Config, network::Network};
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
    /// The games that the model learns from, in lower case.
    pub games: BTreeSet<String>,
    #[serde(flatten)]
    pub actions: ActionSpace,
    pub data_fingerprint: String,
    pub mixture_fingerprint: String,
    pub trained_on: TrainingRecord,
}

impl Manifest {
    pub(super) fn network(&self, params: Params) -> Network {
        Network::new(&self.config, self.actions.outputs(), params)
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
        self.header.corpora.iter_mut().chain(&mut self.init).collect()
    }
}

/// A run's network as of its last checkpoint.
pub struct Idm {
    pub(super) run: Run,
    pub(super) network: Network,
    /// The number of updates that the model has had.
    pub(super) updates: u64,
}

impl Idm {
    pub fn open(folder: &Path, device: &ChosenDevice) -> Result<Self> {
        let family = Family::from_run(folder)?;
        ensure!(
            family == Family::Idm,
            "{} is a run of --model {}, which infers no input; give a run of `playtrace train \
             --model idm`",
            folder.display(),
            family.name()
        );
        let run = Run::open(folder)?;
        let checkpoint = run.open_checkpoint()?;
        // The network stays in f32, in which it is fast enough, so that every device labels alike.
        let network = run.manifest.network(Params::uninitialised(device.device));
        checkpoint.load_into(&network.params.named)?;
        Ok(Self { updates: checkpoint_updates(&checkpoint)?, run, network })
    }
}
