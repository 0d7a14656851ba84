//! Begins a run of GameWAM from another run's weights, even if its keys or state differ.

use anyhow::{Result, ensure};
use playtrace_util::progress::Progress;
use tch::Tensor;

use super::{
    config::Config,
    run::{Manifest, Run},
};
use crate::nn::Params;

/// Parts may be added or left out, but those that stay must keep their size. A part that is left
/// out has the size 0.
pub fn check_sizes(parent: &Run, config: &Config) -> Result<()> {
    let picture = parent.manifest.config.picture;
    ensure!(
        config.picture == picture,
        "{} has picture = \"{picture}\", and --config or --preset asks for {}; fine-tuning cannot \
         change a size, so leave that out, or leave out --init",
        parent.folder.display(),
        config.picture
    );
    let sizes = |Config { autoencoder, model, .. }: &Config| {
        [
            ("autoencoder.width", autoencoder.width),
            ("autoencoder.blocks", autoencoder.blocks),
            ("autoencoder.channels", autoencoder.channels),
            ("model.layers", model.layers),
            ("model.heads", model.heads),
            ("model.head_size", model.head_size),
            ("model.video.width", model.video.width),
            ("model.video.feed_forward", model.video.feed_forward),
            ("model.action.width", model.action.width),
            ("model.action.feed_forward", model.action.feed_forward),
            ("model.stem", model.stem),
            ("model.glance", model.glance),
        ]
    };
    for ((name, new), (_, old)) in sizes(config).into_iter().zip(sizes(&parent.manifest.config)) {
        ensure!(
            new == old || new == 0 || old == 0,
            "{} has {name} = {old}, and --config or --preset asks for {new}; fine-tuning cannot \
             change a size, so leave that out, or leave out --init",
            parent.folder.display()
        );
    }
    let kind = |Config { autoencoder, .. }: &Config| {
        (autoencoder.background, autoencoder.pretrained.clone())
    };
    let (background, pretrained) = kind(&parent.manifest.config);
    ensure!(
        kind(config) == kind(&parent.manifest.config),
        "{} has autoencoder.background = {background} and autoencoder.pretrained = {pretrained:?}, \
         and fine-tuning keeps its autoencoder; set the same in --config, or leave out --init",
        parent.folder.display()
    );
    Ok(())
}

/// Copies the weights that both models have. Keys, axes and state are matched by name.
pub fn load_pretrained(
    params: &Params,
    manifest: &Manifest,
    parent: &Run,
    progress: &dyn Progress,
) -> Result<()> {
    let checkpoint = parent.open_checkpoint()?;
    check_sizes(parent, &manifest.config)?;
    let old_and_new = [&parent.manifest, manifest];
    let actions = old_and_new.map(|run| run.layout.names());
    let state = old_and_new.map(|run| run.state.features());
    let [old_text, new_text] = old_and_new.map(|run| run.text.as_ref().map(|text| &text.sha256));
    for (name, weight) in &params.named {
        let gameplay_head = || checkpoint.optional(&name.replace(".gui.", ".gameplay."));
        let Some(stored) = checkpoint.optional(name).or_else(gameplay_head) else { continue };
        let stored = stored.to(weight.device());
        match &**name {
            "action.input.weight" => copy_by_name(&stored, weight, 1, &actions),
            "context.state.weight" | "glance.state.weight" => {
                copy_by_name(&stored, weight, 1, &state)
            }
            _ if name.starts_with("action.head.") => copy_by_name(&stored, weight, 0, &actions),
            _ if name.starts_with("context.text.") && old_text != new_text => {}
            _ => weight.detach().copy_(&stored),
        }
    }
    let [old, mut added] = actions;
    added.retain(|name| !old.contains(name));
    let added = if added.is_empty() { "none".into() } else { added.join(", ") };
    progress.note(&format!("beginning from {}; new actions: {added}", parent.folder.display()));
    Ok(())
}

/// The slices for new names start at zero, so that the model first plays as its parent did.
fn copy_by_name(from: &Tensor, to: &Tensor, dimension: i64, [old, new]: &[Vec<String>; 2]) {
    let to = to.detach().zero_();
    for (index, name) in (0..).zip(new) {
        if let Some(source) = old.iter().position(|other| other == name) {
            to.select(dimension, index).copy_(&from.select(dimension, source as i64));
        }
    }
}
