//! The play loop: one plan for each block, with a cache within a cycle and history across cycles.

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

use super::{
    action::Action,
    cycle::Observer,
    history::HistoryBuffer,
    model::Wam,
    run::{Manifest, Run, Trained},
    sampler::{NoiseSource, Plans, Sampler, SamplerInput},
    window::{self, BLOCK, CYCLE_FRAMES, CYCLE_STEPS},
};
use crate::{
    ChosenDevice,
    nn::{
        Graphs, MapTensors, cat, frames_from_rgb,
        random::{Purpose, stream},
    },
};

const TASKS_LISTED: usize = 6;

pub struct Planner {
    pub(super) run: Run,
    pub(super) trained: Trained,
    pub(super) task: Option<Tensor>,
    pub sampler: Sampler,
    noise: NoiseSource,
    episode: Episode,
    graphs: Graphs<Plans>,
    /// If drift is measured, this has the mouse counts to the right that each plan's noise added to
    /// its first block.
    pub(crate) drift: Option<Vec<f64>>,
}

#[derive(Default)]
struct Episode {
    /// The frames since the last plan.
    rgb: Vec<u8>,
    /// The state of each step of the cycle.
    states: Vec<Vec<f32>>,
    memory: EpisodeMemory,
    /// The modes of the last plan, from its second block on.
    modes: Vec<Mode>,
    /// The block of the last plan that was to be played.
    executed: Vec<Input>,
}

/// All that the model keeps of an episode.
#[derive(Default)]
pub struct EpisodeMemory {
    past: HistoryBuffer,
    /// The latents of the cycle's frames so far, `[n, C, h, w]`.
    latents: Option<Tensor>,
    /// The cycle's observer with the task and, if there is guidance, another without it.
    pub observers: Vec<Observer>,
}

impl EpisodeMemory {
    /// Adds the `latents` of the frames since the last plan, and the bytes of the `newest`. `tasks`
    /// has an entry for each of [`Self::observers`], and `state` ends with the newest step.
    pub fn add(
        &mut self,
        model: &Wam,
        latents: &Tensor,
        newest: Option<&Tensor>,
        tasks: &[Option<Tensor>],
        state: Option<&Tensor>,
    ) {
        let stride = model.config.model.frame_stride;
        let tokens = |frames: &Tensor| window::to_tokens(&frames.unsqueeze(0), stride);
        let mut frames = cat(self.latents.iter().chain([latents]), 0);
        // A finished cycle becomes a segment of history, and its last frame begins the next cycle.
        if frames.size()[0] > CYCLE_FRAMES as i64 {
            if let Some(encoder) = &model.history {
                encoder.archive(&mut self.past, &tokens(&frames));
            }
            frames = frames.narrow(0, -1, 1);
        }
        if self.observers.is_empty() {
            self.observers = tasks.iter().map(|task| Observer::new(model, task.as_ref())).collect();
        }
        if frames.size()[0] == 1 {
            let history = model.history.as_ref().and_then(|it| it.forward_buffer(&self.past));
            self.observers.iter_mut().for_each(|observer| observer.begin_cycle(history.share()));
        }
        let latent = tokens(&frames).narrow(1, -1, 1);
        for observer in &mut self.observers {
            observer.observe(model, &latent, newest, state);
        }
        self.latents = Some(frames);
    }

    #[cfg(test)]
    pub fn tensors(&self) -> Vec<Tensor> {
        let own = self.past.tensors().chain(&self.latents).map(Tensor::shallow_clone);
        own.chain(self.observers.tensors()).collect()
    }
}

impl Planner {
    pub fn open(run: &Path, sampler: Sampler, device: &ChosenDevice) -> Result<Self> {
        let run = Run::open(run)?;
        let trained = run.load_frozen(device)?;
        let Manifest { config, text, .. } = &run.manifest;
        ensure!(
            sampler.guidance == 1.0 || text.is_some() && config.text.dropout > 0.0,
            "guidance needs a run with tasks and a text.dropout above 0; leave out --guidance"
        );
        Ok(Self::new(run, trained, sampler))
    }

    pub(super) fn new(run: Run, trained: Trained, sampler: Sampler) -> Self {
        let noise = NoiseSource::new(stream(0, Purpose::Play, 0));
        let episode = Episode::default();
        let is_gpu = trained.model.params.device.is_cuda();
        let graphs = plan_graphs(is_gpu && run.manifest.config.compute.graphs.decide(true));
        Self { run, trained, task: None, sampler, noise, episode, graphs, drift: None }
    }

    /// Turns CUDA graphs on or off, whatever the device and the run's `compute.graphs`.
    pub fn use_graphs(&mut self, is_enabled: bool) {
        self.graphs = plan_graphs(is_enabled);
    }

    /// Returns how often a graph has made a plan, or why graphs were given up.
    pub fn graph_replays(&self) -> Result<u64> {
        self.graphs.replays()
    }

    /// Sets the task from the next episode on: the `given` one, or else the `default`. Returns
    /// whether the run takes tasks at all.
    pub fn set_task(
        &mut self,
        given: Option<&str>,
        default: &str,
        progress: &dyn Progress,
    ) -> Result<bool> {
        let Some(text) = &self.run.manifest.text else {
            if given.is_some() {
                progress.warn("the run was trained without tasks, and ignores --task");
            }
            return Ok(false);
        };
        let task = given.unwrap_or(default);
        if task.is_empty() {
            ensure!(self.sampler.guidance == 1.0, "guidance needs a task; give --task");
            let some: Vec<_> =
                text.tasks.iter().filter(|task| !task.is_empty()).take(TASKS_LISTED).collect();
            progress.note(&format!("playing with no task; give --task one such as {some:?}"));
        }
        let vector = text.embed(&[task.into()], &self.run.tasks(), progress)?;
        self.task = Some(vector.to(self.trained.model.params.device));
        Ok(true)
    }

    fn update_memory(&mut self) {
        let Trained { autoencoder, model, .. } = &self.trained;
        let Episode { rgb, states, memory, .. } = &mut self.episode;
        let device = model.params.device;
        let frames = frames_from_rgb(&std::mem::take(rgb), model.config.picture).upload(device);
        if states.len() > CYCLE_STEPS {
            states.drain(..CYCLE_STEPS);
        }
        let state = (model.shape.state > 0)
            .then(|| Tensor::from_slice2(states).unsqueeze(0).upload(device));
        let mut tasks = vec![self.task.as_ref().map(Tensor::shallow_clone)];
        if self.sampler.guidance != 1.0 {
            tasks.push(self.task.as_ref().map(Tensor::zeros_like));
        }
        let newest = frames.narrow(0, -1, 1);
        let mut latents = autoencoder.encode(&frames);
        // With a wide stride, a frame also stands for those before it, which are never shown.
        let copies = (model.config.model.frame_stride / window::STEPS_PER_FRAME) as i64;
        if copies > 1 && memory.latents.is_some() {
            latents = latents.repeat_interleave_self_int(copies, 0, None);
        }
        memory.add(model, &latents, Some(&newest), &tasks, state.as_ref());
    }
}

impl Policy for Planner {
    fn spec(&self) -> PolicySpec {
        let Manifest { rate, corpus_size, config, layout, state, .. } = &self.run.manifest;
        PolicySpec {
            rate: *rate,
            stored: corpus_size.unwrap_or(DEFAULT_SIZE),
            picture: config.picture,
            block: BLOCK,
            steps_per_frame: config.model.frame_stride,
            plan_steps: config.model.plan,
            state: state.slots(),
            axes: layout.axis_names(),
            keys: layout.keys.clone(),
            pointer_counts: layout.pointer_counts,
        }
    }

    fn begin(&mut self, seed: u64) {
        self.noise = NoiseSource::new(stream(seed, Purpose::Play, 0));
        self.episode = Episode::default();
    }

    fn observe(&mut self, Observation { rgb, state, pointer }: Observation) {
        let values = state.into_iter().map(|value| value.map(|value| value as f32));
        self.episode.states.push(self.run.manifest.state.encode(values, pointer));
        self.episode.rgb.extend(rgb.into_iter().flatten());
    }

    fn plan(&mut self, under_way: &[Input]) -> Result<Vec<Input>> {
        let _no_gradient = tch::no_grad_guard();
        self.update_memory();
        let model = &self.trained.model;
        let layout = &self.run.manifest.layout;
        let Episode { memory: EpisodeMemory { observers, .. }, modes, executed, .. } =
            &mut self.episode;
        let cycle = observers[0].cycle();
        let sampler = self.sampler.after(executed);
        let candidates = sampler.candidates();
        let drawn = self.noise.next(sampler.method, candidates, model, cycle);
        // Drift is measured against one more plan, from no noise.
        let extra = i64::from(self.drift.is_some());
        let with_zero_noise = |noise: Tensor| noise.constant_pad_nd([0, 0, 0, 0, 0, 0, 0, extra]);
        let start = SamplerInput {
            action: with_zero_noise(drawn.action),
            video: drawn.video.map(with_zero_noise),
            guidance: observers.get(1).map(|without_task| (without_task.cycle(), sampler.guidance)),
            prefix: normalise(under_way, modes, layout),
        };
        let Plans { action, is_gui, .. } =
            model.denoise_with(&mut self.graphs, cycle, &sampler.apply_to_noise(model, start));
        let chosen = sampler.choose(&action.narrow(0, 0, candidates), under_way.len());
        let [action, is_gui] = [action, is_gui]
            .map(|all| cat([all.index_select(0, &chosen), all.slice(0, candidates, None, 1)], 0));
        let decoded = Action::decode(&action, &is_gui, layout);
        let (actions, from_no_noise) = decoded.split_at(model.config.model.plan);
        ensure!(
            actions.iter().flat_map(|action| &action.values).all(|value| value.is_finite()),
            "the model's plan is not finite; lower --temperature or --guidance, or restore the run from a copy"
        );
        if let Some(drift) = &mut self.drift {
            let turn =
                |plan: &[Action]| plan[..BLOCK].iter().map(|step| step.values[0]).sum::<f32>();
            drift.push((turn(actions) - turn(from_no_noise)).into());
        }
        *modes = actions[BLOCK..].iter().filter_map(|action| action.mode).collect();
        let inputs: Vec<_> = actions.iter().map(|action| layout.input_of(&action.values)).collect();
        *executed = inputs.iter().skip(under_way.len()).take(BLOCK).cloned().collect();
        Ok(inputs)
    }
}

fn plan_graphs(is_enabled: bool) -> Graphs<Plans> {
    Graphs::new("a plan", is_enabled)
}

fn normalise(inputs: &[Input], modes: &[Mode], layout: &ActionLayout) -> Option<Tensor> {
    let normalise = |(step, input)| {
        let mut action = layout.raw_of(input);
        layout.normalise(&mut action, modes.get(step).copied().unwrap_or(Mode::Gameplay));
        action
    };
    let actions: Vec<Vec<f32>> = inputs.iter().enumerate().map(normalise).collect();
    (!actions.is_empty()).then(|| Tensor::from_slice2(&actions))
}
