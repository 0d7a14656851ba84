//! Fine-tuning: a new run that begins with another's weights, even for other keys or state.

use std::path::Path;

use anyhow::{Result, ensure};
use playtrace_util::progress::Progress;
use tch::Tensor;

use crate::{
    config::Config,
    models::wam::Wam,
    nn::tensors::TensorFile,
    run::{Manifest, Run},
};

pub struct Parent {
    pub run: Run,
    weights: TensorFile,
}

impl Parent {
    pub fn open(folder: &Path) -> Result<Self> {
        let run = Run::open(folder)?;
        Ok(Self { weights: run.open_checkpoint()?, run })
    }

    /// Parts may be added or left out, but those that stay must keep their size. A part that
    /// is left out has the size 0.
    pub fn check(&self, config: &Config) -> Result<()> {
        let own = &self.run.manifest.config;
        let sizes = |Config { picture, autoencoder, model, .. }: &Config| {
            [
                ("picture", (*picture).into()),
                ("autoencoder.width", autoencoder.width),
                ("autoencoder.channels", autoencoder.channels),
                ("model.layers", model.layers),
                ("model.heads", model.heads),
                ("model.head_size", model.head_size),
                ("model.video.width", model.video.width),
                ("model.video.feed_forward", model.video.feed_forward),
                ("model.action.width", model.action.width),
                ("model.action.feed_forward", model.action.feed_forward),
                ("model.stem", model.stem),
            ]
        };
        for ((name, asked), (_, had)) in sizes(config).into_iter().zip(sizes(own)) {
            ensure!(
                asked == had || asked == 0 || had == 0,
                "{} has {name} = {had}, and --config or --preset asks for {asked}; fine-tuning cannot \
                 change a size, so leave that out, or leave out --init",
                self.run.folder.display()
            );
        }
        Ok(())
    }

    /// Copies what both have. Keys, axes and state go by name, and the rest stays as it began.
    pub fn bequeath(&self, model: &Wam, manifest: &Manifest, progress: &dyn Progress) {
        let own = &self.run.manifest;
        let actions = [&own.layout, &manifest.layout].map(|layout| layout.names());
        let state = [&own.state, &manifest.state].map(|state| state.features());
        let [old_text, new_text] =
            [own, manifest].map(|run| run.text.as_ref().map(|text| &text.sha256));
        for (name, weight) in &model.params.named {
            let stored = self.weights.optional(name);
            let stored =
                stored.or_else(|| self.weights.optional(&name.replace(".gui.", ".gameplay.")));
            let Some(stored) = stored.map(|stored| stored.to(weight.device())) else { continue };
            match &**name {
                "action.input.weight" => copy_named(&stored, weight, 1, &actions),
                "context.state.weight" => copy_named(&stored, weight, 1, &state),
                _ if name.starts_with("action.head.") => copy_named(&stored, weight, 0, &actions),
                _ if name.starts_with("context.text.") && old_text != new_text => {}
                _ => weight.detach().copy_(&stored),
            }
        }
        let [old, new] = &actions;
        let added: Vec<&str> =
            new.iter().filter(|name| !old.contains(name)).map(|name| &**name).collect();
        let added = if added.is_empty() { "none".into() } else { added.join(", ") };
        progress
            .note(&format!("beginning from {}; new actions: {added}", self.run.folder.display()));
    }
}

/// What is new starts silent, so that the model first plays as it did.
fn copy_named(from: &Tensor, to: &Tensor, dimension: i64, [old, new]: &[Vec<String>; 2]) {
    let _ = to.detach().zero_();
    for (place, name) in new.iter().enumerate() {
        if let Some(source) = old.iter().position(|other| other == name) {
            to.detach()
                .select(dimension, place as i64)
                .copy_(&from.select(dimension, source as i64));
        }
    }
}
