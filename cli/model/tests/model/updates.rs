//! What the training loop would ask of a GPU: no waits by the host, and passes that graphs can hold.

use std::{cell::RefCell, sync::Mutex};

use playtrace_schemas::run::Family;
use playtrace_torch::{Counts, Trace};
use playtrace_trainer::{
    ChosenDevice, DeviceRequest, GameWam, Model, ProcessGroup, TrainContext, TrainOptions, train,
    world::WorldModel,
};
use playtrace_util::progress::Progress;

use super::*;

const UPDATES: u64 = 5;
const SHORT_WAM: &str = "
    picture = 32
    eval_windows = 1
    autoencoder = { width = 4, channels = 2, frames = 16, training = { steps = 5, batch = 2 } }
    training.batch = 2
    model.layers = 2
    model.heads = 2
    model.head_size = 8
    model.video = { width = 32, feed_forward = 32 }
    model.action = { width = 32, feed_forward = 32 }";
const SHORT_WORLD: &str = "
    picture = 32
    eval = { clips = 1, frames = 2 }
    tokenizer = { width = 4, codes = 16, channels = 4, frames = 16, perceptual = 0, training = { steps = 5, batch = 2 } }
    training.batch = 2
    model = { layers = 2, width = 32, heads = 2, feed_forward = 32, context = 3 }
    refiner.layers = 1";

thread_local! {
    static TRACE: RefCell<Option<Trace>> = const { RefCell::new(None) };
}

/// Traces each stage of training from its start, and notes the counts at the end of each update.
#[derive(Default)]
struct Tracer {
    stage: Mutex<String>,
    updates: Mutex<Vec<(String, Counts)>>,
}

impl Progress for Tracer {
    fn stage(&self, name: &str, _: u64, _: u64) {
        TRACE.take();
        TRACE.set(["autoencoder", "tokenizer", "model"].contains(&name).then(Trace::begin));
        *self.stage.lock().unwrap() = name.into();
    }

    fn advance(&self, _: &str) {
        let counts = TRACE.with_borrow(|trace| trace.as_ref().map(Trace::counts));
        let stage = self.stage.lock().unwrap().clone();
        self.updates.lock().unwrap().extend(counts.map(|counts| (stage, counts)));
    }

    fn note(&self, _: &str) {}

    fn warn(&self, _: &str) {}
}

fn short_lab() -> Lab {
    let lab = Lab(tempfile::tempdir().unwrap());
    lab.curate("first", 8, 20, "corpus");
    lab
}

fn assert_host_never_waits<M: Model>(lab: &Lab, family: Family, settings: &str) {
    lab.write("short.toml", settings);
    let options = TrainOptions {
        corpora: vec![lab.path("corpus")],
        out: tempfile::tempdir_in(lab.0.path()).unwrap().keep(),
        model: Some(family),
        config: Some(lab.path("short.toml")),
        steps: Some(UPDATES),
        ..Default::default()
    };
    let tracer = Tracer::default();
    let context = TrainContext {
        device: &ChosenDevice::choose(DeviceRequest::Cpu, 0).unwrap(),
        group: &ProcessGroup::single(),
        stop: &false.into(),
        progress: &tracer,
    };
    tch::set_num_threads(1);
    train::<M>(&options, context).unwrap();
    // The last checkpoint does wait, which shows that the trace would have noticed.
    assert!(TRACE.take().unwrap().counts().reads > 0);
    let updates = tracer.updates.into_inner().unwrap();
    let stages = if family == Family::Idm { 1 } else { 2 };
    assert_eq!(updates.len() as u64, stages * UPDATES);
    for (stage, counts) in updates {
        assert!(counts.launches > 0 && counts.reads == 0, "{family:?}, {stage}: {counts:?}");
    }
}

#[test]
fn the_host_waits_for_the_device_only_to_save() {
    let lab = short_lab();
    let lean = "compute = { accumulate = 2, recompute = true, cache = 'never' }";
    let cached = "compute.cache = 'always'";
    assert_host_never_waits::<GameWam>(&lab, Family::Wam, &format!("{cached}\n{SHORT_WAM}"));
    assert_host_never_waits::<GameWam>(&lab, Family::Wam, &format!("{lean}\n{SHORT_WAM}"));
    for (family, compute) in [(Family::Wham, cached), (Family::Whamm, lean)] {
        assert_host_never_waits::<WorldModel>(&lab, family, &format!("{compute}\n{SHORT_WORLD}"));
    }
    let idm = format!("{lean}\n{}", super::idm::MINIATURE_IDM);
    assert_host_never_waits::<playtrace_trainer::idm::InverseDynamics>(&lab, Family::Idm, &idm);
}

#[test]
fn graphs_take_over_both_stages_and_give_the_same_model() {
    let lab = short_lab();
    for (family, settings) in [("wam", SHORT_WAM), ("whamm", SHORT_WORLD)] {
        let [with, without] = ["always", "never"].map(|graphs| {
            let compute = format!("compute = {{ accumulate = 2, graphs = '{graphs}' }}");
            lab.write("short.toml", format!("{compute}\n{settings}"));
            let arguments = format!("--model {family} --out {family}-{graphs} --steps {UPDATES}");
            lab.run(&format!("train corpus --config short.toml {arguments}")).0
        });
        for stage in ["autoencoder_graphs", "graphs"] {
            let replays = with[stage]["replays"].as_u64().unwrap();
            assert!(replays > 0 && without[stage]["replays"] == 0, "{with}");
        }
        lab.assert_same_model(&format!("{family}-always"), &format!("{family}-never"));
    }
}
