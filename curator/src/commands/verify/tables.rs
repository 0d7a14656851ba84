//! Checks the invariants of one recording's files.

use std::{
    collections::{BTreeMap, HashMap},
    path::PathBuf,
    sync::Arc,
};

use anyhow::{Context, Result, anyhow, ensure};
use playtrace_media::Video;
use playtrace_schemas::{
    Mode,
    checksum::sha256_of_file,
    corpus::{
        Clip, Entry, Episode, InputSource, LiveFile, Manifest, Stats, Status, Step, StepLedger,
        flag, read_table,
    },
};
use playtrace_storage::{Location, Object, Scratch};

const REMEDY: &str = "delete it, and curate its recording again";

/// Some files of a corpus on this machine. Those in a bucket are downloaded afresh, not cached.
pub struct LocalFiles {
    /// The corpus's path or address, by which messages name its files.
    corpus: PathBuf,
    downloads: Option<Scratch>,
}

impl LocalFiles {
    /// `objects` is the listing of a corpus in a bucket. A corpus on a disk is read in place.
    pub fn fetch<'a>(
        corpus: &Location,
        objects: &BTreeMap<String, Object>,
        files: impl IntoIterator<Item = &'a LiveFile>,
    ) -> Result<Self> {
        let mut downloads = None;
        if let Location::Remote(bucket, cache) = corpus {
            let wanted: Vec<_> =
                files.into_iter().flat_map(|file| objects.get(&file.path)).collect();
            let scratch =
                downloads.insert(cache.scratch(wanted.iter().map(|object| object.bytes).sum())?);
            wanted.iter().try_for_each(|object| bucket.download_into(object, scratch).map(drop))?;
        }
        Ok(Self { corpus: corpus.name(), downloads })
    }

    fn name(&self, file: &LiveFile) -> String {
        self.corpus.join(&file.path).display().to_string()
    }

    fn path(&self, file: &LiveFile) -> Result<PathBuf> {
        let in_corpus = file.path_in(&self.corpus)?;
        Ok(self.downloads.as_ref().map_or(in_corpus, |scratch| scratch.join(&file.path)))
    }

    pub fn check_checksum_with_remedy(&self, file: &LiveFile, remedy: &str) -> Result<()> {
        let path = self.path(file)?;
        let name = self.name(file);
        ensure!(path.is_file(), "{name} is missing; {remedy}");
        ensure!(sha256_of_file(&path)? == file.sha256, "{name} is damaged; {remedy}");
        Ok(())
    }

    pub fn check_checksum(&self, file: &LiveFile) -> Result<()> {
        let path = self.path(file)?;
        ensure!(path.is_file(), LiveFile::missing(self.name(file)));
        ensure!(sha256_of_file(&path)? == file.sha256, LiveFile::changed(self.name(file)));
        Ok(())
    }
}

/// Checks an entry's files, and returns its episodes.
pub fn check(files: &LocalFiles, manifest: &Manifest, entry: &Entry) -> Result<Vec<Episode>> {
    let changed = entry.files().filter_map(|file| files.check_checksum(file).err());
    let changed: Vec<String> = changed.map(|cause| format!("{cause:#}")).collect();
    ensure!(changed.is_empty(), "{}", changed.join("\n"));
    let mut episodes = Vec::new();
    let mut frames = 0;
    read_table(&files.path(&entry.episodes)?, |episode: Episode| {
        let checked = check_episode(&episode, episodes.len(), frames, entry, manifest);
        let name = files.name(&entry.episodes);
        checked.map_err(|fault| anyhow!("{name}: {} {fault}; {REMEDY}", episode.episode_id))?;
        frames += u64::from(episode.steps);
        episodes.push(episode);
        Ok(())
    })?;
    check_steps(files, entry, &episodes)?;
    if let Some(file) = &entry.video {
        let video = Video::open(&files.path(file)?).context(REMEDY)?;
        let checked = check_video(&video, entry, &episodes);
        checked.map_err(|fault| anyhow!("{} {fault}; {REMEDY}", files.name(file)))?;
    }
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

/// `frames` is the number of frames that the recording's earlier episodes have.
fn check_episode(
    episode: &Episode,
    number: usize,
    frames: u64,
    entry: &Entry,
    manifest: &Manifest,
) -> Result<()> {
    let id = entry.episode_id(number as u64);
    ensure!(episode.recording_id == entry.id && episode.episode_id == id, "has the wrong id");
    ensure!(episode.steps > 0, "is empty");
    let split = entry.split_for(manifest.settings.split_by, &episode.tester);
    ensure!(episode.split == split && entry.split == split, "is in the wrong split");
    let has_size = (episode.width, episode.height) == (entry.size.width, entry.size.height);
    ensure!(episode.rate == entry.rate && has_size, "has another rate or size than its recording");
    let start = episode.video.as_ref().zip(episode.video_start.map(u64::from));
    let expected = entry.video.as_ref().map(|video| (&video.path, frames));
    ensure!(start == expected, "points at the wrong frames");
    let audio = entry.audio.as_ref().map(|audio| &audio.path);
    ensure!(episode.audio.as_ref() == audio, "points at the wrong audio");
    Ok(())
}

fn check_steps(files: &LocalFiles, entry: &Entry, episodes: &[Episode]) -> Result<()> {
    let name = files.name(&entry.steps);
    let mut expected = episodes
        .iter()
        .flat_map(|episode| (0..episode.steps).map(move |step| (&episode.episode_id, step)));
    let mut stats = Stats::default();
    // Before version 6, the statistics took lost input for a player who did nothing.
    let counts_all_as_logged =
        entry.stats.steps_without_input + entry.stats.steps_with_inferred_input == 0;
    let mut ledger = StepLedger::default();
    let mut start_ns = 0;
    read_table(&files.path(&entry.steps)?, |step: Step| {
        start_ns = if step.step == 0 { step.t_ns } else { start_ns };
        let row = || format!("{name}: step {} of {}", step.step, step.episode_id);
        let is_in_place = expected.next() == Some((&step.episode_id, step.step));
        ensure!(is_in_place, "{} is out of place; {REMEDY}", row());
        check_step(&step, start_ns, entry)
            .map_err(|fault| anyhow!("{} {fault}; {REMEDY}", row()))?;
        let source = if counts_all_as_logged { InputSource::Logged } else { step.input_source() };
        stats.count_as(&step, source);
        ledger.count(&step);
        Ok(())
    })?;
    ensure!(expected.next().is_none(), "{name} has fewer steps than its episodes; {REMEDY}");
    let mismatch = |what| format!("{name} does not add up to the {what} in corpus.json; {REMEDY}");
    ensure!(are_close(&stats, &entry.stats), mismatch("statistics"));
    let in_steps = entry.ledger.iter().filter(|row| row.status != Status::LeftOut).cloned();
    // A version 1 entry has neither evidence nor a ledger.
    ensure!(entry.evidence.is_none() || in_steps.eq(ledger.rows(entry.rate)), mismatch("ledger"));
    Ok(())
}

fn check_step(step: &Step, episode_start_ns: i64, entry: &Entry) -> Result<()> {
    // A source's own rounding may differ by a nanosecond.
    let due_ns = episode_start_ns + entry.rate.start_ns(step.step.into());
    ensure!(step.t_ns.abs_diff(due_ns) <= 1, "does not start on time");
    let signs_of_picture = [step.frame_t_ns.is_some(), !step.has_flag(flag::NO_PICTURE)];
    ensure!(signs_of_picture == [entry.video.is_some(); 2], "is wrong about having a picture");
    ensure!(step.frame_t_ns <= Some(step.t_ns), "has a picture from after its start");
    let cursor = [step.cursor_x, step.cursor_y, step.cursor_dx, step.cursor_dy];
    let optional = cursor.into_iter().chain([step.yaw_deg, step.pitch_deg]).flatten();
    let mut numbers = optional.chain([step.mouse_dx, step.mouse_dy, step.wheel]);
    ensure!(numbers.all(f64::is_finite), "has a number that is not finite");
    let has_repeat = |names: &Vec<String>| (0..names.len()).any(|i| names[..i].contains(&names[i]));
    let lists = [&step.keys, &step.buttons, &step.pressed, &step.released, &step.flags];
    ensure!(!lists.into_iter().any(has_repeat), "lists a name twice");
    let held = || step.keys.iter().chain(&step.buttons).chain(step.pad_buttons.iter().flatten());
    let is_held = |name: &String| held().any(|held| held == name);
    let mut edges = step.pressed.iter().chain(&step.released);
    ensure!(edges.all(is_held), "presses or releases what it does not hold");
    let state_fits = step.state.iter().all(|state| state.len() == entry.state_slots.len());
    ensure!(state_fits, "has a state that does not fit its slots");
    let axes_fit = step.pad_axes.iter().all(|axes| axes.len() == entry.pad_slots.len());
    ensure!(axes_fit, "has axes that do not fit their slots");
    let has_source = step.mode.is_some() == step.mode_source.is_some();
    let has_confidence = (0.0..=1.0).contains(&step.mode_confidence);
    ensure!(has_source && has_confidence, "has a mode with no source or confidence");
    let is_inferred = step.has_flag(flag::INFERRED_INPUT);
    let confidence_fits = match step.input_confidence {
        Some(confidence) => is_inferred && (0.0..=1.0).contains(&confidence),
        None => !is_inferred,
    };
    ensure!(confidence_fits, "has an input_confidence that does not fit its flags");
    let is_known = |name: &String| flag::BY_SEVERITY.contains(&name.as_str());
    ensure!(step.flags.iter().all(is_known), "has an unknown flag");
    Ok(())
}

fn check_video(video: &Arc<Video>, entry: &Entry, episodes: &[Episode]) -> Result<()> {
    let times_ns = video.times_ns();
    ensure!(times_ns.len() as u64 == entry.stats.steps, "does not have one frame for each step");
    ensure!(video.size() == entry.size, "has the wrong size");
    let is_on_time = |(&time_ns, frame): (&i64, i64)| {
        time_ns.abs_diff(entry.rate.start_ns(frame)) < entry.rate.start_ns(1) as u64 / 4
    };
    ensure!(times_ns.iter().zip(0..).all(is_on_time), "has an uneven rate");
    for episode in episodes {
        let first = episode.video_start.and_then(|start| video.frame(start as usize));
        let is_key = first.is_some_and(|frame| frame.is_key());
        ensure!(is_key, "has an episode that starts on no key frame");
    }
    Ok(())
}

/// Compares with a tolerance, since sums of floats depend on their order and on passing through JSON.
pub fn are_close(a: &Stats, b: &Stats) -> bool {
    let are_near = |a: f64, b: f64| (a - b).abs() <= 1e-6 * a.abs().max(1.0);
    let are_close_in = |mode: Mode| {
        let a = &a.modes[mode];
        let b = &b.modes[mode];
        let mut moments =
            [(a.mouse_dx, b.mouse_dx), (a.mouse_dy, b.mouse_dy), (a.wheel, b.wheel)].into_iter();
        (a.steps, &a.held, &a.flags) == (b.steps, &b.held, &b.flags)
            && moments.all(|(a, b)| {
                are_near(a.sum, b.sum) && are_near(a.sum_of_squares, b.sum_of_squares)
            })
    };
    (a.episodes, a.steps) == (b.episodes, b.steps) && Mode::ALL.into_iter().all(are_close_in)
}
