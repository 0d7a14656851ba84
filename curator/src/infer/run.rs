//! Decodes each task's pictures, asks the model about them, and stores the answers.

use std::{
    sync::mpsc::{self, Receiver, SyncSender},
    thread,
    time::Instant,
};

use anyhow::{Context, Result, anyhow, ensure};
use playtrace_media::{Scaler, VideoReader};
use playtrace_schemas::{
    PerMode, Size,
    corpus::{Entry, Step, TableWriter, read_rows},
    protocol::infer::{About, Inference, Request},
    seconds,
};
use playtrace_storage::{Lease, Location};
use playtrace_util::progress::{Failure, Progress};
use tempfile::NamedTempFile;

use super::{
    InverseDynamics,
    audit::Audit,
    job::{Job, Unit},
    plan::{Chunk, Task},
};
use crate::{
    episodes::open_corpus_video,
    inferred::InferredRow,
    store::{InferenceCache, LiveFiles},
    tasks::catch_panic,
};

/// The model's answers for the wanted steps of one chunk.
type Answers = Vec<PerMode<Option<Inference>>>;

pub struct Runner<'a> {
    pub job: &'a Job,
    pub corpus: &'a LiveFiles,
    pub cache: &'a InferenceCache,
    pub progress: &'a dyn Progress,
}

#[derive(Default)]
pub struct Outcome {
    /// The number of steps whose answers were stored.
    pub steps: u64,
    /// The seconds of play that the model saw in each second, if it saw any.
    pub speed: Option<f64>,
    /// The id of each recording that could not be read, and why.
    pub failed: Vec<(String, Failure)>,
}

impl Runner<'_> {
    /// Does the `tasks` whose results are not stored yet. A recording that cannot be read stops no
    /// other, but a failure of the model stops all.
    pub fn run(
        &self,
        mut tasks: Vec<(&Entry, &Task)>,
        model: &mut dyn InverseDynamics,
    ) -> Result<Outcome> {
        let chunks = |tasks: &[(&Entry, &Task)]| -> u64 {
            tasks.iter().map(|(_, task)| task.chunks.len() as u64).sum()
        };
        let total = chunks(&tasks);
        tasks.retain(|(entry, task)| !self.cache.has(&self.job.result_name(entry, task.unit)));
        // The labels are what the user waits for, so the audits come last.
        tasks.sort_by_key(|(_, task)| task.unit == Unit::Audit);
        if chunks(&tasks) > 0 {
            self.progress.stage("inferring", total - chunks(&tasks), total);
        }
        let size = model.about().size;
        // One chunk is with the model, one waits here, and one is being decoded.
        let (sender, requests) = mpsc::sync_channel(1);
        thread::scope(|scope| {
            let tasks = &tasks;
            let corpus = self.corpus;
            scope.spawn(move || decode_all(tasks, corpus, size, &sender));
            self.answer_all(tasks, requests, model)
        })
    }

    fn answer_all(
        &self,
        tasks: &[(&Entry, &Task)],
        requests: Receiver<Result<Request>>,
        model: &mut dyn InverseDynamics,
    ) -> Result<Outcome> {
        let mut outcome = Outcome::default();
        let began = Instant::now();
        let mut seen_seconds = 0.0;
        for &(entry, task) in tasks {
            let mut sink = Sink::new(task.unit, entry, model.about(), &self.corpus.location);
            for chunk in &task.chunks {
                match (requests.recv()?, &mut sink) {
                    (_, Err(_)) => {}
                    (Err(cause), _) => sink = Err(cause),
                    (Ok(request), Ok(open)) => {
                        let answers = ask(model, &request, chunk)?;
                        seen_seconds += seconds(entry.rate.start_ns(answers.len() as i64));
                        outcome.speed = Some(seen_seconds / began.elapsed().as_secs_f64());
                        if let Err(cause) = open.push(chunk, &answers) {
                            sink = Err(cause);
                        }
                    }
                }
                let status = outcome.speed.map(|speed| format!("{speed:.1} times real time"));
                self.progress.advance(&status.unwrap_or_default());
            }
            match sink.and_then(Sink::finish) {
                Ok(result) => {
                    self.cache.location.write(&self.job.result_name(entry, task.unit), result)?;
                    let stored = task.chunks.iter().filter(|_| task.unit != Unit::Audit);
                    outcome.steps += stored.map(|chunk| chunk.steps.len() as u64).sum::<u64>();
                }
                Err(_) if outcome.failed.iter().any(|(id, _)| *id == entry.id) => {}
                Err(cause) => {
                    outcome.failed.push((entry.id.clone(), Failure::new(&entry.source, &cause)))
                }
            }
        }
        Ok(outcome)
    }
}

fn ask(model: &mut dyn InverseDynamics, request: &Request, chunk: &Chunk) -> Result<Answers> {
    const FAULT: &str = "the model failed; the work so far is kept for the next `playtrace label`";
    let mut answers = model.infer(request).context(FAULT)?;
    let pictures = chunk.pictures.len();
    ensure!(answers.len() == pictures, "{FAULT}: it gave {} answers for {pictures}", answers.len());
    answers.drain(..(chunk.steps.start - chunk.pictures.start) as usize);
    answers.truncate(chunk.steps.len());
    Ok(answers)
}

/// Takes a task's answers as they come, and makes the file that holds its result.
enum Sink {
    Piece { table: Box<TableWriter<InferredRow>>, file: NamedTempFile },
    Audit { audit: Audit, steps_table: Lease },
}

impl Sink {
    fn new(unit: Unit, entry: &Entry, about: &About, corpus: &Location) -> Result<Self> {
        if unit == Unit::Audit {
            let audit = Audit::new(about, &entry.pad_slots);
            return Ok(Self::Audit { audit, steps_table: corpus.verified(&entry.steps)? });
        }
        let file = NamedTempFile::new()?;
        Ok(Self::Piece { table: TableWriter::create(file.path())?.into(), file })
    }

    fn push(&mut self, chunk: &Chunk, answers: &Answers) -> Result<()> {
        let mut rows = chunk.steps.clone().zip(answers);
        match self {
            Self::Piece { table, .. } => {
                rows.try_for_each(|(row, answer)| table.push(InferredRow::new(row, answer)))
            }
            Self::Audit { audit, steps_table } => {
                let wanted = chunk.steps.start as usize..chunk.steps.end as usize;
                read_rows(steps_table, None, Some(wanted), |logged: Step| {
                    rows.next().inspect(|(_, answer)| audit.push(&logged, answer));
                    Ok(())
                })
            }
        }
    }

    fn finish(self) -> Result<Vec<u8>> {
        match self {
            Self::Piece { table, file } => {
                table.finish()?;
                Ok(fs_err::read(file.path())?)
            }
            Self::Audit { audit, .. } => Ok(serde_json::to_vec(&audit.finish())?),
        }
    }
}

/// Sends the pictures of each chunk in turn, or why they cannot be read, until nobody receives.
fn decode_all(
    tasks: &[(&Entry, &Task)],
    corpus: &LiveFiles,
    size: Size,
    sender: &SyncSender<Result<Request>>,
) {
    let mut scaler = Scaler::default();
    for same_recording in tasks.chunk_by(|(one, _), (other, _)| one.id == other.id) {
        let entry = same_recording[0].0;
        let mut video = catch_panic(|| open_checked(corpus, entry));
        for chunk in same_recording.iter().flat_map(|(_, task)| &task.chunks) {
            let request = match &mut video {
                Ok(video) => catch_panic(|| decode(video, &mut scaler, entry, chunk, size)),
                Err(cause) => Err(anyhow!("{cause:#}")),
            };
            if sender.send(request).is_err() {
                return;
            }
        }
    }
}

/// A video in a bucket is not checked, as a shard downloads only the parts that it decodes.
fn open_checked(corpus: &LiveFiles, entry: &Entry) -> Result<VideoReader> {
    if let (Location::Disk(_), Some(video)) = (&corpus.location, &entry.video) {
        corpus.find(video)?;
    }
    open_corpus_video(&corpus.location, entry)
}

/// Scales the pictures as the training loader does, so that the model sees what it learned from.
fn decode(
    video: &mut VideoReader,
    scaler: &mut Scaler,
    entry: &Entry,
    chunk: &Chunk,
    size: Size,
) -> Result<Request> {
    let mut pictures = vec![0; chunk.pictures.len() * size.pixels() * 3];
    video.seek_frame(chunk.pictures.start.into(), entry.rate)?;
    for (frame, rgb) in chunk.pictures.clone().zip(pictures.chunks_mut(size.pixels() * 3)) {
        let exists = video.advance_to_frame(frame.into(), entry.rate)?;
        ensure!(exists, "its video in the corpus lacks frame {frame}; curate it again");
        scaler.write_rgb(video, size, rgb)?;
    }
    Ok(Request { pictures })
}
