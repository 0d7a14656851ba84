//! Erases a span of a recording, which then reads as if the tester had discarded it.
//!
//! The new files are staged, marked as ready, and only then renamed over the old. So a kill leaves
//! a cut that [`finish_cut`] either completes or drops. Old files are overwritten before deletion.

use std::{
    collections::BTreeMap,
    ops::Range,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use playtrace_media::{AudioReader, Video, copy_audio_without, copy_without};
use playtrace_schemas::{
    MILLISECOND_NS,
    audio::sample_ns,
    document::{self, Document},
    recording::{
        self, CUT_FOLDER as STAGING, Cuts, Event, EventKind, EventReader, EventWriter, Manifest,
        Pause,
    },
};
use playtrace_util::{WriteLock, shred};

use crate::align::EventSorter;

const READY: &str = "ready";
/// The extension of an old file that waits to be overwritten.
const REPLACED: &str = "replaced";
/// A packet of audio lasts 20 ms and overlaps its neighbours, so two more go on each side.
const AUDIO_MARGIN_NS: i64 = 40 * MILLISECOND_NS;
const BATCH_EVENTS: usize = 4096;

/// Erases `times_ns`, which must end at a key frame or never: see [`crate::Preview::cut_range_ns`].
pub fn cut(folder: &Path, times_ns: Range<i64>) -> Result<()> {
    let _lock = lock(folder)?;
    commit(folder)?;
    let staged = stage(folder, &times_ns);
    let committed = commit(folder);
    staged.with_context(|| format!("nothing was erased from {}", folder.display())).and(committed)
}

/// Completes a cut that was interrupted. Returns whether one had to be dropped instead.
pub fn finish_cut(folder: &Path) -> Result<bool> {
    if !folder.join(STAGING).exists() {
        return Ok(false);
    }
    let _lock = lock(folder)?;
    let is_ready = folder.join(STAGING).join(READY).exists();
    commit(folder).map(|()| !is_ready)
}

fn lock(folder: &Path) -> Result<WriteLock> {
    WriteLock::try_take(folder)?.with_context(|| {
        format!("{} is still being recorded, cut or uploaded; stop that first", folder.display())
    })
}

fn staged_path(folder: &Path, file: &Path) -> PathBuf {
    folder.join(STAGING).join(file.file_name().unwrap_or_default())
}

fn stage(folder: &Path, times_ns: &Range<i64>) -> Result<()> {
    fs_err::create_dir(folder.join(STAGING))?;
    stage_events(folder, times_ns)?;
    stage_media(folder, times_ns)?;
    Cuts::add(folder)?;
    document::write_atomically(&folder.join(STAGING).join(READY), |ready| {
        Ok(fs_err::write(ready, "")?)
    })
}

/// Swaps in the staged files if they are ready. An empty staged file deletes its original.
fn commit(folder: &Path) -> Result<()> {
    let staging = folder.join(STAGING);
    if staging.join(READY).exists() {
        for entry in fs_err::read_dir(&staging)?.collect::<Result<Vec<_>, _>>()? {
            let Some(file) = recording::data_file_path(folder, &entry.file_name()) else {
                continue;
            };
            // Between these two renames, the file is only in the staging folder.
            if file.exists() {
                fs_err::rename(&file, entry.path().with_added_extension(REPLACED))?;
            }
            if entry.metadata()?.len() > 0 {
                fs_err::rename(entry.path(), &file)?;
            }
            document::sync_name(&file);
        }
    }
    if staging.exists() {
        // The mark goes first, so that no staged file is taken for an empty one while it is shredded.
        let mut leftovers = fs_err::read_dir(&staging)?.collect::<Result<Vec<_>, _>>()?;
        leftovers.sort_by_key(|entry| entry.file_name() != READY);
        leftovers.iter().try_for_each(|entry| shred::remove(&entry.path()))?;
        fs_err::remove_dir(staging)?;
    }
    Ok(())
}

fn stage_media(folder: &Path, times_ns: &Range<i64>) -> Result<()> {
    let zero_ns = Manifest::read(folder)?.start_ns;
    let in_media = |margin_ns: i64| {
        times_ns.start - zero_ns - margin_ns..times_ns.end.saturating_sub(zero_ns - margin_ns)
    };
    let first_frame_ns = |file: &Path| Video::open(file).ok()?.times_ns().first().copied();
    let video = recording::video_segments(folder)?;
    stage_segments(folder, &video, in_media(0), first_frame_ns, copy_without)?;

    let first_sample_ns =
        |file: &Path| AudioReader::open(file).ok()??.first_position().ok()?.map(sample_ns);
    let audio = recording::audio_segments(folder)?;
    stage_segments(folder, &audio, in_media(AUDIO_MARGIN_NS), first_sample_ns, copy_audio_without)
}

/// Stages each segment that reaches into `times_ns`, as `copy_without` makes it.
fn stage_segments(
    folder: &Path,
    segments: &[PathBuf],
    times_ns: Range<i64>,
    first_time_ns: impl Fn(&Path) -> Option<i64>,
    copy_without: fn(&Path, &Path, Range<i64>) -> Result<usize>,
) -> Result<()> {
    let mut next_ns = i64::MAX;
    for segment in segments.iter().rev() {
        // A segment that can be read and holds nothing, as a crash may leave, is left alone.
        fs_err::File::open(segment)?;
        let Some(first_ns) = first_time_ns(segment) else { continue };
        if first_ns < times_ns.end && times_ns.start < next_ns {
            let new = staged_path(folder, segment);
            if copy_without(segment, &new, times_ns.clone())? == 0 {
                fs_err::write(&new, "")?;
            }
            document::sync(&new)?;
        }
        next_ns = first_ns;
    }
    Ok(())
}

fn stage_events(folder: &Path, times_ns: &Range<i64>) -> Result<()> {
    let mut pause = Some(Event::at(times_ns.start, EventKind::Pause(Pause::Discard)));
    let mut restated = state_at(folder, times_ns.end)?;
    for file in recording::event_files(folder)? {
        let mut writer = EventWriter::create(&staged_path(folder, &file))?;
        for (event, count) in EventReader::from_files(vec![file]).zip(1..) {
            let event = event?;
            let before = pause.take_if(|pause| event.t_ns >= pause.t_ns);
            before.iter().for_each(|pause| writer.push(pause));
            if event.t_ns >= times_ns.end {
                restated.drain(..).for_each(|restated| writer.push(&restated));
            }
            let is_impersonal = matches!(event.kind, EventKind::Anchor { .. } | EventKind::Stop);
            if is_impersonal || !times_ns.contains(&event.t_ns) {
                writer.push(&event);
            }
            if count % BATCH_EVENTS == 0 {
                writer.flush()?;
            }
        }
        writer.finish()?;
    }
    Ok(())
}

/// Something that keeps its value until an event changes it. A pad comes before its controls.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Slot {
    Geometry,
    Cursor,
    Pointer,
    Confined,
    Mode,
    InputWithheld,
    State(String),
    Held(String),
    Pad(Option<u16>, PadSlot),
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum PadSlot {
    Connected,
    Axis(usize),
    Held(String),
}

fn state_slot(Event { kind, device, .. }: &Event) -> Option<Slot> {
    Some(match kind {
        EventKind::Geometry { .. } => Slot::Geometry,
        EventKind::Cursor(_) => Slot::Cursor,
        EventKind::Pointer { .. } => Slot::Pointer,
        EventKind::Confined(_) => Slot::Confined,
        EventKind::Mode(_) => Slot::Mode,
        EventKind::InputWithheld(_) => Slot::InputWithheld,
        EventKind::State { name, .. } => Slot::State(name.clone()),
        EventKind::Key { code, .. } => Slot::Held(code.clone()),
        EventKind::Button { button, .. } => Slot::Held(button.name().into()),
        EventKind::Pad(_) => Slot::Pad(*device, PadSlot::Connected),
        EventKind::PadAxis { slot, .. } => Slot::Pad(*device, PadSlot::Axis(*slot)),
        EventKind::PadButton { code, .. } => Slot::Pad(*device, PadSlot::Held(code.clone())),
        _ => return None,
    })
}

/// Returns events that restate all that holds at `t_ns`, as the recorder does on resuming.
fn state_at(folder: &Path, t_ns: i64) -> Result<Vec<Event>> {
    let mut events = EventSorter::new(EventReader::open(folder)?);
    let mut state = BTreeMap::new();
    let mut switch = EventKind::Resume;
    while let Some(event) = events.next()?.filter(|next| next.t_ns < t_ns) {
        match (state_slot(&event), event.kind.starts_recording()) {
            (Some(_), _) if event.kind == EventKind::Pad(None) => {
                state.retain(|slot, _| !matches!(slot, Slot::Pad(pad, _) if *pad == event.device));
            }
            (Some(slot), _) if event.kind.is_down() == Some(false) => _ = state.remove(&slot),
            (Some(slot), _) => _ = state.insert(slot, Event { t_ns, received_ns: t_ns, ..event }),
            (None, Some(true)) => switch = EventKind::Resume,
            (None, Some(false)) => {
                state.retain(|slot, _| *slot == Slot::Geometry);
                switch = event.kind;
            }
            (None, None) => {}
        }
    }
    let switch = match switch {
        EventKind::Resume => Some(Event::at(t_ns, switch)),
        EventKind::Pause(Pause::Discard) => None,
        // The pause must precede a resumption at `t_ns`, which it would otherwise undo.
        _ => Some(Event::at(t_ns - 1, switch)),
    };
    Ok(switch.into_iter().chain(state.into_values()).collect())
}
