//! Reads sources to their end, as curation would, and writes nothing.

use std::{path::Path, sync::Mutex};

use anyhow::{Result, anyhow, ensure};
use playtrace_media::FrameDecoder;
use playtrace_schemas::progress::Progress;
use rayon::prelude::*;

use super::Verified;
use crate::{
    Failure, guarded, sources,
    survey::failure_in,
    timeline::{Input, Repairs},
};

/// Keeps the warnings of a search, as each is a fault of its data set.
struct Warnings<'a> {
    progress: &'a dyn Progress,
    texts: Mutex<Vec<String>>,
}

impl Progress for Warnings<'_> {
    fn stage(&self, _name: &str, _done: u64, _total: u64) {}

    fn advance(&self, _status: &str) {}

    fn note(&self, message: &str) {
        self.progress.note(message);
    }

    fn warn(&self, message: &str) {
        self.texts.lock().expect("nothing panics while holding it").push(message.into());
    }
}

pub fn verify_all(path: &Path, progress: &dyn Progress) -> Verified {
    let warnings = Warnings { progress, texts: Mutex::default() };
    let (inputs, mut failed) = sources::search(&[path.into()], &Default::default(), &warnings);
    let texts = warnings.texts.into_inner().expect("nothing panics while holding it");
    failed.extend(texts.into_iter().map(|text| Failure::new(path, &anyhow!(text))));
    let mut verified = Verified { recordings: inputs.len(), failed, ..Verified::default() };
    progress.stage("verifying", 0, inputs.len() as u64);
    let check = |input: &dyn Input| {
        let counts = guarded(|| Ok((input.files()?.len(), steps_in(input)?)));
        progress.advance("");
        counts.map_err(|cause| failure_in(input.path(), input.section(), cause))
    };
    for checked in
        inputs.par_iter().with_max_len(1).map(|input| check(&**input)).collect::<Vec<_>>()
    {
        match checked {
            Ok((files, steps)) => {
                (verified.files, verified.steps) = (verified.files + files, verified.steps + steps)
            }
            Err(failure) => verified.failed.push(failure),
        }
    }
    verified
}

fn steps_in(input: &dyn Input) -> Result<u64> {
    let (mut repairs, mut decoder) = (Repairs::default(), FrameDecoder::default());
    let ((info, source), mut steps, mut lost) = (input.open(None, &mut repairs)?, 0, 0);
    source(&mut repairs, &mut |moment| {
        let decoded = moment
            .frame
            .map(|frame| decoder.decode(&frame).map(|reader| reader.is_some()))
            .transpose()?;
        (steps, lost) = (steps + 1, lost + usize::from(info.has_video && decoded != Some(true)));
        Ok(())
    })?;
    let explanation = format!("{} is cut off or damaged; steps with no picture", info.its_video());
    repairs.lose("step_without_frame", lost, explanation);
    let losses: Vec<String> = repairs.losses().collect();
    ensure!(
        losses.is_empty(),
        "{}; copy it again if you can, or curate what there is",
        losses.join("; ")
    );
    Ok(steps)
}
