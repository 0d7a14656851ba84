//! The world models' part in the training pipeline, which `--model wham` and `whamm` choose.

use anyhow::{Result, ensure};
use playtrace_loader::{Position, Windows};
use playtrace_util::progress::Progress;
use tch::{Device, Kind, Tensor};

use super::{
    actions::ActionTokenizer,
    clips::{Clips, frame_steps},
    config::Config,
    model::{self, Batch, UNIFORMS_PER_TOKEN},
    run::{Manifest, Run},
    tokenizer::{self, Tokenizer},
};
use crate::{
    ChosenDevice,
    autoencoder::PerceptualLoss,
    data::{Data, WindowSource, pictures},
    models::{Model, NewRun},
    nn::{
        ActivationCheckpoint, MapTensors, Params, map_tensors,
        random::{Purpose, stream, uniform},
    },
    run::RunManifest,
    train::{
        autoencoder::AutoencoderStage,
        frame_cache::{CacheFormat, FrameCache},
        job::MicroBatch,
        memory::ModelSize,
        report::Fidelity,
    },
};

const FRAMES_FOR_FIDELITY: usize = 1024;

/// WHAM or WHAMM in training.
pub struct WorldModel {
    network: model::Network,
    fidelity: Fidelity,
    global_batch: usize,
}

map_tensors!(Batch { frames, actions, uniform });

impl Model for WorldModel {
    type Config = Config;
    type Manifest = Manifest;
    type Batch = Batch;
    type Input = Batch;
    const LOSS_NAMES: &[&str] = &model::LOSS_NAMES;

    fn check_parent(parent: &Run, config: &Config) -> Result<()> {
        let sizes = |config: &Config| (config.architecture(), config.tokenizer.codes);
        ensure!(
            sizes(config) == sizes(&parent.manifest.config),
            "{} has another picture or tokenizer; leave those out of --config and --preset, or leave out --init",
            parent.folder.display()
        );
        Ok(())
    }

    fn manifest(
        NewRun { header, init, config, processes }: NewRun<Config>,
        data @ Data { dataset, train, mixture, record, .. }: &Data,
        parent: Option<Manifest>,
        progress: &dyn Progress,
    ) -> Result<Manifest> {
        if parent.is_none() && config.tokenizer.perceptual > 0.0 {
            // A failed download must end the command before any folder is made.
            PerceptualLoss::open(&config.tokenizer.encoder, "tokenizer", Device::Cpu, progress)?;
        }
        Ok(Manifest {
            header,
            init,
            processes,
            rate: dataset.rate,
            corpus_size: dataset.size,
            actions: ActionTokenizer::fit(
                dataset,
                train,
                config.stride(dataset.rate),
                config.model.bins,
            ),
            data_fingerprint: data.fingerprint().into(),
            mixture_fingerprint: mixture.fingerprint(),
            trained_on: record.clone(),
            config,
        })
    }

    fn cache_format(config: &Config) -> CacheFormat {
        CacheFormat {
            extension: "i16",
            kind: Kind::Int16,
            channels: 1,
            cell: config.tokenizer.cell,
            keeps_pixels: false,
            needs_frame_before: false,
            frames_per_window: config.window_frames()[0],
        }
    }

    fn size(manifest @ Manifest { config, .. }: &Manifest) -> Result<ModelSize> {
        let tokenizer = Tokenizer::new(config, 0, Device::Cpu);
        let network = manifest.network(Params::uninitialised(Device::Cpu), tokenizer)?;
        let parameters = network.params.count();
        Ok(ModelSize { parameters, layers: config.model.layers, cost: network.cost() })
    }

    fn train_autoencoder(config: &Config, stage: &AutoencoderStage) -> Result<()> {
        tokenizer::train(config, stage)
    }

    fn save_held_out(run: &Run, data: &Data, _: &ChosenDevice, _: &dyn Progress) -> Result<()> {
        if run.held_out().exists() {
            return Ok(());
        }
        let (dataset, spans) = data.held_out();
        Clips::collect(&run.manifest, dataset, spans, run.manifest.config.eval.clips)?
            .map_or(Ok(()), |clips| clips.save(&run.held_out()))
    }

    fn new(run: &Run, data: &Data, device: &ChosenDevice, progress: &dyn Progress) -> Result<Self> {
        let Manifest { header, config, .. } = &run.manifest;
        let kind = device.compute_kind(config.compute.precision);
        let device = device.device;
        let tokenizer = Tokenizer::load(config, &run.autoencoder(), device, kind)?;
        // The tokenizer is scored on frames that it did not learn from, if there are any.
        let (dataset, spans) = match data.held_out() {
            (_, []) => (&data.dataset, &data.train[..]),
            held_out => held_out,
        };
        let steps = Windows::within(spans, 1).spread(FRAMES_FOR_FIDELITY);
        let fidelity = tokenizer.fidelity(&pictures(dataset, &steps, config.picture)?);
        progress.note(&format!("tokenizer: {fidelity}"));

        let params = Params::new(device, stream(header.seed, Purpose::ModelWeights, 0));
        let network = run.manifest.network(params, tokenizer)?;
        Ok(Self { network, fidelity, global_batch: run.manifest.global_batch() })
    }

    /// Copies the weights that have the same shape. If the actions differ, their weights stay new.
    fn load_pretrained(&self, run: &Run, parent: &Run, progress: &dyn Progress) -> Result<()> {
        let [actions, parent_actions] =
            [run, parent].map(|run| run.manifest.actions.layout.names());
        let fits = |name: &str| actions == parent_actions || !name.starts_with("actions.");
        let percent = 100.0 * self.params().copy_from(&parent.open_checkpoint()?, fits);
        let parent = parent.folder.display();
        progress.note(&format!("the tokenizer and {percent:.0}% of the weights are from {parent}"));
        Ok(())
    }

    fn encode(&self, frames: &Tensor) -> Tensor {
        self.network.tokenizer.encode(frames)
    }

    fn loader<'a>(
        run: &'a Run,
        source @ WindowSource { dataset, .. }: WindowSource<'a>,
        cache: Option<FrameCache>,
        _: &dyn Progress,
    ) -> Result<impl FnMut(MicroBatch) -> Result<Batch> + Send> {
        let Manifest { header, config, actions, .. } = &run.manifest;
        let [length, _] = config.window_frames();
        Ok(move |MicroBatch { update, examples }| {
            let first = (update - 1) * run.manifest.global_batch() as u64;
            let indices = examples.map(|example| first + example as u64);
            let starts = indices.clone().map(|index| source.draw(header.seed, index).start);
            let steps: Vec<Position> =
                starts.flat_map(|start| frame_steps(start, length, actions.stride)).collect();
            let frames = match &cache {
                Some(cache) => {
                    cache.latents.gather(dataset, &steps)?.flatten(1, -1).to_kind(Kind::Int64)
                }
                None => pictures(dataset, &steps, config.picture)?,
            };
            let tokens = steps.iter().map(|&step| actions.tokens(&actions.raw(dataset, step)));
            let shape = [length as i64, config.grid().count(), UNIFORMS_PER_TOKEN];
            let noise = |index| uniform(&mut stream(header.seed, Purpose::Window, index), &shape);
            Ok(Batch {
                frames: frames.unflatten(0, [-1, shape[0]]),
                actions: Tensor::from_slice2(&Vec::from_iter(tokens)).unflatten(0, [-1, shape[0]]),
                uniform: Tensor::stack(&Vec::from_iter(indices.map(noise)), 0),
            })
        })
    }

    fn params(&self) -> &Params {
        &self.network.params
    }

    fn upload(&self, batch: Batch) -> Batch {
        let mut batch = batch.upload(self.params().device);
        if batch.frames.kind() == Kind::Uint8 {
            batch.frames = self.network.tokenizer.encode(&batch.frames);
        }
        batch
    }

    fn losses<'a>(
        &'a self,
        batch: &Batch,
        checkpointing: &mut ActivationCheckpoint<'a>,
    ) -> Vec<Tensor> {
        let share = batch.frames.size()[0] as f64 / self.global_batch as f64;
        self.network.losses(batch, share, checkpointing).into()
    }

    fn tokenizer_report(&self) -> Option<Fidelity> {
        Some(self.fidelity)
    }
}
