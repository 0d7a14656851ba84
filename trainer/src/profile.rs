//! Counts on the CPU what a GPU would do in an update, a plan and a drawn frame, and estimates an
//! H100's time from the counts. The models have made-up data and weights of zero.

use std::collections::BTreeMap;

use playtrace_torch::{Counts, Trace};
use tch::Tensor;

use crate::{
    config::CommonSettings,
    nn::{Gradient, Params},
    train::{
        memory::{H100_BYTES, Hardware, MemoryPlan, ModelSize},
        optimiser::Optimiser,
        process_group::ProcessGroup,
    },
};

/// These are an H100 SXM's rated figures, times the share that large kernels usually reach.
const BF16_FLOPS: f64 = 0.65 * 989e12;
const TF32_FLOPS: f64 = 0.65 * 495e12;
const BYTES_PER_SECOND: f64 = 0.8 * 3.35e12;
/// The GPU takes about this long for the smallest kernel, and the host this long to launch one.
const KERNEL_SECONDS: f64 = 2e-6;
const LAUNCH_SECONDS: f64 = 7e-6;

/// The work of one update, plan or frame.
#[derive(Clone, Debug, Default)]
pub struct Profile {
    pub launches: f64,
    pub bytes: f64,
    pub bf16_flops: f64,
    pub f32_flops: f64,
    pub reads: f64,
    /// The reads that leave the GPU idle before the work has ended.
    pub waits: f64,
    /// The launches of each operator, by its name.
    pub operators: BTreeMap<String, f64>,
}

impl Profile {
    /// Estimates an H100's seconds if the host keeps up with it, as under a CUDA graph.
    pub fn gpu_seconds(&self) -> f64 {
        let arithmetic = self.bf16_flops / BF16_FLOPS + self.f32_flops / TF32_FLOPS;
        arithmetic + self.bytes / BYTES_PER_SECOND + self.launches * KERNEL_SECONDS
    }

    /// Estimates an H100's seconds if the host launches each kernel by itself.
    pub fn eager_seconds(&self) -> f64 {
        self.gpu_seconds().max(self.launches * LAUNCH_SECONDS)
    }

    pub(crate) fn measure(work: impl FnOnce()) -> Self {
        let trace = Trace::without_products(work);
        let Counts { launches, bytes, bf16_flops, f32_flops, reads, waits, .. } = trace.counts();
        let operators = trace.operators().into_iter().filter(|(_, launches)| *launches > 0);
        Self {
            launches: launches as f64,
            bytes: bytes as f64,
            bf16_flops: bf16_flops as f64,
            f32_flops: f32_flops as f64,
            reads: reads as f64,
            waits: waits as f64,
            operators: operators.map(|(name, launches)| (name, launches as f64)).collect(),
        }
    }

    /// Measures an update of so many `passes`, each of which `backward` makes.
    pub(crate) fn measure_update(
        params: &Params,
        averaging: f64,
        passes: usize,
        mut backward: impl FnMut(&Gradient),
    ) -> Self {
        let group = ProcessGroup::single();
        let mut optimiser = Optimiser::new(params, averaging, &group);
        let pass = Self::measure(|| backward(&optimiser.gradient));
        let losses = Tensor::from_slice(&[0f32]);
        let step = Self::measure(|| {
            let measures = optimiser.reduce(&losses).expect("no other process takes part");
            optimiser.update(&measures, 1, 1e-3).expect("the tensors fit together");
        });
        // The optimiser's step follows each of a pass's reads.
        Self::weighted_sum([(passes as f64, Self { waits: pass.reads, ..pass }), (1.0, step)])
    }

    /// Returns `measure(size)`, for a size that the counts are linear in, such as a batch's. A size
    /// above `largest` would not fit in memory, so its counts come from the two sizes up to that.
    pub(crate) fn extrapolate(
        size: usize,
        largest: usize,
        measure: impl Fn(usize) -> Self,
    ) -> Self {
        if size <= largest {
            return measure(size);
        }
        let beyond = (size - largest) as f64;
        Self::weighted_sum([(1.0 + beyond, measure(largest)), (-beyond, measure(largest - 1))])
    }

    pub(crate) fn weighted_sum(parts: impl IntoIterator<Item = (f64, Self)>) -> Self {
        let mut sum = Self::default();
        for (weight, part) in parts {
            sum.launches += weight * part.launches;
            sum.bytes += weight * part.bytes;
            sum.bf16_flops += weight * part.bf16_flops;
            sum.f32_flops += weight * part.f32_flops;
            sum.reads += weight * part.reads;
            sum.waits += weight * part.waits;
            for (name, launches) in part.operators {
                *sum.operators.entry(name).or_default() += weight * launches;
            }
        }
        sum
    }
}

/// Returns the passes into which one H100 would split an update.
pub(crate) fn plan_for_h100(settings: CommonSettings, size: &ModelSize) -> MemoryPlan {
    let h100 = Hardware::gpus(H100_BYTES, settings.compute.precision, 1);
    MemoryPlan::new(settings, settings.training.batch, size, h100)
}

/// Sets uninitialised weights to zero, since they might hold numbers that are not finite.
pub(crate) fn zero_weights(params: &Params) {
    params.named.iter().for_each(|(_, weight)| drop(weight.detach().zero_()));
}
