//! Play inside a world model, which runs as a child process because the studio links no libtorch.

use std::{
    env,
    io::{self, BufRead, BufReader, Write},
    process::{Child, ChildStdout, Command, Stdio},
    sync::Mutex,
    thread::{self, JoinHandle},
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use playtrace_media::{Picture, VideoWriter};
use playtrace_schemas::{
    Rate, Size,
    checksum::sha256_of_file,
    document::Document,
    protocol::dream::{self, Frame, Question},
    run::{AUTOENCODER_FILE, HELD_OUT_FILE, Header, MODEL_FILE},
};
use serde::Deserialize;
use serde_json::Value;

use crate::folder::{Conflict, FileStamp, Folder, lock};

const NEW_WEIGHTS: Conflict = Conflict("This run has been trained since the page was opened.");
/// The child process reads these files, so none of them may be a link out of the studio's paths.
const MODEL_FILES: [&str; 4] = [Header::FILE, MODEL_FILE, AUTOENCODER_FILE, HELD_OUT_FILE];
/// Video players blur a small video, so its pixels are repeated until it is at least this large.
const MIN_VIDEO_SIDE: u32 = 512;

/// A run's model, whose process starts at the first request.
#[derive(Default)]
pub struct WorldModel(Mutex<Option<ModelProcess>>);

/// The process ends when its stdin closes, and so it ends with the studio.
struct ModelProcess {
    child: Child,
    stdout: BufReader<ChildStdout>,
    stderr: JoinHandle<io::Result<String>>,
    checkpoint: Option<FileStamp>,
    /// A hash of the checkpoint that the process has loaded.
    weights: String,
}

#[derive(Deserialize)]
pub struct DreamRequest {
    /// The hash of the weights that the page was opened with, and that it credits frames to.
    weights: Option<String>,
    #[serde(flatten)]
    question: Question,
}

impl WorldModel {
    pub fn ask(&self, run: &Folder, request: &DreamRequest) -> Result<Value> {
        let mut slot = lock(&self.0);
        let checkpoint = run.stamp(MODEL_FILE).ok();
        let is_opening = matches!(request.question, Question::About);
        // A page that opens gets the newest checkpoint.
        slot.take_if(|old| is_opening && old.checkpoint != checkpoint).map(ModelProcess::stop);
        let process = match &mut *slot {
            Some(running) => running,
            none => none.insert(ModelProcess::spawn(run, checkpoint)?),
        };
        ensure!(is_opening || request.weights.as_ref() == Some(&process.weights), NEW_WEIGHTS);
        let Ok(answer) = process.exchange(&request.question) else {
            bail!(slot.take().map(ModelProcess::stop).unwrap_or_default());
        };
        let mut answer = answer.map_err(|cause| anyhow!(cause))?;
        if is_opening {
            answer["weights"] = process.weights.clone().into();
        }
        Ok(answer)
    }
}

impl ModelProcess {
    fn spawn(run: &Folder, checkpoint: Option<FileStamp>) -> Result<Self> {
        MODEL_FILES.iter().try_for_each(|name| run.file(name).map(drop))?;
        // If there is no checkpoint, the process itself says what to do.
        let weights = checkpoint.map(|_| sha256_of_file(&run.path.join(MODEL_FILE)));
        let weights = weights.transpose()?.unwrap_or_default();
        let mut command = Command::new(env::current_exe()?);
        command.arg(dream::COMMAND).arg(&run.path).stdin(Stdio::piped());
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let stdout = BufReader::new(child.stdout.take().expect("stdout is piped"));
        let stderr = child.stderr.take().expect("stderr is piped");
        let stderr = thread::spawn(|| io::read_to_string(stderr));
        Ok(Self { child, stdout, stderr, checkpoint, weights })
    }

    /// The outer error means that the process has failed. The inner one is the model's own answer.
    fn exchange(&mut self, question: &Question) -> Result<Result<Value, String>> {
        let stdin = self.child.stdin.as_mut().expect("stdin is piped");
        stdin.write_all((serde_json::to_string(question)? + "\n").as_bytes())?;
        let mut line = String::new();
        self.stdout.read_line(&mut line)?;
        Ok(serde_json::from_str(&line)?)
    }

    /// Closes the process's stdin, waits for it to end, and returns the error that it printed.
    fn stop(mut self) -> String {
        let _ = self.child.wait();
        let printed = self.stderr.join().ok().and_then(Result::ok).unwrap_or_default();
        match printed.trim().trim_start_matches("error: ") {
            "" => "the model has stopped; try again".into(),
            cause => cause.into(),
        }
    }
}

#[derive(Deserialize)]
pub struct VideoRequest {
    size: Size,
    rate: Rate,
    /// Each frame is shown for this many steps.
    stride: u8,
    frames: Vec<Frame>,
}

pub fn encode_mp4(request: VideoRequest) -> Result<Vec<u8>> {
    let VideoRequest { size: frame_size, rate, stride, frames } = request;
    let Size { width, height } = frame_size;
    let is_complete = |frame: &Frame| frame.rgb.len() == 3 * frame_size.pixels();
    ensure!(frames.iter().all(is_complete), "a frame is not {frame_size} pixels; reload the page");
    let scale = MIN_VIDEO_SIDE.div_ceil(width.max(height));
    let size = Size::new(width * scale, height * scale);
    let scratch = tempfile::tempdir()?;
    let path = scratch.path().join("dream.mp4");
    let mut video = VideoWriter::for_corpus(&path, size, rate)?;
    let enlarge_row = |row: &[u8]| {
        let wide: Vec<u8> = row.chunks(3).flat_map(|pixel| pixel.repeat(scale as usize)).collect();
        wide.repeat(scale as usize)
    };
    for (index, frame) in (0..).zip(&frames) {
        let rgb: Vec<u8> = frame.rgb.chunks(3 * width as usize).flat_map(enlarge_row).collect();
        let picture = Picture::from_rgb(&rgb, size);
        for repeat in 0..i64::from(stride) {
            video.write(&picture, index * i64::from(stride) + repeat, false)?;
        }
    }
    video.finish()?;
    fs_err::read(path).context("the video has gone; try again")
}
