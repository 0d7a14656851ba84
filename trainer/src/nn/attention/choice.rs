//! Chooses a kernel the first time that attention has a shape, and remembers it.

use std::collections::HashMap;

use anyhow::Result;
use playtrace_torch::{AttentionKernel, Autocast, Graph};

use super::inputs::{Inputs, Shape};
use crate::nn::fallback::report_fallback;

/// cuDNN plans for tens of milliseconds for each new shape, so it gets no more shapes than this.
const MAX_CUDNN_SHAPES: usize = 64;
/// With fewer queries, cuDNN gains nothing for its planning.
const MIN_CUDNN_QUERIES: i64 = 32;

#[derive(Default)]
pub struct Choices {
    /// The shapes for which cuDNN was considered.
    exact: HashMap<Shape, AttentionKernel>,
    /// All other shapes, rounded, so that a growing cache causes few probes.
    rounded: HashMap<Shape, AttentionKernel>,
    /// Each kernel that has failed, and how it first did.
    pub failures: Vec<(AttentionKernel, String)>,
}

impl Choices {
    /// Returns the fastest kernel that suits `inputs`, and that passes `probe` at their shape.
    pub fn choose(
        &mut self,
        inputs: Inputs,
        probe: impl Fn(AttentionKernel) -> Result<()>,
    ) -> AttentionKernel {
        use AttentionKernel::*;
        let shape = inputs.shape();
        let device = inputs.q.device();
        // Only training repeats its shapes often enough to pay for cuDNN's plans.
        let considers_cudnn = (shape.needs_gradient || Autocast::is_on(device))
            && shape.queries >= MIN_CUDNN_QUERIES
            && (self.exact.len() < MAX_CUDNN_SHAPES || self.exact.contains_key(&shape));
        let (known, key) = match considers_cudnn {
            true => (&mut self.exact, shape),
            false => (&mut self.rounded, rounded(shape)),
        };
        if let Some(&kernel) = known.get(&key) {
            return kernel;
        }
        // A probe reads its results, which a graph cannot. The graph itself is checked afterwards.
        if Graph::is_capturing() {
            return Flash;
        }

        let fused = [(CuDnn, considers_cudnn), (Flash, true), (MemoryEfficient, device.is_cuda())];
        let mut failed = Vec::new();
        let mut suitable = fused.into_iter().filter(|&(kernel, may)| may && inputs.suit(kernel));
        let passed = suitable.find(|&(kernel, _)| {
            probe(kernel).map_err(|cause| failed.push((kernel, cause))).is_ok()
        });
        let chosen = passed.map_or(Math, |(kernel, _)| kernel);
        known.insert(key, chosen);
        for (kernel, cause) in failed {
            if self.failures.iter().all(|(earlier, _)| *earlier != kernel) {
                let failure = format!("{kernel} failed for {shape}, as {cause:#}");
                report_fallback(format!("{failure}; {chosen} takes its place, and is slower"));
                self.failures.push((kernel, failure));
            }
        }
        chosen
    }

    /// Returns how many shapes each kernel has been chosen for.
    pub fn counts(&self) -> Vec<(AttentionKernel, usize)> {
        use AttentionKernel::*;
        let all = || self.exact.values().chain(self.rounded.values());
        let count = |kernel| (kernel, all().filter(|&&chosen| chosen == kernel).count());
        [CuDnn, Flash, MemoryEfficient, Math]
            .map(count)
            .into_iter()
            .filter(|(_, n)| *n > 0)
            .collect()
    }
}

fn rounded(shape: Shape) -> Shape {
    let round = |length: i64| (length as u64).next_power_of_two() as i64;
    Shape {
        batch: round(shape.batch),
        queries: round(shape.queries),
        keys: round(shape.keys),
        ..shape
    }
}
