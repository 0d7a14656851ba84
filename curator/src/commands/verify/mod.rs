//! `verify`: checks every checksum and invariant of a corpus or a run, or that recordings can be read
//! to their end.

mod corpus;
mod tables;

use std::{collections::BTreeSet, path::Path};

use anyhow::{Result, ensure};
use playtrace_media::FrameDecoder;
use playtrace_schemas::{
    corpus::flag,
    document::Document,
    folder::{FolderKind, is_remote},
    run::{
        self, AUTOENCODER_FILE, Family, Header, METRICS_FILE, MODEL_FILE, tensor_file,
        trained_on::TrainedSpan,
    },
};
use playtrace_util::progress::{Failure, Progress};
use rayon::prelude::*;

use crate::{
    diagnostics::{Warnings, failure_in},
    sources,
    tasks::catch_panic,
    timeline::{Input, MOTION_FROM_POINTER, RepairLog, UNKNOWN_EVENT},
};
pub use corpus::VerifyReport;

/// These faults are only warned of: the source was written so, and another copy would be no better.
const NOT_DAMAGE: [&str; 6] = [
    UNKNOWN_EVENT,
    MOTION_FROM_POINTER,
    flag::MISSING_INPUT,
    "row_off_rate",
    "video_starts_late",
    "video_unused",
];

/// Checks whatever is at `path`. It changes nothing, and takes no lock.
pub fn verify(path: &Path, progress: &dyn Progress) -> Result<VerifyReport> {
    match if is_remote(path) { FolderKind::Corpus } else { FolderKind::detect(path)? } {
        FolderKind::Corpus | FolderKind::CorpusWithoutManifest | FolderKind::Subset => {
            corpus::verify(path, progress)
        }
        FolderKind::Run => verify_run(path),
        _ => Ok(verify_recordings(path, progress)),
    }
}

/// Checks a run's `run.json`, its metrics and the checksums of its tensors.
fn verify_run(folder: &Path) -> Result<VerifyReport> {
    let mut tensor_files = BTreeSet::new();
    for entry in fs_err::read_dir(folder)? {
        tensor_files.insert(entry?.path());
    }
    tensor_files.retain(|path| path.extension().is_some_and(|end| end == "safetensors"));
    // Training writes the autoencoder before the model, which is of no use without it.
    let has_autoencoder = !matches!(Family::from_run(folder), Ok(Family::Idm));
    if has_autoencoder && folder.join(MODEL_FILE).exists() {
        tensor_files.insert(folder.join(AUTOENCODER_FILE));
    }
    let header = Header::read(folder);
    let spans = header.iter().find_map(|header| TrainedSpan::read_all(folder, header).transpose());
    let mut checks = vec![header.map(drop)];
    checks.extend(spans.map(|spans| spans.map(drop)));
    let metrics = folder.join(METRICS_FILE);
    checks.extend(metrics.exists().then(|| run::read_metrics(&metrics).map(drop)));
    checks.extend(tensor_files.iter().map(|path| tensor_file::open(path).map(drop)));
    let errors = checks.iter().filter_map(|check| check.as_ref().err());
    let failed = errors.map(|cause| Failure::new(folder, cause)).collect();
    Ok(VerifyReport { files: checks.len(), failed, ..VerifyReport::default() })
}

fn verify_recordings(path: &Path, progress: &dyn Progress) -> VerifyReport {
    let (inputs, failed) = sources::search(&[path.into()], &Default::default(), progress);
    let mut report = VerifyReport { recordings: inputs.len(), failed, ..VerifyReport::default() };
    let warnings = Warnings::new(progress);
    progress.stage("verifying", 0, inputs.len() as u64);
    let check = |input: &dyn Input| {
        let counts = catch_panic(|| Ok((input.files()?.len(), count_steps(input, &warnings)?)));
        progress.advance("");
        counts.map_err(|cause| failure_in(input.path(), input.section(), cause))
    };
    let results: Vec<_> = inputs.par_iter().with_max_len(1).map(|input| check(&**input)).collect();
    for result in results {
        let Ok((files, steps)) = result.map_err(|failure| report.failed.push(failure)) else {
            continue;
        };
        report.files += files;
        report.steps += steps;
    }
    report
}

/// Reads and decodes an input to its end, as curation would, and fails if any of it is damaged.
fn count_steps(input: &dyn Input, warnings: &Warnings) -> Result<u64> {
    let mut repairs = RepairLog::default();
    let mut decoder = FrameDecoder::default();
    let mut steps = 0;
    let mut lost = 0;
    let (info, source) = input.open(None, &mut repairs)?;
    source(&mut repairs, &mut |source_step| {
        let has_picture = match source_step.frame {
            Some(frame) => decoder.decode(&frame)?.is_some(),
            None => false,
        };
        steps += 1;
        lost += usize::from(info.has_video && !has_picture);
        Ok(())
    })?;
    let explanation =
        format!("{} is cut off or damaged; steps with no picture", info.video_phrase());
    repairs.count_loss("step_without_frame", lost, explanation);
    repairs.explain_loss("torn_last_line", "its log or its list is cut off; torn lines left out");
    let section = input.section().map(|section| format!(": {section}")).unwrap_or_default();
    let title = format!("{}{section}", input.path().display());
    for kind in NOT_DAMAGE {
        let Some(loss) = repairs.take_loss(kind) else { continue };
        warnings.add(kind, &title, format!("{title}: {loss}"));
    }
    let losses = repairs.losses().collect::<Vec<_>>().join("; ");
    ensure!(losses.is_empty(), "{losses}; copy it again if you can, or curate what there is");
    Ok(steps)
}
