//! Reads sources to their end, as curation would, and writes nothing.

use std::path::Path;

use anyhow::{Result, ensure};
use playtrace_media::FrameDecoder;
use playtrace_schemas::progress::Progress;
use rayon::prelude::*;

use super::Verified;
use crate::{
    Failure, guarded, sources,
    timeline::{Input, Repairs},
};

pub fn verify_all(path: &Path, progress: &dyn Progress) -> Verified {
    let (inputs, failed) = sources::search(&[path.into()]);
    let mut verified = Verified { recordings: inputs.len(), failed, ..Verified::default() };
    progress.stage("verifying", 0, inputs.len() as u64);
    let check = |input: &dyn Input| {
        let counts = guarded(|| Ok((input.files()?.len(), steps_in(input)?)));
        progress.advance("");
        counts.map_err(|cause| Failure::new(input.path(), &cause))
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
    repairs.lose(
        "step_without_frame",
        lost,
        "its video is cut off or damaged; steps with no picture",
    );
    let losses: Vec<String> = repairs.losses().collect();
    ensure!(
        losses.is_empty(),
        "{}; copy it again if you can, or curate what there is",
        losses.join("; ")
    );
    Ok(steps)
}
