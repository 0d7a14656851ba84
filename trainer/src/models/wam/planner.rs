//! A run as a pilot: one plan for each block, with a cache within the cycle and history across.

use std::path::Path;

use anyhow::{Result, ensure};
use playtrace_loader::ActionLayout;
use playtrace_schemas::{
    Mode,
    corpus::DEFAULT_SIZE,
    protocol::policy::{Input, Observation, Policy, PolicySpec},
};
use playtrace_util::progress::Progress;
use tch::Tensor;

use crate::{
    ChosenDevice,
    models::wam::{
        Cycle, Denoising, Noise, Past, Plans, Sampler, Wam,
        autoencoder::frames_from,
        held_out::Action,
        window::{self, BLOCK, CYCLE_FRAMES, CYCLE_STEPS},
    },
    nn::random::{Purpose, stream},
    run::{Manifest, Run, Trained},
};

const TASKS_LISTED: usize = 6;

pub struct Planner {
    run: Run,
    trained: Trained,
    task: Option<Tensor>,
    pub sampler: Sampler,
    episode: Episode,
    /// If kept: for each plan, the counts to the right that its noise added to its first block.
    pub(crate) drift: Option<Vec<f64>>,
}

struct Episode {
    noise: Noise,
    /// The frames since the last plan, and the state of each step of the cycle.
    rgb: Vec<u8>,
    states: Vec<Vec<f32>>,
    recollection: Recollection,
    /// Those of the last plan, from its second block on.
    modes: Vec<Mode>,
    /// The block of the last plan that was to be played.
    executed: Vec<Input>,
}

/// All that the model keeps of an episode.
#[derive(Default)]
pub struct Recollection {
    past: Past,
    /// Of the cycle's frames: `[n, C, h, w]`.
    latents: Option<Tensor>,
    /// With the task and, for guidance, without.
    pub cycles: Vec<Cycle>,
}

impl Recollection {
    /// Takes the `latents` of the frames since the last plan, and the bytes of the newest.
    /// `tasks` has one entry for each of [`Self::cycles`]; `state` ends with the newest step's.
    pub fn add(
        &mut self,
        model: &Wam,
        (latents, newest): (&Tensor, Option<&Tensor>),
        tasks: &[Option<Tensor>],
        state: Option<&Tensor>,
    ) {
        let tokens = |frames: &Tensor| {
            window::to_tokens(&frames.unsqueeze(0), model.config.model.frame_stride)
        };
        let mut frames = Tensor::cat(&self.latents.iter().chain([latents]).collect::<Vec<_>>(), 0);
        if frames.size()[0] > CYCLE_FRAMES as i64 {
            model
                .history
                .iter()
                .for_each(|history| history.archive(&mut self.past, &tokens(&frames)));
            frames = frames.narrow(0, -1, 1);
        }
        if frames.size()[0] == 1 {
            let recall =
                model.history.as_ref().and_then(|history| history.recall_past(&mut self.past));
            self.cycles =
                tasks.iter().map(|task| model.begin(task.as_ref(), recall.as_ref())).collect();
        }
        let latent = tokens(&frames).narrow(1, -1, 1);
        self.cycles.iter_mut().for_each(|cycle| model.observe(cycle, &latent, newest, state));
        self.latents = Some(frames);
    }

    #[cfg(test)]
    pub fn tensors(&self) -> impl Iterator<Item = &Tensor> {
        self.past.tensors().chain(&self.latents).chain(self.cycles.iter().flat_map(Cycle::tensors))
    }
}

impl Episode {
    fn new(seed: u64) -> Self {
        let (rgb, states, recollection, modes, executed) = Default::default();
        let noise = Noise::new(stream(seed, Purpose::Play, 0));
        Self { noise, rgb, states, recollection, modes, executed }
    }
}

impl Planner {
    pub fn open(run: &Path, sampler: Sampler, device: &ChosenDevice) -> Result<Self> {
        let run = Run::open(run)?;
        let trained = run.load(device.device)?;
        let Manifest { config, text, .. } = &run.manifest;
        ensure!(
            sampler.guidance == 1.0 || text.is_some() && config.text.dropout > 0.0,
            "guidance needs a run with tasks and a text.dropout above 0; leave out --guidance"
        );
        Ok(Self { run, trained, task: None, sampler, episode: Episode::new(0), drift: None })
    }

    /// Sets the task, for episodes from the next on: the `given` one, or else the `usual`.
    /// Returns whether the run can be told any.
    pub fn tell(
        &mut self,
        given: Option<&str>,
        usual: &str,
        progress: &dyn Progress,
    ) -> Result<bool> {
        let Some(text) = &self.run.manifest.text else {
            if given.is_some() {
                progress.warn("the run was trained without tasks, and ignores --task");
            }
            return Ok(false);
        };
        let task = given.unwrap_or(usual);
        if task.is_empty() {
            ensure!(self.sampler.guidance == 1.0, "guidance needs a task; give --task");
            let some: Vec<_> =
                text.tasks.iter().filter(|task| !task.is_empty()).take(TASKS_LISTED).collect();
            progress.note(&format!("playing with no task; give --task one such as {some:?}"));
        }
        let vector = text.vectors(&[task.into()], &self.run.tasks(), progress)?;
        self.task = Some(vector.to(self.trained.model.params.device));
        Ok(true)
    }

    pub(crate) fn parts(&self) -> (&Run, &Trained) {
        (&self.run, &self.trained)
    }

    fn recollect(&mut self) {
        let Trained { autoencoder, model, .. } = &self.trained;
        let Episode { rgb, states, recollection, .. } = &mut self.episode;
        let device = model.params.device;
        let frames = frames_from(&std::mem::take(rgb), model.config.picture).to(device);
        if states.len() > CYCLE_STEPS {
            states.drain(..CYCLE_STEPS);
        }
        let state =
            (model.shape.state > 0).then(|| Tensor::from_slice2(states).unsqueeze(0).to(device));
        let mut tasks = vec![self.task.as_ref().map(Tensor::shallow_clone)];
        tasks.extend(
            (self.sampler.guidance != 1.0).then(|| self.task.as_ref().map(Tensor::zeros_like)),
        );
        let seen = (&autoencoder.encode(&frames), Some(&frames.narrow(0, -1, 1)));
        recollection.add(model, seen, &tasks, state.as_ref());
    }
}

impl Policy for Planner {
    fn spec(&self) -> PolicySpec {
        let Manifest { rate, corpus_size, config, layout, state, .. } = &self.run.manifest;
        PolicySpec {
            rate: *rate,
            stored: corpus_size.unwrap_or(DEFAULT_SIZE),
            picture: config.picture_size(),
            block: BLOCK,
            steps_per_frame: window::STEPS_PER_FRAME,
            plan_steps: config.model.plan,
            state: state.slots(),
            axes: layout.axis_names(),
            keys: layout.keys.clone(),
        }
    }

    fn begin(&mut self, seed: u64) {
        self.episode = Episode::new(seed);
    }

    fn observe(&mut self, Observation { rgb, state }: Observation) {
        let values = state.into_iter().map(|value| value.map(|value| value as f32));
        self.episode.states.push(self.run.manifest.state.encode(values));
        self.episode.rgb.extend(rgb.into_iter().flatten());
    }

    fn plan(&mut self, under_way: &[Input]) -> Result<Vec<Input>> {
        let _no_gradient = tch::no_grad_guard();
        self.recollect();
        let (model, layout) = (&self.trained.model, &self.run.manifest.layout);
        let Episode { noise, recollection: Recollection { cycles, .. }, modes, executed, .. } =
            &mut self.episode;
        let sampler = self.sampler.after(executed);
        let (candidates, watches_drift) = (sampler.candidates(), self.drift.is_some());
        let drawn = noise.next(sampler.method, candidates, model, &cycles[0]);
        // Drift is measured against one more plan, from no noise.
        let with_central =
            |noise: Tensor| noise.constant_pad_nd([0, 0, 0, 0, 0, 0, 0, watches_drift.into()]);
        let start = Denoising {
            action: with_central(drawn.action),
            video: drawn.video.map(with_central),
            guidance: cycles.get(1).map(|untold| (untold, sampler.guidance)),
            settled: normalised(under_way, modes, layout),
        };
        let Plans { action, is_gui, .. } = sampler.denoise(model, &cycles[0], start);
        let decoded = |plan: i64| Action::decoded(&action.get(plan), &is_gui.get(plan), layout);
        let actions = decoded(
            sampler.choice(&action.narrow(0, 0, candidates), under_way.len()).int64_value(&[0]),
        );
        ensure!(
            actions.iter().flat_map(|action| &action.values).all(|value| value.is_finite()),
            "the model gave no numbers; lower --temperature or --guidance, or restore the run from a copy"
        );
        if let Some(drift) = &mut self.drift {
            let turn =
                |plan: &[Action]| plan[..BLOCK].iter().map(|step| step.values[0]).sum::<f32>();
            drift.push((turn(&actions) - turn(&decoded(candidates))).into());
        }
        *modes = actions[BLOCK..].iter().filter_map(|action| action.mode).collect();
        let inputs: Vec<_> = actions.iter().map(|action| layout.input_of(&action.values)).collect();
        *executed = inputs.iter().skip(under_way.len()).take(BLOCK).cloned().collect();
        Ok(inputs)
    }
}

fn normalised(inputs: &[Input], modes: &[Mode], layout: &ActionLayout) -> Option<Tensor> {
    let normalise = |(step, input)| {
        let mut action = layout.raw_of(input);
        layout.normalise(&mut action, modes.get(step).copied().unwrap_or(Mode::Gameplay));
        action
    };
    let actions: Vec<Vec<f32>> = inputs.iter().enumerate().map(normalise).collect();
    (!actions.is_empty()).then(|| Tensor::from_slice2(&actions))
}
