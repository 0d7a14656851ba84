//! Says which attention kernels work on a device.

use anyhow::{Result, ensure};
use playtrace_torch::attempt;
use tch::{Device, Kind, Tensor};

use super::{choice::Choices, inputs::Inputs, lock_choices, probe::probe};

/// Chooses kernels for three uses that stand for the models' own. Returns each use's kernel, or
/// fails with that and with the kernels that were given up.
pub fn survey_attention(device: Device, kind: Kind) -> Result<String> {
    let zeros = |shape: [i64; 4]| Tensor::zeros(shape, (kind, device));
    let mut choices = Choices::default();
    let mut chosen = Vec::new();
    for (name, queries, is_masked, is_causal) in [
        ("training with a mask", 128, true, false),
        ("causal training", 448, false, true),
        ("playing", 1, true, false),
    ] {
        let [q, k, v] = [queries, 448, 448]
            .map(|tokens| zeros([2, tokens, 4, 64]).set_requires_grad(queries > 1).transpose(1, 2));
        let mask = is_masked.then(|| zeros([2, 1, queries, 448]));
        let inputs = Inputs { q: &q, k: &k, v: &v, mask: mask.as_ref(), is_causal };
        let kernel =
            choices.choose(inputs, |kernel| probe(inputs, |inputs| inputs.attend_with(kernel)));
        attempt(|| inputs.attend_with(kernel).double_value(&[0; 4]))?;
        chosen.push(format!("{kernel} for {name}"));
    }
    let chosen = chosen.join(", ");
    let failures = Vec::from_iter(choices.failures.into_iter().map(|(_, failure)| failure));
    ensure!(failures.is_empty(), "{chosen}; {}", failures.join("; "));
    Ok(chosen)
}

/// Returns the kernels that this process's models have used on a GPU, if they have used any.
pub fn attention_kernels_used() -> Option<String> {
    let counts = lock_choices().counts().into_iter();
    let used =
        Vec::from_iter(counts.map(|(kernel, shapes)| format!("{kernel} (shapes: {shapes})")));
    (!used.is_empty()).then(|| used.join(", "))
}
