//! Checks against PyTorch and TensorBoard, which `scripts/test-twin` installs.

use std::collections::BTreeMap;

use playtrace_loader::StateLayout;
use playtrace_trainer::{ChosenDevice, DeviceRequest, write_case};

use super::*;

fn python(arguments: &[&str], lab: &Lab) -> Value {
    let mut python = Command::new(std::env::var_os("PLAYTRACE_PYTHON").unwrap());
    python.args(arguments).current_dir(lab.0.path()).env("OMP_NUM_THREADS", "1");
    serde_json::from_str(&succeeds(&mut python).0).unwrap()
}

#[track_caller]
fn assert_twin_agrees(lab: &Lab, run: &str) {
    let cpu = ChosenDevice::choose(DeviceRequest::Cpu, 0).unwrap();
    write_case(&lab.path(run), &cpu, &lab.path("case.safetensors"), true).unwrap();
    let compare = concat!(env!("CARGO_MANIFEST_DIR"), "/../../python/compare_twin.py");
    let differences = python(&[compare, run, "case.safetensors"], lab);
    let differences: BTreeMap<String, f64> = serde_json::from_value(differences).unwrap();
    println!("{run}: {differences:?}");
    assert!(differences.len() == 6 && differences.values().all(|&relative| relative < 1e-4));
}

#[test]
#[ignore = "needs PyTorch: run scripts/test-twin"]
fn the_twin_has_our_outputs_losses_and_gradients_with_every_setting() {
    let lab = Lab::new();
    lab.curate_with_task("lefty", "walk to the left", &[key_down("KeyA")], "corpus");
    let others = "model.mask = 'joint'\nmodel.stem = 2\nmodel.glance = 8\nloss.pure_noise = 0.5\n\
                  model.per_mode_heads = false\n\
                  model.frame_stride = 4\nhistory.dropout = 0.7\nweight_averaging = 0.9";
    let fewer = "model.plan = 8\nloss.video_plans = 2\nloss.video = 0.5\nhistory.memory = 'none'\n\
                 text.encoder = 'none'";
    for (run, changes) in [("others", others), ("fewer", fewer)] {
        lab.train(&format!("corpus --out {run} --steps 30"), changes);
        assert_twin_agrees(&lab, run);
    }
    let wide = MINIATURE.replace("picture = 32", "picture = '48x32'");
    lab.write("wide.toml", wide.replace("width = 4,", "width = 4, blocks = 2,"));
    lab.run("train corpus --out wide --steps 30 --config wide.toml");
    assert_twin_agrees(&lab, "wide");
}

#[test]
#[ignore = "needs PyTorch: run scripts/test-twin"]
fn the_twin_opens_a_run_of_each_version() {
    let lab = Lab::new();
    for version in ["v1", "v2", "v3", "v4", "v5", "v7"] {
        lab.copy_fixture(&format!("{version}/run"), version);
        assert_twin_agrees(&lab, version);
    }
}

#[test]
#[ignore = "needs PyTorch: run scripts/test-twin"]
fn the_twin_takes_the_pointer_as_we_do() {
    const PLAN: &str = "import json, sys, torch
sys.path.insert(0, sys.argv[1])
from playtrace_twin.run import open_run, pointer_features
cursors = torch.tensor([[[0.3, 1.2]], [[torch.nan, torch.nan]]])
run, frames = open_run('run'), torch.zeros(2, 1, 32, 32, 3, dtype=torch.uint8)
given, plain = (run.plan(frames, temperature=0, cursor=cursor)[0] for cursor in (cursors, None))
print(json.dumps([pointer_features(cursors).flatten().tolist(), (given - plain).abs().amax((1, 2)).tolist()]))";
    let lab = Lab::new();
    lab.copy_fixture("v4/run", "run");
    let package = concat!(env!("CARGO_MANIFEST_DIR"), "/../../python");
    let (features, [if_known, if_unknown]): (Vec<f32>, [f32; 2]) =
        serde_json::from_value(python(&["-c", PLAN, package], &lab)).unwrap();
    let layout = StateLayout::default().with_pointer();
    let ours = [Some([0.3, 1.2]), None].map(|at| layout.encode(std::iter::empty(), at)).concat();
    assert_eq!(features.len(), ours.len());
    assert!(features.iter().zip(ours).all(|(theirs, ours)| (theirs - ours).abs() < 1e-5));
    assert!(if_known > 1e-3 && if_unknown == 0.0, "{if_known} {if_unknown}");
}

#[test]
#[ignore = "needs TensorBoard: run scripts/test-twin"]
fn tensorboard_reads_the_metrics_and_the_speed_across_a_resume() {
    const READ: &str = "import json
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
run = EventAccumulator('run').Reload()
print(json.dumps({tag: [[it.step, it.value] for it in run.Scalars(tag)] for tag in run.Tags()['scalars']}))";
    let lab = Lab::new();
    lab.run(&format!("{TRAIN} --out run --steps 4"));
    let checkpoint = lab.read("run/model.safetensors");
    lab.run("train --out run --resume --steps 6");
    // As if that had been killed before it saved.
    lab.write("run/model.safetensors", checkpoint);
    lab.run("train --out run --resume --steps 8");

    let scalars: BTreeMap<String, Vec<(u64, f64)>> =
        serde_json::from_value(python(&["-c", READ], &lab)).unwrap();
    let losses =
        lab.metrics("run").into_iter().map(|row| (row.step, f64::from(row.values["loss"] as f32)));
    assert_eq!(scalars["loss"], losses.collect::<Vec<_>>());
    for tag in ["speed/windows_per_second", "speed/data_wait", "speed/utilisation"] {
        assert_eq!(scalars[tag].len(), 8, "{tag}");
        assert!(scalars[tag].iter().all(|(_, value)| value.is_finite()), "{tag}");
    }
}

#[test]
#[ignore = "needs PyTorch: run scripts/test-twin"]
fn two_processes_under_torchrun_give_the_weights_of_one_with_twice_the_batch() {
    const TORCHRUN: &str = "-m torch.distributed.run --standalone --local-addr 127.0.0.1 \
                            --nproc-per-node 2 --no-python";
    let lab = Lab::new();
    let python = std::env::var_os("PLAYTRACE_PYTHON").unwrap();
    lab.launch(python.as_ref(), TORCHRUN, &format!("{TRAIN} --out two --steps 12"));
    lab.train_with_twice_the_batch("--out one --steps 12");
    println!("apart by {:.1e}", lab.distance("two", "one"));
    lab.assert_same_model("two", "one");
}
