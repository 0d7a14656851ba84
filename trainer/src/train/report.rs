//! What `train` reports when it ends.

use anyhow::Result;
use playtrace_schemas::run::{Metrics, bytes_of_play, read_metrics};
use serde::Serialize;

use super::{job::TrainContext, metrics::Speed};
use crate::{
    nn::Params,
    run::{Run, RunManifest},
};

#[derive(Debug, Serialize)]
pub struct TrainReport {
    pub run: String,
    pub device: &'static str,
    pub parameters: usize,
    /// The number of updates.
    pub steps: u64,
    pub processes: usize,
    /// These three fields are the main model's speed in this command, if it made any update.
    pub windows_per_second: Option<f64>,
    pub data_wait: Option<f64>,
    pub utilisation: Option<f64>,
    /// The most memory that was in use on the leader's device.
    pub peak_bytes: Option<u64>,
    pub graphs: GraphUse,
    /// This is `None` unless this command trained the autoencoder or the tokenizer.
    pub autoencoder_graphs: Option<GraphUse>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tokenizer: Option<Fidelity>,
    /// The size of the real frames and input that the run's folder holds.
    pub bytes_of_play: u64,
    pub first_metrics: Option<Metrics>,
    pub last_metrics: Option<Metrics>,
}

/// What one stage of training measured.
pub struct Outcome {
    pub speed: Option<Speed>,
    pub graph_use: GraphUse,
}

/// How CUDA graphs served one stage of training, in this command.
#[derive(Clone, Debug, Serialize)]
pub struct GraphUse {
    /// The passes that a graph launched. It is 0 if graphs were off, or were given up.
    pub replays: u64,
    /// Why graphs were given up.
    pub failure: Option<String>,
}

impl From<Result<u64>> for GraphUse {
    fn from(replays: Result<u64>) -> Self {
        let failure = replays.as_ref().err().map(ToString::to_string);
        Self { replays: replays.unwrap_or(0), failure }
    }
}

/// How well a model's tokenizer reconstructs frames.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Fidelity {
    pub psnr: f64,
    /// The share of the codes that occur.
    pub codebook_use: f64,
    /// The number of codes that would have the same entropy if they were used equally.
    pub perplexity: f64,
}

impl std::fmt::Display for Fidelity {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Self { psnr, perplexity, .. } = self;
        let used = 100.0 * self.codebook_use;
        write!(f, "{psnr:.2} dB, with {used:.0}% of its codes in use; perplexity {perplexity:.0}")
    }
}

impl TrainReport {
    pub(crate) fn new(
        run: &Run<impl RunManifest>,
        params: &Params,
        Outcome { speed, graph_use }: Outcome,
        context: TrainContext,
    ) -> Result<Self> {
        let metrics = read_metrics(&run.metrics())?;
        Ok(Self {
            run: run.folder.display().to_string(),
            device: context.device.name(),
            parameters: params.count(),
            steps: run.manifest.common().header.steps,
            processes: context.group.world_size,
            windows_per_second: speed.map(|speed| speed.windows_per_second),
            data_wait: speed.map(|speed| speed.data_wait),
            utilisation: speed.map(|speed| speed.utilisation),
            peak_bytes: context.device.peak_memory(),
            graphs: graph_use,
            autoencoder_graphs: None,
            tokenizer: None,
            bytes_of_play: bytes_of_play(&run.folder),
            first_metrics: metrics.first().cloned(),
            last_metrics: metrics.last().cloned(),
        })
    }
}
