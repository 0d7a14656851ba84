//! WHAM and WHAMM: models of the game itself, over discrete tokens.
//!
//! A tokenizer turns a frame into a grid of codes, and an action is a token for each axis and key.
//! WHAM predicts these one at a time. WHAMM drafts a whole frame at once, and refines it. Either, as a
//! [`World`], is scored by [`World::evaluate`], plays as a [`WorldPolicy`], and is played in through
//! [`World::next`].

mod actions;
mod clips;
mod config;
mod dream;
mod eval;
mod model;
mod policy;
mod tokenizer;
mod training;

use std::path::Path;

use anyhow::{Context, Result, ensure};
use playtrace_loader::TrainingRecord;
use playtrace_schemas::{
    Rate, Size,
    corpus::flag,
    document::Document,
    run::{Family, Header},
};
use serde::{Deserialize, Serialize};

use crate::{
    ChosenDevice,
    nn::params::Params,
    run::{Run, RunManifest},
    train::fit::checkpoint_step,
};
use actions::Actions;
use config::Config;
pub use eval::{Beside, Encoder, Evaluation};
use model::Model;
pub use policy::WorldPolicy;
pub use tokenizer::Fidelity;
use tokenizer::Tokenizer;
pub(crate) use training::{estimate, train};

/// A world model is told each whole action, so it cannot use a step that lacks a part of one.
const UNUSABLE_FLAGS: [&str; 2] = [flag::MISSING_INPUT, flag::POINTER_MOTION];

#[derive(Clone, Serialize, Deserialize)]
struct Manifest {
    #[serde(flatten)]
    header: Header,
    init: Option<String>,
    config: Config,
    processes: usize,
    rate: Rate,
    corpus_size: Size,
    #[serde(flatten)]
    actions: Actions,
    data_fingerprint: String,
    mixture_fingerprint: String,
    trained_on: TrainingRecord,
}

impl Document for Manifest {
    const FILE: &'static str = Header::FILE;
    const FORMAT: &'static str = Header::FORMAT;
    const VERSION: u32 = Header::VERSION;
    const CHECKSUM_SINCE: Option<u32> = Header::CHECKSUM_SINCE;
}

impl RunManifest for Manifest {
    fn paths(&mut self) -> Vec<&mut String> {
        let others = self.init.iter_mut().chain([&mut self.config.tokenizer.encoder]);
        self.header.corpora.iter_mut().chain(others).collect()
    }
}

impl Manifest {
    fn model(&self, params: Params, codes: &tch::Tensor) -> Result<Model> {
        let family = Family::from_name(&self.header.model).context("it is no world model")?;
        ensure!(
            family != Family::Whamm || self.config.refiner.layers < self.config.model.layers,
            "refiner.layers must be fewer than model.layers; change one in --config"
        );
        Ok(Model::new(family, &self.config, (codes, &self.actions.values()), params))
    }

    fn frame_rate(&self) -> f64 {
        self.rate.per_second() as f64 / self.actions.stride as f64
    }
}

/// A run of WHAM or WHAMM, as of its last checkpoint.
pub struct World {
    run: Run<Manifest>,
    tokenizer: Tokenizer,
    model: Model,
    step: u64,
}

impl World {
    pub fn open(folder: &Path, device: &ChosenDevice) -> Result<Self> {
        ensure!(
            Family::from_run(folder)? != Family::Wam,
            "{} is GameWAM, which is no world to play in; train with --model wham or whamm",
            folder.display()
        );
        let run = Run::<Manifest>::open(folder)?;
        let (config, checkpoint) = (&run.manifest.config, run.open_checkpoint()?);
        let tokenizer = Tokenizer::load(&config.tokenizer, &run.autoencoder(), device.device)?;
        let model = run.manifest.model(Params::blank(device.device), &tokenizer.codes())?;
        checkpoint.load_into(&model.params.named)?;
        Ok(Self { step: checkpoint_step(&checkpoint)?, run, tokenizer, model })
    }
}
