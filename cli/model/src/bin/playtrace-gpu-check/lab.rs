//! What a part works with: the device, the corpus, and a folder of runs that all parts share.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::atomic::AtomicBool,
    time::Instant,
};

use anyhow::{Context, Result};
use playtrace_loader::{Dataset, LoadOptions};
use playtrace_schemas::{
    Size,
    run::{Family, MODEL_FILE},
};
use playtrace_trainer::{
    ChosenDevice, Config, DEFAULT_PRESET, DeviceRequest, GameWam, ProcessGroup, Settings,
    TrainContext, TrainOptions, TrainReport, idm::InverseDynamics, train, world::WorldModel,
};
use playtrace_util::progress::{Collected, Progress};

/// These changes to the tiny presets shorten what is not training.
const QUICK_WAM: &str = "eval_windows = 4\nautoencoder.frames = 256";
const QUICK_WORLD: &str = "eval = { clips = 2, frames = 2 }\ntokenizer.frames = 256";
const QUICK_IDM: &str = "eval.steps = 64";
/// When the device is a CPU, the models are also made smaller.
const MINIATURE_WAM: &str = "
    picture = 32
    autoencoder.width = 4
    autoencoder.training.batch = 4
    model = { layers = 2, heads = 2, head_size = 8, video = { width = 32, feed_forward = 32 }, action = { width = 32, feed_forward = 32 } }
    training.batch = 2";
const MINIATURE_WORLD: &str = "
    picture = 32
    tokenizer.width = 4
    tokenizer.codes = 64
    tokenizer.training.batch = 4
    model = { layers = 2, width = 32, heads = 2, feed_forward = 32, context = 5 }
    refiner.layers = 1
    training.batch = 2";
const MINIATURE_IDM: &str = "picture = 32\nmodel = { width = 16, layers = 1, window = 12 }";
const MINIATURE_PICTURE: Size = Size::new(32, 32);
/// The updates of a run that stands in for one that the device has failed to train.
const STAND_IN_STEPS: u64 = 20;

pub struct Lab {
    pub corpus: PathBuf,
    pub scratch: PathBuf,
    pub twin_folder: PathBuf,
    pub device: ChosenDevice,
    /// The updates of a model that is checked, and of the one that `--train` asks for.
    pub steps: u64,
    pub real_steps: u64,
    /// The preset that is timed.
    pub preset: String,
    /// When this process will be killed.
    pub deadline: Instant,
}

/// One call of `train`.
pub struct Training<'a> {
    pub options: TrainOptions,
    /// Lines of TOML, with dotted keys.
    changes: String,
    pub device: &'a ChosenDevice,
}

impl Lab {
    pub fn is_gpu(&self) -> bool {
        self.device.name() == "cuda"
    }

    /// Prepares to train a preset into the folder `name`.
    pub fn training(&self, name: &str, family: Family, preset: &str, steps: u64) -> Training<'_> {
        let options = TrainOptions {
            corpora: vec![self.corpus.clone()],
            out: self.scratch.join(name),
            model: Some(family),
            preset: Some(preset.into()),
            steps: Some(steps),
            ..Default::default()
        };
        Training { options, changes: String::new(), device: &self.device }
    }

    /// Prepares to train a tiny model, and any autoencoder, for so many updates each.
    pub fn quick_training(&self, name: &str, family: Family, steps: u64) -> Result<Training<'_>> {
        let (quick, miniature) = match family {
            Family::Wam => {
                (format!("{QUICK_WAM}\nautoencoder.training.steps = {steps}"), MINIATURE_WAM)
            }
            Family::Wham | Family::Whamm => {
                (format!("{QUICK_WORLD}\ntokenizer.training.steps = {steps}"), MINIATURE_WORLD)
            }
            Family::Idm => (QUICK_IDM.into(), MINIATURE_IDM),
        };
        let training = self.training(name, family, DEFAULT_PRESET, steps).with(&quick);
        if self.is_gpu() {
            return Ok(training);
        }
        self.resize_frames(MINIATURE_PICTURE)?;
        Ok(training.with(miniature))
    }

    /// Prepares to train on from a finished `run`, with its settings and its autoencoder.
    pub fn fine_tuning(&self, name: &str, run: &Path, steps: u64) -> Training<'_> {
        let mut training = self.training(name, Family::Wam, DEFAULT_PRESET, steps);
        training.options =
            TrainOptions { model: None, preset: None, init: Some(run.into()), ..training.options };
        training.with("compute.cache = 'never'")
    }

    /// Returns the run of GameWAM that the part `wam` has trained. If that part has failed or was left
    /// out, the CPU trains a stand-in.
    pub fn wam_run(&self) -> Result<PathBuf> {
        let names = [Family::Wam.name(), "wam-from-the-cpu"];
        let runs = names.map(|name| self.scratch.join(name));
        if let Some(run) = runs.into_iter().find(|run| run.join(MODEL_FILE).exists()) {
            return Ok(run);
        }
        let training = self.quick_training(names[1], Family::Wam, STAND_IN_STEPS)?;
        Ok(training.on(&cpu()?).run()?.run.into())
    }

    /// The bundle has frames only at the size of GameWAM's tiny preset.
    pub fn resize_frames(&self, size: Size) -> Result<()> {
        let sizes = [Config::preset(DEFAULT_PRESET)?.picture, size];
        let corpora = std::slice::from_ref(&self.corpus);
        let dataset = Dataset::open(corpora, &LoadOptions::default(), &Collected::default())?;
        let mut videos = dataset.videos.iter().filter(|_| sizes[0] != size);
        videos.try_for_each(|video| video.store_stretched(sizes))
    }
}

pub fn cpu() -> Result<ChosenDevice> {
    ChosenDevice::choose(DeviceRequest::Cpu, 0)
}

impl Training<'_> {
    pub fn with(mut self, changes: &str) -> Self {
        self.changes += &format!("\n{changes}");
        self
    }

    pub fn on(self, device: &ChosenDevice) -> Training<'_> {
        Training { options: self.options, changes: self.changes, device }
    }

    pub fn run(&mut self) -> Result<TrainReport> {
        self.run_with(&ProcessGroup::single(), &AtomicBool::new(false), &Collected::default())
    }

    /// Unless it resumes, the training replaces whatever an earlier part has left in its folder.
    pub fn run_with(
        &mut self,
        group: &ProcessGroup,
        stop: &AtomicBool,
        progress: &dyn Progress,
    ) -> Result<TrainReport> {
        let options = &mut self.options;
        if !options.resume && options.out.exists() {
            fs::remove_dir_all(&options.out)?;
        }
        let config = options.config.insert(options.out.with_extension("toml"));
        fs::write(config, &self.changes).context("the temporary folder has no room")?;
        let context = TrainContext { device: self.device, group, stop, progress };
        match options.family()? {
            Family::Wam => train::<GameWam>(options, context),
            Family::Wham | Family::Whamm => train::<WorldModel>(options, context),
            Family::Idm => train::<InverseDynamics>(options, context),
        }
    }
}
