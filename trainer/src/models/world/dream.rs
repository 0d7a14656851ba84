//! Playing inside a world model, a frame at a time, for the studio. No state is kept between
//! questions, so play can go on from any frame.

use anyhow::{Context, Result, ensure};
use playtrace_schemas::{
    checksum::sha256_of_file,
    protocol::{
        dream::{About, Frame, Next},
        policy::Input,
    },
};
use tch::Tensor;

use super::{
    clips::Clips,
    model::{rollout::Rollout, sampler::TokenSampler},
    run::{Manifest, World},
};
use crate::nn::{
    frames_from_rgb,
    random::{Purpose, stream},
    tensors,
};

impl World {
    pub fn about(&self) -> Result<About> {
        let manifest = &self.run.manifest;
        let Manifest { config, actions, .. } = manifest;
        let held_out = self.run.held_out();
        Ok(About {
            model: manifest.header.model.clone(),
            step: self.updates,
            tokenizer: sha256_of_file(&self.run.autoencoder())?,
            size: config.picture,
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

    /// Returns the context frames of a held-out clip.
    pub fn clip(&self, index: usize) -> Result<Vec<Frame>> {
        let manifest = &self.run.manifest;
        let clips = Clips::load(&self.run.held_out())?;
        let count = clips.count() as usize;
        ensure!(index < count, "the run has {count} clips; choose one of those");
        let [frames, actions] = [clips.frames, clips.actions].map(|all| all.get(index as i64));
        let frame = |time: i64| {
            let raw = (time > 0).then(|| tensors::values(&actions.get(time - 1)));
            let input = raw.map(|raw| manifest.actions.layout.input_of(&raw)).unwrap_or_default();
            self.tokenize(tensors::bytes(&frames.get(time)), input)
        };
        (0..manifest.config.model.context as i64).map(frame).collect()
    }

    /// Tokenizes a picture that the model did not generate.
    pub fn tokenize(&self, rgb: Vec<u8>, input: Input) -> Result<Frame> {
        let tokens = self.model.tokenizer.encode(&self.picture(&rgb)?).get(0).try_into()?;
        Ok(Frame { rgb, tokens, input })
    }

    fn picture(&self, rgb: &[u8]) -> Result<Tensor> {
        let size = self.run.manifest.config.picture;
        ensure!(rgb.len() == 3 * size.pixels(), "a picture is not {size}; begin again");
        Ok(frames_from_rgb(rgb, size))
    }

    /// Generates the frame that follows `frames`, of which only the last needs its picture. With no
    /// `input`, the model also chooses that.
    pub fn next(&self, Next { frames, input, temperature, seed }: Next) -> Result<Frame> {
        let Manifest { config, actions, .. } = &self.run.manifest;
        let is_valid = |frame: &Frame| {
            frame.tokens.len() as i64 == config.grid().count()
                && frame.tokens.iter().all(|token| (0..config.tokenizer.codes).contains(token))
        };
        ensure!(frames.iter().all(is_valid), "a frame is another model's; begin again");
        let later = frames.get(1..).context("there is no frame to go on from")?;
        let tokens_of = |input: &Input| actions.tokens(&actions.layout.raw_of(input));
        let given = input.clone().unwrap_or_default();
        let inputs = later.iter().map(|frame| &frame.input).chain([&given]);
        let action_tokens =
            Tensor::from_slice2(&Vec::from_iter(inputs.map(tokens_of))).unsqueeze(0);
        let prompt = Vec::from_iter(frames.iter().map(|frame| &frame.tokens));
        let prompt = Tensor::from_slice2(&prompt).unsqueeze(0);

        let mut rollout = Rollout::new(&self.model, &prompt, &action_tokens);
        rollout.set_picture(&self.picture(&frames[later.len()].rgb)?);
        let mut sampler = TokenSampler::new(stream(seed, Purpose::Play, 0), 1.0);
        let input = match input {
            Some(input) => {
                rollout.push_action(&action_tokens.select(1, -1));
                input
            }
            None => actions.input(&Vec::try_from(rollout.sample_action(&mut sampler).get(0))?),
        };
        let tokens = rollout.sample_frame(&mut TokenSampler { temperature, ..sampler });
        let rgb = tensors::bytes(&rollout.picture());
        Ok(Frame { rgb, tokens: tokens.get(0).try_into()?, input })
    }
}
