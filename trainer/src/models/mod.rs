//! The families of models, and the trait through which the pipeline trains them.

pub mod idm;
pub mod profile;
pub mod wam;
pub mod world;

use anyhow::Result;
use playtrace_schemas::run::Header;
use playtrace_util::progress::Progress;
use tch::Tensor;

use crate::{
    ChosenDevice,
    config::Settings,
    data::{Data, WindowSource},
    nn::{ActivationCheckpoint, MapTensors, Params},
    run::{Run, RunManifest},
    train::{
        autoencoder::AutoencoderStage,
        frame_cache::{CacheFormat, FrameCache},
        job::MicroBatch,
        memory::ModelSize,
        report::Fidelity,
    },
};

/// A family of models that [`train`](crate::train()) can train. The pipeline first calls the methods
/// in the order in which they are listed.
///
/// To add a family, with `models/idm` as the example:
///
/// 1. Make a folder in `models/`, with the network in it, and export its model from `lib.rs`.
/// 2. In its `config.rs`, implement [`Settings`], with three presets under `trainer/presets/`.
/// 3. In its `run.rs`, define the family's `run.json`, and implement `RunManifest` for it.
/// 4. In its `training.rs`, implement this trait. Test it in `cli/model/tests/model/`.
/// 5. Add it to `Family` and `Family::ALL` in `schemas/src/run`, and to `cli/src/model_args.rs`.
/// 6. Add an arm to the match in `cli/model/src/bin/playtrace-model/main.rs`. The compiler then asks
///    for its `eval`, `play` and `dream`, each of which may refuse.
pub trait Model: Sized {
    type Config: Settings;
    type Manifest: RunManifest<Config = Self::Config>;
    /// One micro-batch, as the loader's thread leaves it on the CPU.
    type Batch: Send;
    /// One micro-batch on the device.
    type Input: MapTensors;
    /// The first loss is the one to minimise, and the others are its parts.
    const LOSS_NAMES: &[&str];

    /// Fails if a run with these settings cannot be fine-tuned from `parent`.
    fn check_parent(parent: &Run<Self::Manifest>, config: &Self::Config) -> Result<()>;

    /// Completes a new run's `run.json` with what the model takes from the data, such as its keys.
    fn manifest(
        run: NewRun<Self::Config>,
        data: &Data,
        parent: Option<Self::Manifest>,
        progress: &dyn Progress,
    ) -> Result<Self::Manifest>;

    fn cache_format(config: &Self::Config) -> CacheFormat;

    /// Counts the model's parameters and arithmetic, without initialising any weights.
    fn size(manifest: &Self::Manifest) -> Result<ModelSize>;

    /// Tells the user what else the model will learn from.
    fn describe(_manifest: &Self::Manifest, _data: &Data, _progress: &dyn Progress) {}

    /// Trains the network that compresses frames, and saves it at `stage.output`. The pipeline calls
    /// this only if the family's settings have an autoencoder.
    fn train_autoencoder(_config: &Self::Config, _stage: &AutoencoderStage) -> Result<()> {
        unreachable!("this family has no autoencoder")
    }

    /// Saves what `eval` needs in order to work without the corpus, unless the run has it already.
    fn save_held_out(
        run: &Run<Self::Manifest>,
        data: &Data,
        device: &ChosenDevice,
        progress: &dyn Progress,
    ) -> Result<()>;

    /// Loads any autoencoder, and initialises the model's weights from the run's seed.
    fn new(
        run: &Run<Self::Manifest>,
        data: &Data,
        device: &ChosenDevice,
        progress: &dyn Progress,
    ) -> Result<Self>;

    /// Copies the weights that fit from `parent`, for `--init`.
    fn load_pretrained(
        &self,
        run: &Run<Self::Manifest>,
        parent: &Run<Self::Manifest>,
        progress: &dyn Progress,
    ) -> Result<()>;

    /// Encodes frames, bytes `[N, H, W, 3]`, for the cache. If the cache's format needs the frame
    /// before, then the first frame is only that, and has no encoding.
    fn encode(&self, frames: &Tensor) -> Tensor;

    /// Returns the function that loads micro-batches. That function runs ahead on another thread,
    /// and must depend only on its argument, so that a resumed run equals an unbroken one.
    fn loader<'a>(
        run: &'a Run<Self::Manifest>,
        source: WindowSource<'a>,
        cache: Option<FrameCache>,
        progress: &dyn Progress,
    ) -> Result<impl FnMut(MicroBatch) -> Result<Self::Batch> + Send>;

    /// Returns the weights to train, which do not include the autoencoder's.
    fn params(&self) -> &Params;

    /// Copies a micro-batch to the device without waiting, and encodes frames that were not cached.
    fn upload(&self, batch: Self::Batch) -> Self::Input;

    /// Returns all that changes the kernels of [`Self::losses`], besides its tensors' shapes.
    fn graph_key(_input: &Self::Input) -> String {
        String::new()
    }

    /// Runs the forward pass, and returns the losses of [`Self::LOSS_NAMES`]. Summed over an update's
    /// micro-batches, they must equal those of the whole batch. A CUDA graph may capture the pass, so
    /// it must not copy from or to the host.
    fn losses<'a>(
        &'a self,
        input: &Self::Input,
        checkpointing: &mut ActivationCheckpoint<'a>,
    ) -> Vec<Tensor>;

    fn tokenizer_report(&self) -> Option<Fidelity> {
        None
    }
}

/// The part of a new run's `run.json` that the command line decides.
pub struct NewRun<C> {
    pub header: Header,
    pub init: Option<String>,
    pub config: C,
    pub processes: usize,
}
