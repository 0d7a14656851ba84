use std::{cell::Cell, path::Path, thread};

use playtrace_torch::{Rendezvous, Store, Trace};
use tch::nn::{self, OptimizerConfig};

use super::*;
use crate::{
    device::{ChosenDevice, DeviceRequest},
    nn::{
        ActivationCheckpoint, Watcher,
        random::{Purpose, normal, stream},
        tensors,
    },
};

const WIDTH: i64 = 24;
const LAYERS: usize = 8;
const EXAMPLES: usize = 6;
const UPDATES: u64 = 4;

impl Optimiser<'_> {
    /// Makes a whole update from one `loss`.
    pub fn descend(&mut self, loss: &Tensor, step: u64, learning_rate: f64) {
        self.last_pass(|gradient| gradient.add_loss(loss));
        let measures = self.reduce(&loss.detach()).unwrap();
        self.update(&measures, step, learning_rate).unwrap();
    }
}

/// The layers are stored in another order than they run in. All of them also use `shared`, as does the
/// input, and only some examples use `optional`.
struct Network {
    params: Params,
    layers: Vec<Tensor>,
    shared: Tensor,
    optional: Tensor,
}

impl Network {
    fn new() -> Self {
        let mut params = Params::new(Device::Cpu, stream(1, Purpose::ModelWeights, 0));
        let shared = params.normal("shared", &[WIDTH], 0.3);
        let mut layer = |index| params.normal(&format!("layer{index}"), &[WIDTH, WIDTH], 0.2);
        let mut layers = Vec::from_iter((0..LAYERS).map(&mut layer));
        layers.rotate_left(3);
        let optional = params.normal("optional", &[WIDTH, WIDTH], 0.2);
        Self { params, layers, shared, optional }
    }

    fn pass(&self, gradient: &Gradient, update: u64, example: usize, recompute: bool) -> Tensor {
        let random = &mut stream(update, Purpose::Window, example as u64);
        ActivationCheckpoint::new(None, recompute).forward_backward(gradient, |checkpoint| {
            let input = normal(random, &[2, WIDTH]) + &self.shared;
            let mut x = input.shallow_clone();
            for layer in &self.layers {
                let run = |x: &[Tensor]| vec![(x[0].matmul(layer) + &self.shared).tanh() + &x[1]];
                x = checkpoint.run(vec![x, input.shallow_clone()], run).remove(0);
            }
            if (example + update as usize).is_multiple_of(3) {
                x = x.matmul(&self.optional);
            }
            [x.square().mean(Kind::Float)]
        })
    }
}

/// Trains with one example in each pass. Returns the weights and any state, and the number of buckets
/// that had started when each update's backward pass ended.
fn train(group: &ProcessGroup, recompute: bool) -> (NamedTensors, Vec<usize>) {
    let network = Network::new();
    let mut optimiser = Optimiser::new(&network.params, 0.9, group);
    let started = |it: &Optimiser| it.reducer.as_ref().map_or(0, Reducer::started_buckets);
    let mut early = Vec::new();
    for update in 1..=UPDATES {
        let mut examples = group.shard(EXAMPLES);
        let last = examples.next_back().unwrap();
        for example in examples {
            drop(network.pass(&optimiser.gradient, update, example, recompute));
            assert_eq!(started(&optimiser), 0, "only the last pass is reduced");
        }
        let losses = optimiser.last_pass(|sum| network.pass(sum, update, last, recompute));
        early.push(started(&optimiser));
        let measures = optimiser.reduce(&losses).unwrap();
        optimiser.update(&measures, update, 0.01).unwrap();
    }
    let own_values = optimiser.adamw.state()[0].1.numel();
    assert!(own_values < network.params.count() / group.world_size + 8 * 64);
    let mut all = Vec::from_iter(network.params.named.iter().map(|(n, w)| (n.clone(), w.detach())));
    all.extend(optimiser.gather_state().unwrap());
    (all, early)
}

fn join(folder: &Path, rank: usize, world_size: usize) -> ProcessGroup {
    let store = Store::File(folder.join("store"));
    let rendezvous = Rendezvous { store, attempt: "1".into(), rank, world_size, is_local: true };
    ProcessGroup::join(&rendezvous, &cpu()).unwrap()
}

fn cpu() -> ChosenDevice {
    ChosenDevice::choose(DeviceRequest::Cpu, 0).unwrap()
}

#[test]
fn shards_give_the_weights_and_state_of_one_process_though_batches_use_different_weights() {
    let (expected, _) = train(&ProcessGroup::single(), false);
    for (world_size, recompute) in [(1, true), (2, false), (3, true)] {
        let folder = tempfile::tempdir().unwrap();
        let run = |rank| train(&join(folder.path(), rank, world_size), recompute);
        let results = thread::scope(|scope| {
            let all = Vec::from_iter((0..world_size).map(|rank| scope.spawn(move || run(rank))));
            Vec::from_iter(all.into_iter().map(|thread| thread.join().unwrap()))
        });
        for (rank, (found, early)) in results.iter().enumerate() {
            assert_eq!(found.len(), expected.len() / if rank == 0 { 1 } else { 4 });
            for ((name, found), (expected_name, expected)) in found.iter().zip(&expected) {
                assert!(
                    name == expected_name && found.allclose(expected, 1e-4, 1e-5, false),
                    "{name}"
                );
            }
            // The first update learns the buckets' order.
            assert!(early[0] == 0 && early[1..].iter().any(|&count| count >= 5), "{early:?}");
        }
    }
}

#[test]
fn buckets_are_reduced_while_the_backward_pass_still_has_products_to_compute() {
    for recompute in [false, true] {
        let group = ProcessGroup::join_alone(&cpu()).unwrap();
        let network = Network::new();
        let mut optimiser = Optimiser::new(&network.params, 0.0, &group);
        let losses = optimiser.last_pass(|sum| network.pass(sum, 3, 0, recompute));
        drop(optimiser.reduce(&losses).unwrap());

        let reducer = optimiser.reducer.as_ref().unwrap();
        let trace = Trace::begin();
        let flops_before_first = Cell::new(0);
        let on_complete = &|weight| {
            if reducer.started_buckets() == 0 {
                flops_before_first.set(trace.counts().f32_flops);
            }
            reducer.complete(weight);
        };
        let watcher = Watcher { on_complete, max_collected_values: 1 };
        drop(network.pass(&optimiser.gradient.watched(watcher), 3, 0, recompute));
        // The forward pass is a third of all the arithmetic, or a quarter if it runs again.
        let share = flops_before_first.get() as f64 / trace.counts().f32_flops as f64;
        assert!(share < 0.6 && reducer.started_buckets() == optimiser.shards.buckets, "{share}");
    }
}

#[test]
fn gradients_are_gathered_in_one_launch() {
    let network = Network::new();
    let gradient = Gradient::zeros(&network.params);
    let trace = Trace::begin();
    drop(network.pass(&gradient, 3, 0, false));
    assert_eq!(trace.operators()["aten::_foreach_add_"], 1);
    assert!(tensors::values(&gradient.vector).iter().all(|&value| value != 0.0));
}

#[test]
fn updates_equal_those_of_libtorchs_own_adamw() {
    let mut params = Params::new(Device::Cpu, stream(1, Purpose::ModelWeights, 0));
    let ours = [params.normal("a", &[3, 4], 1.0), params.normal("b", &[4], 1.0)];
    let store = nn::VarStore::new(Device::Cpu);
    let theirs = [store.root().var_copy("a", &ours[0]), store.root().var_copy("b", &ours[1])];
    let config = nn::AdamW { beta1: 0.9, beta2: 0.95, wd: 0.01, eps: 1e-8, amsgrad: false };
    let mut reference = config.build(&store, 0.05).unwrap();
    let loss = |[a, b]: &[Tensor; 2]| (a.matmul(b) - 1.0).square().mean(Kind::Float);

    let group = ProcessGroup::single();
    let mut optimiser = Optimiser::new(&params, 0.0, &group);
    for step in 1..=40 {
        optimiser.descend(&loss(&ours), step, 0.05);
        reference.backward_step_clip_norm(&loss(&theirs), 1.0);
    }
    assert!(ours.iter().zip(&theirs).all(|(ours, theirs)| ours.allclose(theirs, 0.0, 1e-5, false)));
}

#[test]
fn the_average_trails_the_weights_by_its_memory() {
    let mut params = Params::uninitialised(Device::Cpu);
    let weight = params.constant("a", &[1], 0.0);
    let group = ProcessGroup::single();
    let mut optimiser = Optimiser::new(&params, 0.75, &group);
    for step in 1..=100 {
        optimiser.descend(&weight.sum(Kind::Float), step, 1e-3);
    }
    let (name, average) = optimiser.gather_state().unwrap().pop().unwrap();
    // The weight falls by the rate in each step, and the average is 0.75 / 0.25 steps old.
    let lag = (average - &weight).double_value(&[0]) / 1e-3;
    assert!(name == "average.a" && (lag - 3.0).abs() < 0.01, "{name}: {lag}");
}
