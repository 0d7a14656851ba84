//! The files of `web/`, in the executable.

macro_rules! embed {
    ($($name:literal)*) => { &[$(($name, include_str!(concat!("../web/", $name)))),*] };
}

pub const ALL: &[(&str, &str)] = embed!(
    "index.html" "icon.svg" "page.css" "player.css" "dream.css"
    "api.js" "bars.js" "changes.js" "corpus.js" "cutter.js" "devices.js" "dom.js" "editor.js"
    "episode.js" "episodes.js" "examples.js" "format.js" "frames.js" "home.js" "lanes.js" "lasi.js"
    "main.js" "notices.js" "overview.js" "parts.js" "player.js" "plot.js" "prompts.js"
    "recording.js" "report.js" "review.js" "runs.js" "scores.js" "spans.js" "timeline.js"
    "world-scores.js"
    "dream.js" "dream-branches.js" "dream-hands.js" "dream-model.js" "dream-paste.js"
    "dream-pictures.js" "dream-tree.js"
);

pub fn named(wanted: &str) -> Option<&'static str> {
    ALL.iter().find(|(name, _)| *name == wanted).map(|(_, text)| *text)
}

pub fn media_type(name: &str) -> &'static str {
    match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    }
}
