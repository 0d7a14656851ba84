//! Reads sources to their end, as curation would, and writes nothing.

use std::path::Path;

use anyhow::{Result, ensure};
use playtrace_media::FrameDecoder;
use playtrace_schemas::corpus::flag;
use playtrace_util::progress::Progress;
use rayon::prelude::*;

use super::Verified;
use crate::{
    features::table::MOTION_FROM_POINTER,
    guarded, sources,
    survey::failure_in,
    timeline::{Input, Repairs, UNKNOWN_EVENT},
};

/// These are warned of, but the source was written so, and another copy of it would be no better.
const NOT_DAMAGE: [&str; 6] = [
    UNKNOWN_EVENT,
    MOTION_FROM_POINTER,
    flag::MISSING_INPUT,
    "row_off_rate",
    "video_starts_late",
    "video_unused",
];

pub fn verify_all(path: &Path, progress: &dyn Progress) -> Verified {
    let (inputs, failed) = sources::search(&[path.into()], &Default::default(), progress);
    let mut verified = Verified { recordings: inputs.len(), failed, ..Verified::default() };
    progress.stage("verifying", 0, inputs.len() as u64);
    let check = |input: &dyn Input| {
        let counts = guarded(|| Ok((input.files()?.len(), steps_in(input, progress)?)));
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

fn steps_in(input: &dyn Input, progress: &dyn Progress) -> Result<u64> {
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
    repairs.lose_counted("torn_last_line", "its log or its list is cut off; torn lines left out");
    let section = input.section().map(|section| format!("{section}: ")).unwrap_or_default();
    for loss in NOT_DAMAGE.into_iter().filter_map(|repair| repairs.take_loss(repair)) {
        progress.warn(&format!("{}: {section}{loss}", input.path().display()));
    }
    let losses: Vec<String> = repairs.losses().collect();
    ensure!(
        losses.is_empty(),
        "{}; copy it again if you can, or curate what there is",
        losses.join("; ")
    );
    Ok(steps)
}
