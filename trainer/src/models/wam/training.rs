//! GameWAM's part in the training pipeline, which `--model wam` chooses.

use anyhow::Result;
use playtrace_loader::{ActionLayout, StateLayout, count_modes};
use playtrace_schemas::Mode;
use playtrace_util::progress::Progress;
use tch::{Device, Kind, Tensor};

use super::{
    LOSS_NAMES, Wam,
    autoencoder::Autoencoder,
    config::Config,
    fine_tune,
    held_out::HeldOut,
    loader::{CpuBatch, Input, Loader},
    run::{Commonest, Manifest, Run},
    window::{CELL, CYCLE_FRAMES, FRAMES},
};
use crate::{
    ChosenDevice,
    data::{Data, WindowSource},
    models::{Model, NewRun},
    nn::{ActivationCheckpoint, Cost, Params},
    pretrained::text::TaskEncoder,
    train::{
        autoencoder::AutoencoderStage,
        frame_cache::{CacheFormat, FrameCache},
        job::MicroBatch,
        memory::ModelSize,
    },
};

/// GameWAM in training, with the frozen autoencoder whose latents it models.
pub struct GameWam {
    network: Wam,
    autoencoder: Autoencoder,
}

impl Model for GameWam {
    type Config = Config;
    type Manifest = Manifest;
    type Batch = CpuBatch;
    type Input = Input;
    const LOSS_NAMES: &[&str] = &LOSS_NAMES;

    fn check_parent(parent: &Run, config: &Config) -> Result<()> {
        parent.open_checkpoint()?;
        fine_tune::check_sizes(parent, config)
    }

    fn manifest(
        NewRun { header, init, config, processes }: NewRun<Config>,
        data @ Data { dataset, train, mixture, record, .. }: &Data,
        parent: Option<Manifest>,
        progress: &dyn Progress,
    ) -> Result<Manifest> {
        if parent.is_none() {
            // A failed download must end the command before any folder is made.
            Autoencoder::check_downloads(&config, progress)?;
        }
        let parent_text = parent.and_then(|parent| parent.text);
        let key = dataset.steps_held(train).into_iter().max_by_key(|(_, steps)| *steps);
        let modes = count_modes(dataset, train);
        let mode = Mode::gui_if(modes.gui > modes.gameplay);
        let layout = ActionLayout::fit(dataset, train, config.model.per_mode_heads);
        let state = match (config.state.enabled, layout.pointer_counts) {
            (false, _) => StateLayout::default(),
            (true, None) => StateLayout::fit(dataset, train),
            (true, Some(_)) => StateLayout::fit(dataset, train).with_pointer(),
        };
        Ok(Manifest {
            header,
            init,
            processes,
            rate: dataset.rate,
            corpus_size: Some(dataset.size),
            layout,
            state,
            text: TaskEncoder::choose(
                &config.text.encoder,
                mixture,
                parent_text.as_ref(),
                progress,
            )?,
            commonest: Commonest { key: key.map(|(key, _)| key.clone()), mode },
            data_fingerprint: data.fingerprint().into(),
            mixture_fingerprint: Some(mixture.fingerprint()),
            trained_on: record.clone(),
            config,
        })
    }

    fn cache_format(config: &Config) -> CacheFormat {
        CacheFormat {
            extension: "f16",
            kind: Kind::Half,
            channels: config.autoencoder.channels,
            cell: CELL,
            keeps_pixels: config.model.stem > 0,
            needs_frame_before: false,
            frames_per_window: FRAMES + config.segments() * CYCLE_FRAMES,
        }
    }

    fn size(manifest @ Manifest { config, .. }: &Manifest) -> Result<ModelSize> {
        Ok(ModelSize {
            parameters: Wam::uninitialised(config, manifest.shape(), Device::Cpu).params.count(),
            layers: config.model.layers,
            cost: Cost::for_wam(config, manifest.shape()),
        })
    }

    fn describe(manifest: &Manifest, data: &Data, progress: &dyn Progress) {
        let clip_percent = 100.0 * data.mixture.clip_share;
        if clip_percent > 0.0 {
            progress.note(&format!("event clips are {clip_percent:.0}% of that"));
        }
        if let Some(TaskEncoder { tasks, encoder, .. }) = &manifest.text {
            progress.note(&format!("tasks: {}, read by {encoder}", tasks.len()));
        }
        let slots = manifest.state.slots();
        if !slots.is_empty() {
            progress.note(&format!("state: {}", slots.join(", ")));
        }
        if manifest.state.has_pointer() {
            progress.note("the game is played with a pointer, so the model is given its position");
        }
    }

    fn train_autoencoder(config: &Config, stage: &AutoencoderStage) -> Result<()> {
        Autoencoder::provide(config, stage)
    }

    fn save_held_out(
        run: &Run,
        data: &Data,
        device: &ChosenDevice,
        progress: &dyn Progress,
    ) -> Result<()> {
        if let Some(text) = &run.manifest.text {
            drop(text.embed_own_tasks(&run.tasks(), progress)?);
        }
        if run.held_out().exists() {
            return Ok(());
        }
        let (dataset, spans) = data.held_out();
        let kind = device.compute_kind(run.manifest.config.compute.precision);
        let autoencoder = run.load_autoencoder(device.device, kind)?;
        let limit = run.manifest.config.eval_windows;
        let windows = HeldOut::collect(run, dataset, spans, limit, &autoencoder, progress)?;
        windows.map_or(Ok(()), |windows| windows.save(&run.held_out()))
    }

    fn new(run: &Run, _: &Data, device: &ChosenDevice, _: &dyn Progress) -> Result<Self> {
        let Manifest { header, config, .. } = &run.manifest;
        let kind = device.compute_kind(config.compute.precision);
        let device = device.device;
        let network = match run.checkpoint().exists() {
            true => Wam::uninitialised(config, run.manifest.shape(), device),
            false => Wam::new(config, run.manifest.shape(), header.seed, device),
        };
        Ok(Self { network, autoencoder: run.load_autoencoder(device, kind)? })
    }

    fn load_pretrained(&self, run: &Run, parent: &Run, progress: &dyn Progress) -> Result<()> {
        fine_tune::load_pretrained(self.params(), &run.manifest, parent, progress)
    }

    fn encode(&self, frames: &Tensor) -> Tensor {
        self.autoencoder.encode(frames)
    }

    fn loader<'a>(
        run: &'a Run,
        source: WindowSource<'a>,
        cache: Option<FrameCache>,
        progress: &dyn Progress,
    ) -> Result<impl FnMut(MicroBatch) -> Result<CpuBatch> + Send> {
        let embed = |text: &TaskEncoder| text.embed(&source.mixture.tasks, &run.tasks(), progress);
        let tasks = run.manifest.text.as_ref().map(embed).transpose()?;
        let loader = Loader { manifest: &run.manifest, source, cache, tasks };
        Ok(move |micro_batch| loader.load(micro_batch))
    }

    fn params(&self) -> &Params {
        &self.network.params
    }

    fn upload(&self, batch: CpuBatch) -> Input {
        batch.upload(&self.network, &self.autoencoder)
    }

    fn graph_key(input: &Input) -> String {
        format!("{:?}", input.noise.video_plans)
    }

    fn losses<'a>(
        &'a self,
        Input { batch, noise, totals }: &Input,
        checkpointing: &mut ActivationCheckpoint<'a>,
    ) -> Vec<Tensor> {
        self.network.losses(batch, noise, totals, checkpointing).into()
    }
}
