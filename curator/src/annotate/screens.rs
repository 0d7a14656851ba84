//! Lists, for a recording's entry, the screens whose examples it has.

use playtrace_schemas::corpus::{Entry, Screen, ScreenExample};

use crate::{features::table::FeatureTable, label::step_labels::StepLabel};

pub fn with_examples_in(
    entry: &Entry,
    table: &FeatureTable,
    labels: &[Option<StepLabel>],
) -> Vec<Screen> {
    let mut screens = Vec::new();
    for (number, episode) in (0..).zip(&table.episodes) {
        for row in episode.clone() {
            let Some(label) = labels[row] else { continue };
            let screen =
                label.screen.filter(|own| own.example.1 == row && own.example.0 == entry.id);
            screens.extend(screen.map(|screen| Screen {
                id: screen.id.clone(),
                name: label.answer.and_then(|answer| answer.name.clone()),
                mode: label.answer.map_or(screen.mode, |answer| answer.mode),
                confidence: label.answer.map_or(screen.confidence, |_| 1.0),
                answered: label.answer.is_some(),
                example: ScreenExample {
                    episode_id: entry.episode_id(number),
                    step: (row - episode.start) as u32,
                    t_ns: table.rows[row].t_ns,
                    frame_t_ns: table.rows[row].frame_t_ns,
                },
                reach: screen.reach,
            }));
        }
    }
    screens
}
