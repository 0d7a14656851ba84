//! Writes the data-set card, with the header that the Hugging Face Hub reads.

use std::collections::BTreeMap;

use playtrace_schemas::corpus::PerInputSource;

use super::{
    layout::Layout,
    plan::{LeRobotVersion, Plan},
    writer::WrittenEpisode,
};
use crate::sources::lerobot::raw::{INPUT_CONFIDENCE_COLUMN, INPUT_SOURCE_COLUMN, STEP_COLUMN};

pub fn text(plan: &Plan, layout: &dyn Layout, episodes: &[WrittenEpisode]) -> String {
    let version = if plan.export.version == LeRobotVersion::V2 { "v2.1" } else { "v3.0" };
    let mut groups = BTreeMap::<_, (usize, usize)>::new();
    for WrittenEpisode { source, rows, .. } in episodes {
        let (count, steps) = groups.entry((&source.game, source.split.name())).or_default();
        *count += 1;
        *steps += rows.len();
    }
    let contents = groups.iter().map(|((game, split), (count, steps))| {
        let minutes = *steps as f64 / plan.rate.per_second() as f64 / 60.0;
        format!("| {} | {split} | {count} | {steps} | {minutes:.1} |\n", plain(game))
    });
    let features = layout.features().into_iter().map(|feature| {
        let names: Vec<String> = feature.names.iter().map(|name| plain(name)).collect();
        format!("| `{}` | {} |\n", feature.name, names.join(", "))
    });
    let units = match plan.export.gamewam {
        true => "Actions and state are in the layout of GameWAM's loader.".into(),
        false => format!(
            "Mouse motion is in raw counts, right and down, and the wheel in notches. Keys are physical, by \
             their W3C codes, and 1 if down at any time in the frame. `{STEP_COLUMN}` has the whole step as \
             JSON, with its cursor, flags and marks."
        ),
    };
    let left_out = plan
        .left_out
        .iter()
        .map(|(why, steps)| format!("- Left out as `{why}`: {steps} frames.\n"));
    format!(
        "---
tags:
- LeRobot
- playtrace
- video-games
configs:
- config_name: default
  data_files: data/*/*.parquet
---

# Recorded play

{size} video at {rate} frames a second, with the player's input, in LeRobot's format {version}. A frame's action is \
what the player did after seeing it. playtrace {ours} exported it.

| Game | Split | Episodes | Frames | Minutes |
|---|---|---|---|---|
{contents}
| Feature | Elements |
|---|---|
| `{camera}` | The game's picture, stretched to size |
{features}
{units}

## Limits

{unlogged}- Whether a frame shows gameplay or a GUI was inferred by a program, unless the game or a correction gave it.
- Idle and doubtful frames are included, unless a filter left them out.
- What was typed in the game can be read from the keys, and each episode's listing names its tester's id.
{left_out}
## Licence

None is stated. Before sharing this, add the licence, the testers' consent, and credit for any source data set and \
for the games. On the Hub, tag the repository `{version}`.
",
        size = plan.size,
        rate = plan.rate,
        ours = env!("CARGO_PKG_VERSION"),
        camera = layout.camera(),
        contents = contents.collect::<String>(),
        features = features.collect::<String>(),
        unlogged = unlogged_input(plan).map(|text| format!("- In this data set, {text}.\n")).unwrap_or_default(),
        left_out = left_out.collect::<String>(),
    )
}

/// Says which of the exported actions are not a player's own, if any are not.
pub fn unlogged_input(plan: &Plan) -> Option<String> {
    let PerInputSource { inferred, missing, .. } = plan.steps_by_input;
    let kinds = [
        (inferred, "have an action that a model inferred from the pictures"),
        (missing, "have no logged input, and an action that only looks idle"),
    ];
    let kinds = kinds.iter().filter(|(frames, _)| *frames > 0);
    let kinds = Vec::from_iter(kinds.map(|(frames, kind)| format!("{frames} frames {kind}")));
    let marking = match plan.export.gamewam {
        true => "this layout cannot mark them".into(),
        false => format!("`{INPUT_SOURCE_COLUMN}` and `{INPUT_CONFIDENCE_COLUMN}` mark them"),
    };
    (!kinds.is_empty()).then(|| format!("{}; {marking}", kinds.join(", and ")))
}

/// Escapes a user's text, so that Markdown leaves it alone.
fn plain(text: &str) -> String {
    let escaped = |c: char| match c {
        '\\' | '`' | '*' | '[' | ']' | '<' | '>' | '|' | '&' | '~' | '$' | '_' => format!("\\{c}"),
        _ if c.is_control() => " ".into(),
        _ => c.into(),
    };
    text.chars().map(escaped).collect()
}
