//! Makes the clips of marks, as `playtrace clip` does, and packs them into one file to download.

use std::{
    fs::File,
    io::{self, Seek},
    sync::Arc,
};

use anyhow::{Context, Result, ensure};
use playtrace_curator::clip::{
    ClipOptions, ClipReport, ClipTarget, PictureOrigin, WrittenClip, write_clip, write_mark_clips,
};
use playtrace_schemas::corpus::Selection;
use serde::{Deserialize, Serialize};
use zip::{CompressionMethod, ZipWriter, write::FileOptions};

use super::{
    filter::{Filter, Query},
    jobs::{Job, JobId},
    state::Corpus,
};
use crate::scratch;

const ALL_CLIPS_NAME: &str = "clips";

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ClipsRequest {
    Mark {
        episode_id: String,
        step: u32,
        footage: String,
    },
    /// Every mark that passes this filter gets a clip.
    Filter(Query),
}

#[derive(Serialize)]
struct Packed {
    /// The name for the ZIP file.
    name: String,
    clips: usize,
    faults: Vec<String>,
}

pub fn start(corpus: &Arc<Corpus>, request: ClipsRequest) -> JobId {
    let own = corpus.clone();
    corpus.jobs.start(move |job| {
        let scratch = scratch::new_folder()?;
        let mut options = ClipOptions::new(scratch.path().into());
        options.sources = own.studio_paths.to_vec();
        options.only_in_sources = true;
        let report = write(&own, &request, &options, job)?;
        let faults = faults(&report);
        ensure!(!report.clips.is_empty(), "No clip was made. {}", faults.join(" "));
        job.offer_download(pack(&report.clips)?);
        let name = match (&request, report.clips[0].video.file_stem()) {
            (ClipsRequest::Mark { .. }, Some(stem)) => stem.to_string_lossy(),
            _ => ALL_CLIPS_NAME.into(),
        };
        Ok(Packed { name: format!("{name}.zip"), clips: report.clips.len(), faults })
    })
}

fn write(
    corpus: &Corpus,
    request: &ClipsRequest,
    options: &ClipOptions,
    job: &Job,
) -> Result<ClipReport> {
    let stored = corpus.reader.stored()?;
    let location = &stored.location;
    match request {
        ClipsRequest::Filter(query) => {
            let selection = Filter::parse(query)?.to_selection(corpus)?;
            stored.read(&selection, |selected| write_mark_clips(location, &selected, options, job))
        }
        ClipsRequest::Mark { episode_id, step, footage } => {
            let is_current = corpus.reader.find_episode(episode_id)?.row.footage == *footage;
            ensure!(is_current, "{episode_id} has been curated again; reload the page");
            let target = ClipTarget::Mark { episode_id: episode_id.clone(), step: *step };
            let clip = stored.read(&Selection::default(), |selected| {
                write_clip(location, &selected, &target, options)
            })?;
            Ok(ClipReport { clips: vec![clip], ..ClipReport::default() })
        }
    }
}

/// Says which marks have no clip, and which clips have poorer pictures than they could.
fn faults(report: &ClipReport) -> Vec<String> {
    let from_corpus =
        report.clips.iter().filter(|clip| clip.pictures_from == PictureOrigin::Corpus);
    let counted = [
        (
            from_corpus.count() as u64,
            "Clips with the corpus's own pictures",
            "For pictures at their recorded size and rate, start the studio with the recordings' \
             folder as another path.",
        ),
        (report.excluded_marks as u64, "Marks without a clip", "Their steps are excluded."),
        (report.lost_marks, "Marks that are in no step", "Their play is private or damaged."),
    ];
    let counted = counted.into_iter().filter(|(count, ..)| *count > 0);
    let failed =
        report.failed.iter().map(|failure| format!("{}: {}", failure.input, failure.cause));
    failed.chain(counted.map(|(count, what, why)| format!("{what}: {count}. {why}"))).collect()
}

/// Returns a ZIP file that has no name on the disk, and so goes with its last handle.
fn pack(clips: &[WrittenClip]) -> Result<File> {
    let mut archive = ZipWriter::new(tempfile::tempfile()?);
    // Video does not compress any further.
    let options = FileOptions::default().compression_method(CompressionMethod::Stored);
    for path in clips.iter().flat_map(|clip| [&clip.video, &clip.text]) {
        let name = path.file_name().context("a clip has no name")?;
        archive.start_file(name.to_string_lossy(), options)?;
        io::copy(&mut fs_err::File::open(path)?, &mut archive)?;
        fs_err::remove_file(path)?;
    }
    let mut file = archive.finish()?;
    file.rewind()?;
    Ok(file)
}
