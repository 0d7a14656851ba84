//! One recording's steps, read column by column. Rows of strings would take minutes for a large corpus.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, Result, ensure};
use arrow_array::{
    Array, ArrowPrimitiveType, ListArray, PrimitiveArray, RecordBatch, StringArray,
    types::{Float32Type, Float64Type, Int64Type},
};
use playtrace_schemas::{
    Mode,
    corpus::{self, Corrections, Entry, InputSource, column, flag, read_batches, read_table},
    protocol::policy::{WHEEL_AWAY, WHEEL_TOWARD},
};
use playtrace_storage::Location;

use super::episode::{Episode, Row, Slots};

const COLUMNS: [&str; 17] = [
    "episode_id",
    "step",
    "t_ns",
    "keys",
    "buttons",
    "pad_buttons",
    "mouse_dx",
    "mouse_dy",
    "wheel",
    "cursor_x",
    "cursor_y",
    "pad_axes",
    "state",
    "mode",
    "flags",
    "span_task",
    "input_confidence",
];

/// How the flags of the selected steps are treated.
pub struct StepRules {
    /// A step is left out for the first of these flags that it has.
    pub left_out_flags: Vec<&'static str>,
    pub trusts_pointer_motion: bool,
    pub ignores_inferred_input: bool,
    /// Whether excluded steps are read, and listed in [`StepTable::excluded_rows`].
    pub keeps_excluded: bool,
}

#[derive(Default)]
pub struct StepTable {
    /// The unbroken pieces of the recording's episodes. Their `corpus` and `video` are not yet set.
    pub parts: Vec<Episode>,
    /// Each set of keys that is held together, with the number by which the rows name it.
    pub chords: HashMap<Vec<String>, u32>,
    /// The number of steps that were left out, by the flag that caused it.
    pub left_out: BTreeMap<&'static str, u64>,
    /// The times of the steps that a correction excludes, and that their table does not yet flag.
    pub newly_excluded_ns: Vec<i64>,
    /// The rows of the excluded steps that were read all the same.
    pub excluded_rows: Vec<u32>,
}

/// The state of reading, from one batch to the next.
struct Reader<'a> {
    entry: &'a Entry,
    corrections: &'a Corrections,
    rules: &'a StepRules,
    listed: HashMap<String, corpus::Episode>,
    table: StepTable,
    next_step: i64,
    next_row: u32,
    is_in_part: bool,
}

impl StepTable {
    pub fn read(
        corpus: &Location,
        entry: &Entry,
        corrections: &Corrections,
        rules: &StepRules,
    ) -> Result<Self> {
        let mut listed = HashMap::new();
        read_table(&corpus.verified(&entry.episodes)?, |episode: corpus::Episode| {
            listed.insert(episode.episode_id.clone(), episode);
            Ok(())
        })?;
        let path = corpus.verified(&entry.steps)?;
        let mut reader = Reader {
            entry,
            corrections,
            rules,
            listed,
            table: Self::default(),
            next_step: 0,
            next_row: 0,
            is_in_part: false,
        };
        read_batches(&path, Some(&COLUMNS), |batch| {
            reader.add(batch).with_context(|| {
                format!(
                    "{} does not match its episodes; curate {} again",
                    corpus.name().join(&entry.steps.path).display(),
                    entry.source
                )
            })
        })?;
        for part in &mut reader.table.parts {
            part.rows.shrink_to_fit();
            part.pointers.shrink_to_fit();
            part.confidences.shrink_to_fit();
        }
        Ok(reader.table)
    }

    fn number_of(&mut self, chord: &[&str]) -> u32 {
        let next = self.chords.len() as u32;
        *self.chords.entry(chord.iter().map(|&name| name.into()).collect()).or_insert(next)
    }
}

impl Reader<'_> {
    fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        let floats = |name| column::<PrimitiveArray<Float64Type>>(batch, name);
        let integers = |name| column::<PrimitiveArray<Int64Type>>(batch, name);
        let names = |name| Lists::<StringArray>::new(batch, name);
        let ids = column::<StringArray>(batch, "episode_id")?;
        let modes = column::<StringArray>(batch, "mode")?;
        let steps = integers("step")?;
        let times = integers("t_ns")?;
        let mouse = [floats("mouse_dx")?, floats("mouse_dy")?];
        let wheel = floats("wheel")?;
        let cursor = [floats("cursor_x")?, floats("cursor_y")?];
        let held = [names("keys")?, names("buttons")?, names("pad_buttons")?];
        let flags = names("flags")?;
        let axes = Lists::<PrimitiveArray<Float32Type>>::new(batch, "pad_axes")?;
        let state = Lists::<PrimitiveArray<Float64Type>>::new(batch, "state")?;
        // Tables from before version 5 lack this column.
        let span_tasks = column::<StringArray>(batch, "span_task").ok();
        // Those from before version 6 lack this one.
        let confidences = column::<PrimitiveArray<Float32Type>>(batch, "input_confidence").ok();

        let mut chord = Vec::new();
        let mut last_chord = Vec::new();
        let mut last_number = None;
        for row in 0..batch.num_rows() {
            let step = steps.value(row);
            ensure!(step == 0 || step == self.next_step, "step {step} is out of order");
            self.next_step = step + 1;
            let is_flagged = |name: &str| flags.names(row).any(|flag| flag == name);
            let is_ignored = self.rules.ignores_inferred_input && is_flagged(flag::INFERRED_INPUT);
            let has = |name: &str| is_flagged(name) || is_ignored && name == flag::MISSING_INPUT;
            let is_kept = self.admit(times.value(row), has);
            let goes_on = std::mem::replace(&mut self.is_in_part, is_kept) && step > 0;
            if !is_kept {
                continue;
            } else if !goes_on {
                self.begin(ids.value(row), step as usize, times.value(row))?;
            }

            chord.clear();
            held.iter().for_each(|names| chord.extend(names.names(row)));
            let notches = wheel.value(row);
            let direction = if notches > 0.0 { WHEEL_AWAY } else { WHEEL_TOWARD };
            chord.extend((notches != 0.0).then_some(direction));
            if is_ignored {
                chord.clear();
            }
            // Most steps hold what the one before did.
            let number = last_number.filter(|_| chord == last_chord);
            let number =
                *last_number.insert(number.unwrap_or_else(|| self.table.number_of(&chord)));
            std::mem::swap(&mut chord, &mut last_chord);

            let input = InputSource::from_flags(has);
            let mode = (modes.is_valid(row) && input != InputSource::Missing)
                .then(|| Mode::gui_if(modes.value(row) == Mode::Gui.name()));
            let episode = self.table.parts.last_mut().expect("one has begun");
            let at = episode.rows.len();
            ensure!(((episode.video_start + at) as u64) < self.entry.stats.steps, "it is too long");
            episode.axes.set(at, axes.numbers(row).filter(|_| !is_ignored));
            let is_inferred = input == InputSource::Inferred;
            if let Some(confidences) = confidences.filter(|all| is_inferred && all.is_valid(row)) {
                episode.set_input_confidence(at, confidences.value(row));
            }
            episode.state.set(at, state.numbers(row));
            let has_pointer = cursor.iter().all(|axis| axis.is_valid(row));
            episode.set_pointer(at, has_pointer.then(|| cursor.map(|axis| axis.value(row))));
            let stored_task = span_tasks.filter(|all| all.is_valid(row)).map(|all| all.value(row));
            let saved_task = self.corrections.task_at(self.entry, times.value(row));
            episode.set_span_task(at, saved_task.or(stored_task));
            let has_motion = self.rules.trusts_pointer_motion || !has(flag::POINTER_MOTION);
            let reads_motion = has_motion && !is_ignored;
            let motion = mouse.map(|axis| if reads_motion { axis.value(row) as f32 } else { 0.0 });
            episode.rows.push(Row { motion, has_motion, mode, input, chord: number });
        }
        Ok(())
    }

    /// Returns whether to keep the next row, and counts it if it is selected but left out.
    fn admit(&mut self, t_ns: i64, has_flag: impl Fn(&str) -> bool) -> bool {
        let row = self.next_row;
        self.next_row += 1;
        if !self.entry.is_selected(row) {
            return false;
        }
        let mut reason = self.rules.left_out_flags.iter().copied().find(|name| has_flag(name));
        if reason.is_none() && self.corrections.exclude(self.entry, t_ns) {
            self.table.newly_excluded_ns.push(t_ns);
            reason = Some(flag::EXCLUDED);
        }
        if self.rules.keeps_excluded && (reason == Some(flag::EXCLUDED) || has_flag(flag::EXCLUDED))
        {
            self.table.excluded_rows.push(row);
            return true;
        }
        reason.into_iter().for_each(|name| *self.table.left_out.entry(name).or_default() += 1);
        reason.is_none()
    }

    fn begin(&mut self, episode_id: &str, first_step: usize, start_ns: i64) -> Result<()> {
        let listed = self.listed.get(episode_id).context("an episode is not listed")?;
        let episode = Episode {
            id: episode_id.into(),
            first_step,
            recording_id: self.entry.id.clone(),
            game: self.entry.game.clone(),
            tester: self.entry.tester.clone(),
            corpus: 0,
            split: listed.split,
            task: listed.task.clone(),
            start_ns,
            rows: Vec::new(),
            axes: Slots::named(&self.entry.pad_slots),
            state: Slots::named(&self.entry.state_slots),
            pointers: Vec::new(),
            confidences: Vec::new(),
            task_changes: Vec::new(),
            video: 0,
            video_start: listed.video_start.context("an episode has no video")? as usize
                + first_step,
        };
        self.table.parts.push(episode);
        Ok(())
    }
}

/// A column of lists, of which a null one is empty.
struct Lists<'a, Items> {
    offsets: &'a [i32],
    items: &'a Items,
}

impl<'a, Items: 'static> Lists<'a, Items> {
    fn new(batch: &'a RecordBatch, name: &str) -> Result<Self> {
        let lists = column::<ListArray>(batch, name)?;
        let items = lists.values().as_any().downcast_ref();
        let items = items.with_context(|| format!("the column {name} has another type"))?;
        Ok(Self { offsets: lists.value_offsets(), items })
    }

    fn indices(&self, row: usize) -> std::ops::Range<usize> {
        self.offsets[row] as usize..self.offsets[row + 1] as usize
    }
}

impl<'a> Lists<'a, StringArray> {
    fn names(&self, row: usize) -> impl Iterator<Item = &'a str> {
        self.indices(row).map(|index| self.items.value(index))
    }
}

impl<T: ArrowPrimitiveType<Native: Into<f64>>> Lists<'_, PrimitiveArray<T>> {
    fn numbers(&self, row: usize) -> impl Iterator<Item = Option<f64>> {
        self.indices(row).map(|at| self.items.is_valid(at).then(|| self.items.value(at).into()))
    }
}
