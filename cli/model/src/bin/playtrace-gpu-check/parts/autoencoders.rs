//! Trains GameWAM's autoencoder and the world models' tokenizer, on the device and on the CPU.

use std::path::Path;

use anyhow::Result;
use playtrace_schemas::run::Family;
use playtrace_trainer::{AUTOENCODER_METRICS_FILE, ChosenDevice};
use tch::{Device, Kind, Tensor};

use super::{
    losses::{self, COMPARED_UPDATES, PRECISIONS},
    stage_hook::train_until,
};
use crate::lab::{Lab, cpu};

pub fn autoencoder(lab: &Lab) -> Result<()> {
    compare_with_cpu(lab, Family::Wam, "autoencoder", "")
}

/// The training has all of its losses, the perceptual and the adversarial one included.
pub fn tokenizer(lab: &Lab) -> Result<()> {
    write_random_resnet(&lab.scratch.join("resnet"))?;
    let changes = "tokenizer.encoder = './resnet'\ntokenizer.adversarial = 0.01";
    compare_with_cpu(lab, Family::Whamm, "tokenizer", changes)
}

fn compare_with_cpu(lab: &Lab, family: Family, stage: &str, changes: &str) -> Result<()> {
    let train = |name: &str, device: &ChosenDevice, precision: &str| {
        let training = lab.quick_training(&format!("{stage}-{name}"), family, COMPARED_UPDATES)?;
        let precision = format!("compute.precision = '{precision}'");
        let mut training = training.with(changes).with(&precision).on(device);
        train_until(&mut training, |title, _| title != stage)?;
        anyhow::Ok(training.options.out.join(AUTOENCODER_METRICS_FILE))
    };
    let expected = train("cpu", &cpu()?, "f32")?;
    for (precision, tolerance) in PRECISIONS {
        let found = train(precision, &lab.device, precision)?;
        losses::compare(&format!("{stage}'s {precision} losses"), [&found, &expected], tolerance)?;
    }
    Ok(())
}

/// Writes the layers of a ResNet-18 that the perceptual loss uses. Random weights run the same
/// kernels as the real ones, which would need a download.
fn write_random_resnet(folder: &Path) -> Result<()> {
    const WIDTH: i64 = 64;
    let options = (Kind::Float, Device::Cpu);
    tch::manual_seed(0);
    let mut weights = Vec::new();
    for (block, layer, inputs, side) in
        [("", 1, 3, 7), ("layer1.0.", 1, WIDTH, 3), ("layer1.0.", 2, WIDTH, 3)]
    {
        let weight = Tensor::randn([WIDTH, inputs, side, side], options);
        weights.push((
            format!("{block}conv{layer}.weight"),
            weight / ((inputs * side * side) as f64).sqrt(),
        ));
        for (name, value) in
            [("weight", 1.0), ("bias", 0.1), ("running_mean", 0.0), ("running_var", 1.0)]
        {
            weights
                .push((format!("{block}bn{layer}.{name}"), Tensor::full([WIDTH], value, options)));
        }
    }
    std::fs::create_dir_all(folder)?;
    Ok(Tensor::write_safetensors(&weights, folder.join("model.safetensors"))?)
}
