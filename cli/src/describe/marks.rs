//! What commands say of marks and their clips.

use std::collections::BTreeSet;

use playtrace_cli::output::{duration, one_line, say};
use playtrace_curator::clip::{ClipReport, PictureOrigin, WrittenClip};

use super::corpus::{LISTED_NAMES, columns};

pub fn clips(ClipReport { clips, .. }: &ClipReport) -> String {
    if clips.is_empty() {
        return "no clips; `playtrace list CORPUS marks` shows the marks that pass the filters"
            .into();
    }
    let row = |clip: &WrittenClip| {
        let origin = match clip.pictures_from {
            PictureOrigin::Source => "the source",
            PictureOrigin::Corpus => "the corpus",
            PictureOrigin::None => "no video",
        };
        [
            clip.video.display().to_string(),
            duration(clip.seconds),
            format!("{}x{} at {} fps", clip.width, clip.height, clip.rate),
            origin.into(),
        ]
    };
    let heading = ["clip", "length", "video", "pictures from"].map(String::from);
    let table = columns([heading].into_iter().chain(clips.iter().map(row)).collect());
    format!("{table}\nBeside each clip, a .txt file has its build, tester, time, note and inputs.")
}

/// Says which clips have the corpus's small pictures, and which marks have no clip.
pub fn note_shortfalls(ClipReport { clips, excluded_marks, lost_marks, .. }: &ClipReport) {
    let from_corpus = clips.iter().filter(|clip| clip.pictures_from == PictureOrigin::Corpus);
    let reasons: BTreeSet<_> =
        from_corpus.filter_map(|clip| clip.fallback_reason.as_ref()).collect();
    for reason in reasons.iter().take(LISTED_NAMES) {
        say(&format!(
            "warning: a recording's clips have the corpus's smaller pictures, because {}",
            one_line(reason)
        ));
    }
    if reasons.len() > LISTED_NAMES {
        say(&format!("warning: so have those of {} more recordings", reasons.len() - LISTED_NAMES));
    }
    if *excluded_marks > 0 {
        say(&format!("marks that have no clip because their steps are excluded: {excluded_marks}"));
    }
    note_lost_marks(*lost_marks);
}

pub fn note_lost_marks(count: u64) {
    if count > 0 {
        say(&format!(
            "marks that are not in the corpus, because they were made during a chat, typing or \
             damaged video: {count}"
        ));
    }
}
