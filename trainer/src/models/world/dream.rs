//! Playing inside a world model, a frame at a time. It keeps nothing, so any frame can be gone on from.

use anyhow::{Context, Result, ensure};
use playtrace_schemas::{
    corpus::sha256_of_file,
    protocol::{
        dream::{About, Frame, Next},
        policy::Input,
    },
};
use tch::Tensor;

use super::{
    World,
    clips::Clips,
    model::{Dice, Rollout},
};
use crate::{
    models::wam::autoencoder::frames_from,
    nn::{
        random::{Purpose, stream},
        tensors,
    },
};

impl World {
    pub fn about(&self) -> Result<About> {
        let (manifest, held_out) = (&self.run.manifest, self.run.held_out());
        let (config, actions) = (&manifest.config, &manifest.actions);
        Ok(About {
            model: manifest.header.model.clone(),
            step: self.step,
            tokenizer: sha256_of_file(&self.run.autoencoder())?,
            side: config.picture,
            context: config.model.context,
            rate: manifest.rate,
            stride: actions.stride,
            temperature: config.temperature,
            keys: actions.layout.keys.clone(),
            axes: actions.layout.axis_names(),
            turn: actions.turning().filter(|(slot, _)| *slot == 0).map_or(0.0, |(_, size)| size),
            clips: if held_out.exists() { Clips::load(&held_out)?.count() as usize } else { 0 },
        })
    }

    /// The context of a held-out clip.
    pub fn clip(&self, index: usize) -> Result<Vec<Frame>> {
        let (clips, manifest) = (Clips::load(&self.run.held_out())?, &self.run.manifest);
        ensure!(
            index < clips.count() as usize,
            "the run has {} clips; choose one of those",
            clips.count()
        );
        let (frames, actions) = (clips.frames.get(index as i64), clips.actions.get(index as i64));
        let frame = |time: i64| {
            let raw = (time > 0).then(|| tensors::values(&actions.get(time - 1)));
            let input = raw.map(|raw| manifest.actions.layout.input_of(&raw)).unwrap_or_default();
            self.seen(tensors::bytes(&frames.get(time)), input)
        };
        (0..manifest.config.model.context as i64).map(frame).collect()
    }

    /// A picture that it did not draw, with its tokens.
    pub fn seen(&self, rgb: Vec<u8>, input: Input) -> Result<Frame> {
        let size = self.run.manifest.config.picture_size();
        ensure!(rgb.len() == 3 * size.pixels(), "a picture is not {size}; begin again");
        let tokens = self.tokenizer.encode(&frames_from(&rgb, size.width)).get(0).try_into()?;
        Ok(Frame { rgb, tokens, input })
    }

    pub fn next(&self, Next { frames, input, temperature, seed }: Next) -> Result<Frame> {
        let (config, actions) = (&self.run.manifest.config, &self.run.manifest.actions);
        let is_ours = |frame: &Frame| {
            frame.tokens.len() as i64 == config.side().pow(2)
                && frame.tokens.iter().all(|token| (0..config.tokenizer.codes).contains(token))
        };
        ensure!(frames.iter().all(is_ours), "a frame is another model's; begin again");
        let later = frames.get(1..).context("there is no frame to go on from")?;
        let tokens_of = |input: &Input| actions.tokens(&actions.layout.raw_of(input));
        let given = input.clone().unwrap_or_default();
        let done: Vec<_> =
            later.iter().map(|frame| &frame.input).chain([&given]).map(tokens_of).collect();
        let seen: Vec<_> = frames.iter().map(|frame| &frame.tokens).collect();
        let (seen, done) =
            (Tensor::from_slice2(&seen).unsqueeze(0), Tensor::from_slice2(&done).unsqueeze(0));

        let mut rollout = Rollout::after(&self.model, &seen, &done);
        let mut dice = Dice { random: stream(seed, Purpose::Play, 0), temperature: 1.0 };
        let input = match input {
            Some(input) => {
                rollout.force(&done.select(1, -1));
                input
            }
            None => actions.input(&Vec::try_from(rollout.act(&mut dice).get(0))?),
        };
        let tokens = rollout.imagine(&mut Dice { temperature, ..dice });
        Ok(Frame {
            rgb: tensors::bytes(&self.tokenizer.decode(&tokens)),
            tokens: tokens.get(0).try_into()?,
            input,
        })
    }
}
