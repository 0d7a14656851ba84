//! Reads the spans that a query has written to a Parquet or CSV file.

use std::{io::Read, ops::Range, path::Path};

use anyhow::{Context, Result, bail, ensure};
use parquet::{
    file::reader::{FileReader, SerializedFileReader},
    record::Field,
    schema::types::Type,
};
use serde::{Deserialize, Serialize};

use crate::text;

const PARQUET_MAGIC: &[u8] = b"PAR1";
/// Columns with these names are meant as the ends of a span, and must not be ignored in silence.
const OTHER_BOUNDS: [&str; 10] = [
    "first",
    "first_step",
    "start_step",
    "begin",
    "last",
    "last_step",
    "end",
    "end_step",
    "stop",
    "length",
];
const COLUMNS: [&str; 5] = ["episode_id", "recording_id", "start", "step", "steps"];

/// Consecutive steps of one episode.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StepSpan {
    pub episode_id: String,
    pub start: u32,
    pub steps: u32,
}

/// What one or more rows of a file name. An id may be a prefix.
#[derive(Debug, PartialEq)]
pub enum Target {
    Recording(String),
    /// The steps may reach past the episode's end.
    Steps(String, Range<u32>),
}

impl From<&StepSpan> for Target {
    fn from(StepSpan { episode_id, start, steps }: &StepSpan) -> Self {
        Self::Steps(episode_id.clone(), *start..start.saturating_add(*steps))
    }
}

pub fn read(path: &Path) -> Result<Vec<Target>> {
    ensure!(path.exists(), "{} does not exist; check the path of the spans", path.display());
    let mut magic = Vec::new();
    fs_err::File::open(path)?.take(PARQUET_MAGIC.len() as u64).read_to_end(&mut magic)?;
    let targets = if magic == PARQUET_MAGIC { read_parquet(path) } else { read_csv(path) };
    targets.with_context(|| format!("cannot read spans from {}", path.display()))
}

fn read_csv(path: &Path) -> Result<Vec<Target>> {
    let text = text::read(path)?;
    let mut builder = csv::ReaderBuilder::new();
    builder.has_headers(false).flexible(true).trim(csv::Trim::All);
    let mut rows = builder.from_reader(text.as_bytes()).into_records();
    let is_filled = |row: &csv::StringRecord| row.iter().any(|cell| !cell.is_empty());
    let header = rows.find(|row| row.as_ref().map_or(true, is_filled)).transpose()?;
    let mut table = SpanTable::new(header.unwrap_or_default().iter())?;
    for row in rows {
        let row = row?;
        let line = row.position().map_or(0, csv::Position::line);
        table.add(&Vec::from_iter(&row)).with_context(|| format!("line {line} is no span"))?;
    }
    Ok(table.targets)
}

fn read_parquet(path: &Path) -> Result<Vec<Target>> {
    let reader = SerializedFileReader::new(fs_err::File::open(path)?.into_file())?;
    let schema = reader.metadata().file_metadata().schema();
    let all = schema.get_fields();
    SpanTable::new(all.iter().map(|field| field.name()))?;
    let known = all.iter().filter(|field| COLUMNS.contains(&&*field.name().to_lowercase()));
    let known: Vec<_> = known.cloned().collect();
    let mut table = SpanTable::new(known.iter().map(|field| field.name()))?;
    let projection = Type::group_type_builder(schema.name()).with_fields(known).build()?;
    for (row, number) in reader.get_row_iter(Some(projection))?.zip(1_u64..) {
        let text = |(_, field): (String, Field)| match field {
            Field::Null => String::new(),
            Field::Str(text) => text,
            number => number.to_string(),
        };
        let cells: Vec<String> = row?.into_columns().into_iter().map(text).collect();
        table.add(&cells).with_context(|| format!("row {number} is no span"))?;
    }
    Ok(table.targets)
}

struct SpanTable {
    /// The position of each of [`COLUMNS`] within a row.
    positions: [Option<usize>; 5],
    targets: Vec<Target>,
}

impl SpanTable {
    fn new<'a>(header: impl Iterator<Item = &'a str>) -> Result<Self> {
        let header: Vec<String> = header.map(str::to_lowercase).collect();
        let positions = COLUMNS.map(|name| header.iter().position(|column| column == name));
        let [episode_id, recording_id, start, step, steps] = positions;
        ensure!(
            episode_id.is_some() || recording_id.is_some() && start.or(step).is_none(),
            "its columns are {header:?}; give it a header with episode_id, and optionally step and \
             steps, separated by commas"
        );
        let is_clear = match (start.or(step), steps) {
            (Some(_), Some(_)) => true,
            _ if header.iter().any(|name| OTHER_BOUNDS.contains(&&**name)) => false,
            // The episodes table has `recording_id`, and gives each episode's length as `steps`.
            (None, Some(_)) => recording_id.is_some(),
            (_, None) => start.is_none(),
        };
        ensure!(
            is_clear,
            "its columns are {header:?}, which leave the spans unclear; name a span's first step \
             `step` and its length `steps`, or give episode_id alone for whole episodes"
        );
        Ok(Self { positions, targets: Vec::new() })
    }

    fn add(&mut self, row: &[impl AsRef<str>]) -> Result<()> {
        if row.iter().all(|cell| cell.as_ref().is_empty()) {
            return Ok(());
        }
        let cell = |position: usize| row.get(position).map_or("", AsRef::as_ref);
        let [episode_id, recording_id, start, step, steps] = self.positions.map(|at| at.map(cell));
        let id = episode_id.or(recording_id).filter(|id| !id.is_empty());
        let id = id.context("it has no id; fill it in, or delete the row")?;
        if episode_id.is_none() {
            self.targets.push(Target::Recording(id.into()));
            return Ok(());
        }
        let range = match start.or(step).map(whole_number).transpose()? {
            None => 0..u32::MAX,
            Some(first) => {
                let count = steps.map_or(Ok(1), whole_number)?;
                ensure!(count > 0, "it has {count} steps; give at least 1");
                // A window around an early step may begin before its episode does.
                let clamp = |step: i64| step.clamp(0, u32::MAX.into()) as u32;
                clamp(first)..clamp(first.saturating_add(count))
            }
        };
        // A query over steps gives a row for each, and joining them keeps the memory small.
        match self.targets.last_mut() {
            Some(Target::Steps(last_id, last)) if last_id == id && last.end == range.start => {
                last.end = range.end
            }
            _ => self.targets.push(Target::Steps(id.into(), range)),
        }
        Ok(())
    }
}

/// Spreadsheets and queries often write a whole number as `12.0`.
fn whole_number(cell: &str) -> Result<i64> {
    match cell.parse::<f64>() {
        Ok(number) if number.fract() == 0.0 => Ok(number as i64),
        _ => bail!("it has {cell:?} where a number of steps belongs; give a whole number"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::corpus::{Clip, Split, TableWriter};

    fn read_text(text: &str) -> Result<Vec<Target>> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(file.path(), text).unwrap();
        read(file.path())
    }

    fn steps(id: &str, range: Range<u32>) -> Target {
        Target::Steps(id.into(), range)
    }

    #[test]
    fn the_columns_say_whether_a_row_is_a_step_a_span_an_episode_or_a_recording() {
        let read = |text| read_text(text).unwrap();
        assert_eq!(read("episode_id,step\na,4\na,5\na,9"), [steps("a", 4..6), steps("a", 9..10)]);
        assert_eq!(read("step,steps,episode_id\n-2,5.0,a"), [steps("a", 0..3)]);
        assert_eq!(read("episode_id,step,start,steps\na,7,5,4"), [steps("a", 5..9)]);
        assert_eq!(read("episode_id,recording_id,steps\na,r,30"), [steps("a", 0..u32::MAX)]);
        assert_eq!(read("recording_id\nr"), [Target::Recording("r".into())]);
    }

    #[test]
    fn a_file_as_a_spreadsheet_saves_it_reads_like_a_clean_one() {
        let saved = "\u{feff}\r\n,\r\nEpisode_ID, step,\r\n\"é, a\",4,\r\n,,\r\n\r\n";
        assert_eq!(read_text(saved).unwrap(), [steps("é, a", 4..5)]);
    }

    #[test]
    fn a_file_that_is_not_spans_is_refused_with_the_place_and_the_cause() {
        let error = |text| format!("{:#}", read_text(text).unwrap_err());
        assert!(error("episode_id;step\na;4").contains(r#"its columns are ["episode_id;step"]"#));
        assert!(error("episode_id,step\na,4\na,4.5").contains("line 3 is no span"));
        assert!(error("episode_id,step\na,\n").contains("give a whole number"));
        for header in [
            "episode_id,min(step),steps",
            "episode_id,first,last",
            "episode_id,start",
            "episode_id,step,length",
        ] {
            assert!(error(header).contains("leave the spans unclear"), "{header}");
        }
        assert!(error("").contains("give it a header"));
    }

    #[test]
    fn the_clips_table_is_a_file_of_spans() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut table = TableWriter::create(file.path()).unwrap();
        let (event, task) = Default::default();
        let split = Split::Train;
        let clip =
            Clip { episode_id: "a".into(), start: 3, steps: 20, anchor: 9, event, task, split };
        table.push(clip).unwrap();
        table.finish().unwrap();
        assert_eq!(read(file.path()).unwrap(), [steps("a", 3..23)]);
    }
}
