//! The inverse dynamics model's part in the training pipeline, which `--model idm` chooses.

use anyhow::{Result, ensure};
use playtrace_loader::{Dataset, MOTION_AXES, Position};
use playtrace_schemas::Mode;
use playtrace_util::progress::Progress;
use tch::{Device, Kind, Tensor};

use super::{
    actions::{ActionSpace, logged_mode},
    augment::Augmentation,
    config::Config,
    encoder::Footage,
    eval::stretch,
    loss::{LOSS_NAMES, Targets, losses},
    motion::{self, CELL, FLOW_CHANNELS},
    network::Network,
    run::{Manifest, Run},
};
use crate::{
    ChosenDevice,
    data::{Data, WindowSource, pictures},
    models::{Model, NewRun},
    nn::{
        ActivationCheckpoint, Grid, MapTensors, Params,
        random::{Purpose, stream},
        stack, vector,
    },
    run::RunManifest,
    train::{
        frame_cache::{CacheFormat, FrameCache},
        job::MicroBatch,
        memory::ModelSize,
    },
};

/// The inverse dynamics model in training.
pub struct InverseDynamics {
    network: Network,
    actions: ActionSpace,
    steps_in_update: f64,
}

/// Windows of pictures. The first picture of each teaches nothing, and only shows what moved next.
pub struct Batch {
    frames: Tensor,
    /// This is `None` unless the motion was cached.
    motion: Option<Tensor>,
    augmentations: Vec<Augmentation>,
    targets: Targets,
}

impl Model for InverseDynamics {
    type Config = Config;
    type Manifest = Manifest;
    type Batch = Batch;
    type Input = (Footage, Targets);
    const LOSS_NAMES: &[&str] = &LOSS_NAMES;

    fn check_parent(parent: &Run, config: &Config) -> Result<()> {
        let sizes = |Config { picture, model, .. }: &Config| {
            (*picture, model.channels, model.pixel_channels, model.width)
        };
        ensure!(
            sizes(config) == sizes(&parent.manifest.config),
            "{} has another picture or width; leave those out of --config and --preset, or leave out --init",
            parent.folder.display()
        );
        Ok(())
    }

    fn manifest(
        NewRun { header, init, config, processes }: NewRun<Config>,
        data @ Data { dataset, train, mixture, record, .. }: &Data,
        _: Option<Manifest>,
        _: &dyn Progress,
    ) -> Result<Manifest> {
        let actions = ActionSpace::fit(dataset, train);
        ensure!(
            Mode::ALL.iter().any(|&mode| actions.modes[mode].is_some()),
            "no step to train on has logged input; add some recordings with a log to the corpus"
        );
        ensure!(
            train.iter().any(|span| {
                dataset.episodes[span.episode].rows[span.steps.clone()]
                    .iter()
                    .any(|row| row.has_motion)
            }),
            "every step to train on is flagged pointer_motion, so the model would infer a mouse that \
             never moves; add recordings with raw mouse counts, or give --keep-flags pointer_motion"
        );
        let games = train.iter().map(|span| dataset.episodes[span.episode].game.to_lowercase());
        Ok(Manifest {
            header,
            init,
            config,
            processes,
            rate: dataset.rate,
            corpus_size: dataset.size,
            games: games.filter(|game| !game.is_empty()).collect(),
            actions,
            data_fingerprint: data.fingerprint().into(),
            mixture_fingerprint: mixture.fingerprint(),
            trained_on: record.clone(),
        })
    }

    fn cache_format(config: &Config) -> CacheFormat {
        CacheFormat {
            extension: "f16",
            kind: Kind::Half,
            channels: motion::CHANNELS,
            cell: CELL,
            keeps_pixels: true,
            needs_frame_before: true,
            frames_per_window: config.model.window,
        }
    }

    fn size(manifest: &Manifest) -> Result<ModelSize> {
        let network = manifest.network(Params::uninitialised(Device::Cpu));
        // The encoder keeps nearly all the activations, and so counts as the only layer.
        Ok(ModelSize { parameters: network.params.count(), layers: 1, cost: network.cost() })
    }

    fn save_held_out(run: &Run, data: &Data, _: &ChosenDevice, _: &dyn Progress) -> Result<()> {
        if run.held_out().exists() {
            return Ok(());
        }
        let (dataset, spans) = data.held_out();
        stretch::save(&run.manifest, dataset, spans, &run.held_out())
    }

    fn new(run: &Run, _: &Data, device: &ChosenDevice, _: &dyn Progress) -> Result<Self> {
        let manifest = &run.manifest;
        let random = stream(manifest.header.seed, Purpose::ModelWeights, 0);
        Ok(Self {
            network: manifest.network(Params::new(device.device, random)),
            actions: manifest.actions.clone(),
            steps_in_update: (manifest.global_batch() * (manifest.config.model.window - 1)) as f64,
        })
    }

    /// If the actions differ, the heads that predict them stay new.
    fn load_pretrained(&self, run: &Run, parent: &Run, progress: &dyn Progress) -> Result<()> {
        let [actions, parent_actions] =
            [run, parent].map(|run| run.manifest.actions.layout.names());
        let fits = |name: &str| actions == parent_actions || !name.contains(".head.");
        let percent = 100.0 * self.params().copy_from(&parent.open_checkpoint()?, fits);
        progress
            .note(&format!("{percent:.0}% of the weights are from {}", parent.folder.display()));
        Ok(())
    }

    fn encode(&self, frames: &Tensor) -> Tensor {
        motion::measure(frames, self.params().device)
    }

    fn loader<'a>(
        run: &'a Run,
        source @ WindowSource { dataset, .. }: WindowSource<'a>,
        cache: Option<FrameCache>,
        _: &dyn Progress,
    ) -> Result<impl FnMut(MicroBatch) -> Result<Batch> + Send> {
        let Manifest { header, config, actions, .. } = &run.manifest;
        let window = config.model.window;
        let cells = Grid::new(config.picture, CELL);
        Ok(move |MicroBatch { update, examples }| {
            let first = (update - 1) * run.manifest.global_batch() as u64;
            let indices = Vec::from_iter(examples.map(|example| first + example as u64));
            let starts =
                Vec::from_iter(indices.iter().map(|&at| source.draw(header.seed, at).start));
            let from = |skipped| {
                Vec::from_iter(starts.iter().flat_map(|start| start.onward(window).skip(skipped)))
            };
            let (shown, taught) = (from(0), from(1));
            let by_window = |steps: Tensor| steps.unflatten(0, [starts.len() as i64, -1]);
            let frames = match cache.as_ref().and_then(|cache| cache.pixels.as_ref()) {
                Some(pixels) => pixels.gather(dataset, &shown)?,
                None => pictures(dataset, &shown, config.picture)?,
            };
            let motion = cache.as_ref().map(|cache| cache.latents.gather(dataset, &taught));
            let augment = |&index: &u64| {
                Augmentation::draw(
                    config.augment,
                    window as i64 - 1,
                    cells,
                    stream(header.seed, Purpose::Window, index),
                )
            };
            Ok(Batch {
                frames: by_window(frames),
                motion: motion.transpose()?.map(by_window),
                augmentations: indices.iter().map(augment).collect(),
                targets: targets(actions, dataset, &taught)
                    .map_tensors(&mut |steps| by_window(steps.shallow_clone())),
            })
        })
    }

    fn params(&self) -> &Params {
        &self.network.params
    }

    fn upload(&self, Batch { frames, motion, augmentations, targets }: Batch) -> Self::Input {
        let device = self.params().device;
        let frames = frames.upload(device);
        let motion = match motion {
            Some(cached) => cached.upload(device),
            None => stack(frames.unbind(0).iter().map(|window| self.encode(window)), 0),
        };
        let motion = motion.to_kind(Kind::Float);
        let noise = stack(augmentations.iter().map(|own| &own.flow_noise), 0);
        let _ = motion.narrow(2, 0, FLOW_CHANNELS).g_add_(&noise.upload(device));
        let contrast = vector(augmentations.iter().map(|own| own.contrast)).upload(device);
        (Footage { frames, motion, contrast }, targets.upload(device))
    }

    fn losses<'a>(
        &'a self,
        (footage, targets): &Self::Input,
        checkpointing: &mut ActivationCheckpoint<'a>,
    ) -> Vec<Tensor> {
        let outputs = self.network.forward(footage, checkpointing);
        losses(&self.actions, outputs, targets, self.steps_in_update).into()
    }
}

/// Returns the targets with one row for each of `steps`.
fn targets(space: &ActionSpace, dataset: &Dataset, steps: &[Position]) -> Targets {
    let [mut actions, mut modes, mut has_axis] = [(); 3].map(|()| Vec::new());
    for &at in steps {
        let mode = logged_mode(dataset, at);
        actions.extend(space.target(space.layout.raw(dataset, at), mode.unwrap_or(Mode::Gameplay)));
        modes.extend(Mode::ALL.map(|own| f32::from(mode == Some(own))));
        let has_motion = dataset.row(at).has_motion;
        has_axis.extend((0..space.axes()).map(|axis| f32::from(has_motion || axis >= MOTION_AXES)));
    }
    let by_step = |numbers| vector(numbers).view([steps.len() as i64, -1]);
    Targets { actions: by_step(actions), modes: by_step(modes), has_axis: by_step(has_axis) }
}
