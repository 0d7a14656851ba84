//! Checks the invariants of one recording's files.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use playtrace_media::Video;
use playtrace_schemas::{
    Mode,
    corpus::{
        Clip, Entry, Episode, LiveFile, Manifest, Stats, Status, Step, StepLedger, flag, read_table,
    },
};

use super::copies::LocalFiles;

const REMEDY: &str = "delete it, and curate its recording again";

/// Checks an entry's files, and returns its episodes.
pub fn check(files: &LocalFiles, manifest: &Manifest, entry: &Entry) -> Result<Vec<Episode>> {
    let changed = entry.files().filter_map(|file| files.check_checksum(file).err());
    let changed: Vec<String> = changed.map(|cause| format!("{cause:#}")).collect();
    ensure!(changed.is_empty(), "{}", changed.join("\n"));
    let mut episodes = Vec::new();
    let mut frames = 0;
    read_table(&files.path(&entry.episodes)?, |episode: Episode| {
        if let Some(fault) = broken_in_episode(&episode, episodes.len(), frames, entry, manifest) {
            bail!("{}: {} {fault}; {REMEDY}", files.name(&entry.episodes), episode.episode_id);
        }
        frames += u64::from(episode.steps);
        episodes.push(episode);
        Ok(())
    })?;
    check_steps(files, entry, &episodes)?;
    entry.video.iter().try_for_each(|file| check_video(files, file, entry, &episodes))?;
    entry.events.iter().try_for_each(|file| count_clips(files, file, &episodes).map(drop))?;
    Ok(episodes)
}

/// Checks that each clip lies within an episode, around its anchor, and in that episode's split.
pub fn count_clips(files: &LocalFiles, file: &LiveFile, episodes: &[Episode]) -> Result<u64> {
    let by_id: HashMap<_, _> = episodes.iter().map(|row| (&row.episode_id, row)).collect();
    let name = files.name(file);
    let mut count = 0;
    read_table(&files.path(file)?, |clip: Clip| {
        let end = u64::from(clip.start) + u64::from(clip.steps);
        let fits = |episode: &&Episode| end <= episode.steps.into() && clip.split == episode.split;
        ensure!(
            by_id.get(&clip.episode_id).is_some_and(fits)
                && (clip.start.into()..end).contains(&clip.anchor.into()),
            "row {count} of {name} does not fit its episode; delete that file, and curate again"
        );
        count += 1;
        Ok(())
    })?;
    Ok(count)
}

/// Each rule is whether it holds, and what to say if it does not.
fn first_broken<const N: usize>(rules: [(bool, &'static str); N]) -> Option<&'static str> {
    rules.into_iter().find(|(holds, _)| !holds).map(|(_, fault)| fault)
}

fn broken_in_episode(
    episode: &Episode,
    number: usize,
    frames: u64,
    entry: &Entry,
    manifest: &Manifest,
) -> Option<&'static str> {
    let video = entry.video.as_ref().map(|video| (&video.path, frames));
    first_broken([
        (
            episode.recording_id == entry.id
                && episode.episode_id == entry.episode_id(number as u64),
            "has the wrong id",
        ),
        (episode.steps > 0, "is empty"),
        (
            episode.split == manifest.settings.split_by.split(&entry.id, &episode.tester)
                && episode.split == entry.split,
            "is in the wrong split",
        ),
        (
            (episode.rate, episode.width, episode.height)
                == (entry.rate, entry.size.width, entry.size.height),
            "has another rate or size than its recording",
        ),
        (
            episode.video.as_ref().zip(episode.video_start.map(u64::from)) == video,
            "points at the wrong frames",
        ),
    ])
}

fn check_steps(files: &LocalFiles, entry: &Entry, episodes: &[Episode]) -> Result<()> {
    let name = files.name(&entry.steps);
    let mut expected = episodes
        .iter()
        .flat_map(|episode| (0..episode.steps).map(move |step| (&episode.episode_id, step)));
    let mut stats = Stats::default();
    let mut ledger = StepLedger::default();
    let mut start_ns = 0;
    read_table(&files.path(&entry.steps)?, |step: Step| {
        start_ns = if step.step == 0 { step.t_ns } else { start_ns };
        // A source's own rounding may differ by a nanosecond.
        let is_on_time = step.t_ns.abs_diff(start_ns + entry.rate.start_ns(step.step.into())) <= 1;
        let broken = first_broken([
            (expected.next() == Some((&step.episode_id, step.step)), "is out of place"),
            (is_on_time, "does not start on time"),
        ]);
        if let Some(fault) = broken.or_else(|| broken_in_step(&step, entry)) {
            bail!("{name}: step {} of {} {fault}; {REMEDY}", step.step, step.episode_id);
        }
        stats.count(&step);
        ledger.count(&step);
        Ok(())
    })?;
    let in_steps = entry.ledger.iter().filter(|row| row.status != Status::LeftOut).cloned();
    let broken = first_broken([
        (expected.next().is_none(), "has fewer steps than its episodes"),
        (are_close(&stats, &entry.stats), "does not add up to the statistics in corpus.json"),
        // Version 1 has no ledger.
        (
            entry.evidence.is_none() || in_steps.eq(ledger.rows(entry.rate)),
            "does not add up to the ledger in corpus.json",
        ),
    ]);
    broken.map_or(Ok(()), |fault| bail!("{name} {fault}; {REMEDY}"))
}

fn broken_in_step(step: &Step, entry: &Entry) -> Option<&'static str> {
    let cursor = [step.cursor_x, step.cursor_y, step.cursor_dx, step.cursor_dy];
    let optional = cursor.into_iter().chain([step.yaw_deg, step.pitch_deg]).flatten();
    let mut numbers = optional.chain([step.mouse_dx, step.mouse_dy, step.wheel]);
    let has_repeat = |names: &Vec<String>| (0..names.len()).any(|i| names[..i].contains(&names[i]));
    let held = || step.keys.iter().chain(&step.buttons).chain(step.pad_buttons.iter().flatten());
    let lists = [&step.keys, &step.buttons, &step.pressed, &step.released, &step.flags];
    first_broken([
        (
            step.frame_t_ns.is_some() == entry.video.is_some()
                && step.has_flag(flag::NO_PICTURE) == entry.video.is_none(),
            "is wrong about having a picture",
        ),
        (step.frame_t_ns <= Some(step.t_ns), "has a picture from after its start"),
        (numbers.all(f64::is_finite), "has a number that is not finite"),
        (!lists.into_iter().any(has_repeat), "lists a name twice"),
        (
            step.pressed.iter().chain(&step.released).all(|name| held().any(|held| held == name)),
            "presses or releases what it does not hold",
        ),
        (
            step.state.iter().all(|state| state.len() == entry.state_slots.len()),
            "has a state that does not fit its slots",
        ),
        (
            step.pad_axes.iter().all(|axes| axes.len() == entry.pad_slots.len()),
            "has axes that do not fit their slots",
        ),
        (
            (0.0..=1.0).contains(&step.mode_confidence)
                && step.mode.is_some() == step.mode_source.is_some(),
            "has a mode with no source or confidence",
        ),
        (
            step.flags.iter().all(|name| flag::GRAVEST_FIRST.contains(&name.as_str())),
            "has an unknown flag",
        ),
    ])
}

fn check_video(
    files: &LocalFiles,
    file: &LiveFile,
    entry: &Entry,
    episodes: &[Episode],
) -> Result<()> {
    let video = Video::open(&files.path(file)?).context(REMEDY)?;
    let is_on_time = |(&time_ns, frame): (&i64, i64)| {
        time_ns.abs_diff(entry.rate.start_ns(frame)) < entry.rate.start_ns(1) as u64 / 4
    };
    let starts_on_key = |episode: &Episode| {
        let frame = episode.video_start.and_then(|start| video.frame(start as usize));
        frame.is_some_and(|frame| frame.is_key())
    };
    let broken = first_broken([
        (
            video.times_ns().len() as u64 == entry.stats.steps,
            "does not have one frame for each step",
        ),
        (video.size() == entry.size, "has the wrong size"),
        (video.times_ns().iter().zip(0..).all(is_on_time), "has an uneven rate"),
        (episodes.iter().all(starts_on_key), "has an episode that starts on no key frame"),
    ]);
    broken.map_or(Ok(()), |fault| bail!("{} {fault}; {REMEDY}", files.name(file)))
}

/// Compares with a tolerance, since sums of floats depend on their order and on passing through JSON.
pub fn are_close(a: &Stats, b: &Stats) -> bool {
    let are_near = |a: f64, b: f64| (a - b).abs() <= 1e-6 * a.abs().max(1.0);
    let alike_in = |mode: Mode| {
        let (a, b) = (&a.modes[mode], &b.modes[mode]);
        let mut moments =
            [(a.mouse_dx, b.mouse_dx), (a.mouse_dy, b.mouse_dy), (a.wheel, b.wheel)].into_iter();
        (a.steps, &a.held, &a.flags) == (b.steps, &b.held, &b.flags)
            && moments.all(|(a, b)| {
                are_near(a.sum, b.sum) && are_near(a.sum_of_squares, b.sum_of_squares)
            })
    };
    (a.episodes, a.steps) == (b.episodes, b.steps) && Mode::ALL.into_iter().all(alike_in)
}
