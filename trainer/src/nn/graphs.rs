//! CUDA graphs for work that repeats. A graph is used only once it has given the eager result.

use std::{
    collections::HashMap,
    sync::{Mutex, PoisonError},
};

use anyhow::{Result, ensure};
use playtrace_torch::Graph;
use tch::{Kind, Tensor};

use super::{MapTensors, fallback::report_fallback};

/// A graph keeps a copy of its input. Work of any shape beyond these limits runs eagerly, so that the
/// graphs' memory stays bounded.
const MAX_GRAPHS: usize = 64;
const MAX_INPUT_BYTES: usize = 2 << 30;
/// A replay runs the same kernels, but their atomic sums may come in another order, and in bf16
/// that can flip a rounding. This bounds the norm of the difference, over that of the eager result.
const TOLERANCE: f64 = 2e-2;

/// The graphs of one function, with one for each shape of its input.
pub struct Graphs<Output> {
    /// What the function does, for a message: "an update".
    title: &'static str,
    is_enabled: bool,
    /// Work that has run only once has `None`.
    by_signature: HashMap<Signature, Option<Captured<Output>>>,
    replays: u64,
    /// Why graphs were given up.
    failure: Option<String>,
}

/// All that a graph fixes: the caller's key, the inputs' shapes, and the state's addresses.
#[derive(PartialEq, Eq, Hash)]
struct Signature {
    key: String,
    shapes: Vec<(Vec<i64>, Kind)>,
    addresses: Vec<usize>,
}

impl Signature {
    fn input_bytes(&self) -> usize {
        let values = |shape: &[i64]| shape.iter().product::<i64>() as usize;
        self.shapes.iter().map(|(shape, kind)| values(shape) * kind.elt_size_in_bytes()).sum()
    }
}

struct Captured<Output> {
    graph: Graph,
    inputs: Vec<Tensor>,
    output: Output,
}

impl<Output: MapTensors> Graphs<Output> {
    /// Only a GPU gains from graphs. On the CPU, they are enabled only by tests and checks.
    pub fn new(title: &'static str, is_enabled: bool) -> Self {
        Self { title, is_enabled, by_signature: HashMap::new(), replays: 0, failure: None }
    }

    /// Returns `work(input)`. The work runs eagerly the first time. The second time, it is also
    /// captured, and the graph is checked. From then on, the graph takes its place.
    ///
    /// `key` must tell apart all that changes the work's kernels, besides the input's shapes. The
    /// work may read no tensors but `input`, `state` and those that never move, such as weights. It
    /// may change only `state`, and must not copy from or to the host.
    pub fn run<Input: MapTensors>(
        &mut self,
        key: impl std::fmt::Debug,
        input: &Input,
        state: &[&Tensor],
        work: impl Fn(&Input) -> Output,
    ) -> Output {
        if !self.is_enabled {
            return work(input);
        }
        let inputs = input.tensors();
        let signature = Signature {
            key: format!("{key:?}"),
            shapes: inputs.iter().map(|tensor| (tensor.size(), tensor.kind())).collect(),
            addresses: state.iter().map(|tensor| tensor.data_ptr().addr()).collect(),
        };
        match self.by_signature.get(&signature) {
            Some(Some(captured)) => {
                self.replays += 1;
                captured.replay(&inputs).expect("the graph has been replayed before")
            }
            Some(None) => self.capture(signature, input, state, work),
            None => {
                let all = self.by_signature.keys().chain([&signature]);
                let bytes: usize = all.map(Signature::input_bytes).sum();
                if self.by_signature.len() < MAX_GRAPHS && bytes <= MAX_INPUT_BYTES {
                    self.by_signature.insert(signature, None);
                }
                work(input)
            }
        }
    }

    /// Returns how often a graph has taken the work's place, or why graphs were given up.
    pub fn replays(&self) -> Result<u64> {
        self.failure.as_ref().map_or(Ok(self.replays), |failure| Err(anyhow::anyhow!("{failure}")))
    }

    /// Returns the eager result, and leaves its state, whether or not the graph agrees.
    fn capture<Input: MapTensors>(
        &mut self,
        signature: Signature,
        input: &Input,
        state: &[&Tensor],
        work: impl Fn(&Input) -> Output,
    ) -> Output {
        // Preparing a capture waits for the whole GPU, which would ruin another thread's capture.
        static CAPTURING: Mutex<()> = Mutex::new(());
        let _alone = CAPTURING.lock().unwrap_or_else(PoisonError::into_inner);
        let state = Vec::from_iter(state.iter().map(|tensor| tensor.detach()));
        let device = input.tensors()[0].device();
        let before = state.copy();
        let eager = Graph::warm_up(device, || work(input)).expect("the GPU has streams");
        // The copy belongs to the default stream, on which it will be used and freed.
        let expected = (eager.copy(), state.copy());

        let check = || {
            let sibling = self.by_signature.values().flatten().next().map(|other| &other.graph);
            let fixed_input = input.copy();
            let mut output = None;
            let graph = Graph::capture(device, sibling, || output = Some(work(&fixed_input)))?;
            let output = output.expect("the work has been captured");
            let captured = Captured { graph, inputs: fixed_input.tensors(), output };
            overwrite(&state, &before);
            let found = (captured.replay(&input.tensors())?, state.tensors());
            let agrees = found.tensors().iter().zip(&expected.tensors()).all(is_near);
            ensure!(agrees, "its replay differed from the eager result");
            Ok(captured)
        };
        match check() {
            Ok(captured) => drop(self.by_signature.insert(signature, Some(captured))),
            Err(error) => {
                let failure = format!("{} runs without a CUDA graph, as {error:#}", self.title);
                report_fallback(format!("{failure}; the results are the same, but slower"));
                *self = Self { failure: Some(failure), ..Self::new(self.title, false) };
            }
        }
        overwrite(&state, &expected.1);
        expected.0
    }
}

impl<Output: MapTensors> Captured<Output> {
    fn replay(&self, inputs: &[Tensor]) -> Result<Output> {
        overwrite(&self.inputs, inputs);
        self.graph.replay()?;
        // The next replay of any sibling overwrites the output.
        Ok(self.output.copy())
    }
}

fn overwrite(targets: &[Tensor], sources: &[Tensor]) {
    targets.iter().zip(sources).for_each(|(target, source)| target.detach().copy_(source));
}

/// Whole numbers, such as tokens, must be equal.
fn is_near((found, expected): (&Tensor, &Tensor)) -> bool {
    if found.equal(expected) || !found.is_floating_point() {
        return found.equal(expected);
    }
    let norm = |tensor: &Tensor| tensor.to_kind(Kind::Float).norm().double_value(&[]);
    norm(&(found - expected)) <= TOLERANCE * norm(expected)
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use playtrace_torch::upload;
    use tch::Device;

    use super::*;

    fn numbers(first: f32, count: usize) -> Tensor {
        Tensor::from_slice(&vec![first; count])
    }

    #[test]
    fn a_graph_takes_over_at_the_third_run_of_each_shape_and_key() {
        let mut graphs = Graphs::new("a test", true);
        let total = numbers(0.0, 1);
        let calls = Cell::new(0);
        let mut outputs = Vec::new();
        for value in 1..=5 {
            for (factor, count) in [(2.0, 1), (2.0, 3), (10.0, 3)] {
                let work = |x: &Tensor| {
                    calls.set(calls.get() + 1);
                    let _ = total.shallow_clone().g_add_(&x.get(0));
                    x * factor
                };
                let output = graphs.run(factor, &numbers(value as f32, count), &[&total], work);
                outputs.push((output, numbers(value as f32, count) * factor));
            }
        }
        assert!(outputs.iter().all(|(found, expected)| found == expected));
        assert_eq!(total.double_value(&[0]), 3.0 * 15.0, "each run changes the state once");
        assert_eq!((calls.get(), graphs.replays().unwrap()), (3 * 3, 3 * 3));
    }

    #[test]
    fn work_that_a_graph_gets_wrong_or_cannot_hold_goes_on_eagerly_and_says_why() {
        let calls = Cell::new(0);
        let fails_in_capture = |x: &Tensor| match calls.replace(calls.get() + 1) {
            2 => x.view([7]),
            _ => x + 1,
        };
        type Work<'a> = &'a dyn Fn(&Tensor) -> Tensor;
        let cases: [(Work, &str); 4] = [
            (&|x| x + numbers(1.0, 1), "differed from the eager result"),
            (&|x| x + upload(&numbers(1.0, 1), Device::Cpu), "between the host and the device"),
            (&|x| x.ones_like() + x.double_value(&[0]), "between the host and the device"),
            (&fails_in_capture, "shape '[7]' is invalid"),
        ];
        for (work, reason) in cases {
            let mut graphs = Graphs::new("a test", true);
            let total = numbers(0.0, 1);
            for value in [1.0, 2.0, 3.0, 4.0] {
                let work =
                    |x: &Tensor| work(&total.shallow_clone().g_add_(x).ones_like().g_mul_(x));
                let output = graphs.run((), &numbers(value, 1), &[&total], work);
                assert_eq!(output, numbers(value + 1.0, 1));
            }
            assert_eq!(total, numbers(10.0, 1));
            let failure = graphs.replays().unwrap_err().to_string();
            assert!(failure.starts_with("a test runs without") && failure.contains(reason));
        }
    }
}
