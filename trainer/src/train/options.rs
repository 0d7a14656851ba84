//! The options of `train`, and the family, settings and run that they come to.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use playtrace_schemas::{
    corpus::Selection,
    folder::{self, FolderKind},
    run::{Family, paths},
};
use playtrace_util::progress::Progress;

use crate::{
    config::Settings,
    nn::tensors::TensorFile,
    run::{Run, RunManifest, checkpoint_updates},
};

/// The flags of `playtrace train`. On resuming, an option that is left out keeps the run's value.
#[derive(Default)]
pub struct TrainOptions {
    pub corpora: Vec<PathBuf>,
    pub out: PathBuf,
    pub model: Option<Family>,
    pub preset: Option<String>,
    pub config: Option<PathBuf>,
    /// The number of updates at which training ends.
    pub steps: Option<u64>,
    pub seed: Option<u64>,
    pub resume: bool,
    /// The run to fine-tune, which is called the parent.
    pub init: Option<PathBuf>,
    /// These filters apply on top of those under `[data]`.
    pub filters: Selection,
}

impl TrainOptions {
    /// Returns the family of the resumed run or the parent, else the one asked for, else GameWAM.
    pub fn family(&self) -> Result<Family> {
        let has_run = self.resume && FolderKind::detect(&self.out)? == FolderKind::Run;
        let Some(run) = has_run.then_some(&self.out).or(self.init.as_ref()) else {
            return Ok(self.model.unwrap_or(Family::Wam));
        };
        let family = Family::from_run(run)?;
        ensure!(
            self.model.is_none_or(|asked| asked == family),
            "{} is a run of --model {}; leave out --model, or train anew into a new folder",
            run.display(),
            family.name()
        );
        Ok(family)
    }

    /// Fails if a new run would overwrite anything.
    pub(crate) fn check_out_folder(&self) -> Result<()> {
        if self.resume {
            return Ok(());
        }
        ensure!(
            FolderKind::detect(&self.out)? != FolderKind::Run,
            "{} already holds a run, and nothing was changed; add --resume to go on with it, or \
             give --out a new folder",
            self.out.display()
        );
        folder::expect_free(&self.out)
    }

    /// Returns a new run's settings: the preset's or the parent's, with the options' changes.
    pub(crate) fn settings<C: Settings>(&self, preset: &str, parent: Option<&C>) -> Result<C> {
        let preset = C::preset(preset)?;
        let mut config = parent.filter(|_| self.preset.is_none()).unwrap_or(&preset).clone();
        // A parent's weights and filters were for its corpora, and its precision for its device.
        config.common_mut().data.clone_from(preset.common().data);
        config.common_mut().compute.precision = preset.common().compute.precision;
        parent.iter().for_each(|parent| config.keep_autoencoder_of(parent));

        let mut config = config.with_file(self.config.as_deref())?.with_filters(&self.filters)?;
        let training = config.common_mut().training;
        training.steps = self.steps.unwrap_or(training.steps);
        Ok(config)
    }

    /// Opens the run to resume. The options may change its learning rates, `compute`, number of
    /// updates and the paths of its corpora; any other change is refused.
    pub(crate) fn resumed_run<M: RunManifest>(&self, progress: &dyn Progress) -> Result<Run<M>> {
        let remedy = "there is no run to resume; leave out --resume to start one";
        folder::expect(&self.out, FolderKind::Run, remedy)?;
        let mut run = Run::<M>::open(&self.out)?;
        let done = match run.checkpoint().exists() {
            true => checkpoint_updates(&TensorFile::open(&run.checkpoint())?)?,
            false => 0,
        };

        let out = self.out.display();
        let differs = |flag| {
            format!("{out} began with another {flag}; leave that out, or train into a new folder")
        };
        let init = run.manifest.common().init.map(String::from);
        let (header, config) = run.manifest.header_and_config_mut();
        ensure!(self.seed.is_none_or(|seed| seed == header.seed), differs("--seed"));
        ensure!(self.preset.iter().all(|preset| *preset == header.preset), differs("--preset"));
        ensure!(self.init.is_none() || self.absolute_init()? == init, differs("--init"));

        let mut asked = config.with_file(self.config.as_deref())?.with_filters(&self.filters)?;
        let has_same_filters = asked.common().data.selection() == config.common().data.selection();
        ensure!(has_same_filters || self.filters == Selection::default(), differs("filter"));
        adopt_adjustable(config, &mut asked, progress);
        ensure!(asked == *config, differs("--config"));

        if let Some(updates) = self.steps.filter(|&updates| updates != header.steps) {
            ensure!(
                updates >= done,
                "{out} is already at update {done}; give --steps at least that"
            );
            progress
                .note(&format!("the learning rate now follows a schedule of {updates} updates"));
            header.steps = updates;
            config.common_mut().training.steps = updates;
        }
        ensure!(
            !header.corpora.is_empty(),
            "{out} was exported, and cannot be resumed; begin a new run from it with --init"
        );
        if !self.corpora.is_empty() {
            header.corpora = self.absolute_corpora()?;
        }
        progress.note(&format!("resuming from update {done} of {}", header.steps));
        Ok(run)
    }

    pub(crate) fn absolute_corpora(&self) -> Result<Vec<String>> {
        self.corpora.iter().map(|corpus| absolute(corpus)).collect()
    }

    pub(crate) fn absolute_init(&self) -> Result<Option<String>> {
        self.init.as_deref().map(absolute).transpose()
    }
}

/// Makes the two agree in every setting that may differ on resuming.
fn adopt_adjustable<C: Settings>(config: &mut C, asked: &mut C, progress: &dyn Progress) {
    let current = config.common_mut();
    let asked = asked.common_mut();
    // Only `--steps` changes the number of updates.
    asked.training.steps = current.training.steps;
    *current.compute = *asked.compute;
    let autoencoders = current.autoencoder.zip(asked.autoencoder);
    for (training, asked) in [(current.training, asked.training)].into_iter().chain(autoencoders) {
        if training.learning_rate != asked.learning_rate {
            progress.note(&format!("the learning rate now peaks at {}", asked.learning_rate));
            training.learning_rate = asked.learning_rate;
        }
    }
}

fn absolute(path: &Path) -> Result<String> {
    Ok(paths::resolved(path)?.display().to_string())
}
