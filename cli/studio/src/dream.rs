//! Playing in a world model, which runs as another process, since the studio links no libtorch.

use std::{
    env,
    io::{BufRead, BufReader, Read, Write},
    process::{Child, ChildStdin, ChildStdout, Command, Stdio},
    sync::Mutex,
    thread::{self, JoinHandle},
};

use anyhow::{Context, Result, anyhow, ensure};
use playtrace_media::{Picture, VideoWriter};
use playtrace_schemas::{
    Rate, Size,
    corpus::sha256_of_file,
    document::Document,
    protocol::dream::{self, Frame, Question},
    run::{AUTOENCODER_FILE, HELD_OUT_FILE, Header, MODEL_FILE},
};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    Conflict, locked,
    places::{Kind, Place, Stamp},
};

const NEW_WEIGHTS: Conflict = Conflict("This run has been trained since the page was opened.");
const FILES_READ: [&str; 4] = [Header::FILE, MODEL_FILE, AUTOENCODER_FILE, HELD_OUT_FILE];
/// Players smooth a small video until it is a blur, so its pixels are repeated up to this.
const FILM_SIDE: u32 = 512;

#[derive(Default)]
pub struct State(Mutex<Option<Dreamer>>);

/// It ends when its input closes, and so with the studio.
struct Dreamer {
    child: Child,
    questions: ChildStdin,
    answers: BufReader<ChildStdout>,
    complaints: JoinHandle<String>,
    checkpoint: Option<Stamp>,
    /// A hash of the checkpoint that it has loaded.
    weights: String,
}

#[derive(Deserialize)]
pub struct Request {
    /// The weights that the page was opened with, and whose name it gives to the frames.
    weights: Option<String>,
    #[serde(flatten)]
    question: Question,
}

pub fn ask(place: &Place, Request { weights, question }: &Request) -> Result<Value> {
    place.expect(Kind::Run)?;
    let mut kept = locked(&place.dream.0);
    let checkpoint = place.stamp(MODEL_FILE).ok();
    let is_opening = matches!(question, Question::About);
    // A page that opens gets the newest checkpoint.
    kept.take_if(|it| is_opening && it.checkpoint != checkpoint).map(Dreamer::end);
    let dreamer = match &mut *kept {
        Some(running) => running,
        none => none.insert(Dreamer::start(place, checkpoint)?),
    };
    ensure!(is_opening || weights.as_ref() == Some(&dreamer.weights), NEW_WEIGHTS);
    match dreamer.exchange(question) {
        Ok(answer) => {
            let mut answer = answer.map_err(|cause| anyhow!(cause))?;
            if is_opening {
                answer["weights"] = dreamer.weights.clone().into();
            }
            Ok(answer)
        }
        Err(_) => Err(anyhow!(kept.take().map(Dreamer::end).unwrap_or_default())),
    }
}

impl Dreamer {
    fn start(place: &Place, checkpoint: Option<Stamp>) -> Result<Self> {
        FILES_READ.iter().try_for_each(|name| place.file(name).map(drop))?;
        // With no checkpoint, the process itself says what to do.
        let weights = checkpoint.map(|_| sha256_of_file(&place.folder.join(MODEL_FILE)));
        let weights = weights.transpose()?.unwrap_or_default();
        let mut command = Command::new(env::current_exe()?);
        command.arg(dream::COMMAND).arg(&place.folder);
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let pipes = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
        let ((questions, answers), mut errors) = pipes.expect("they were asked for");
        let complaints = thread::spawn(move || {
            let mut text = String::new();
            let _ = errors.read_to_string(&mut text);
            text
        });
        Ok(Self {
            child,
            questions,
            answers: BufReader::new(answers),
            complaints,
            checkpoint,
            weights,
        })
    }

    fn exchange(&mut self, question: &Question) -> Result<Result<Value, String>> {
        self.questions.write_all((serde_json::to_string(question)? + "\n").as_bytes())?;
        let mut line = String::new();
        self.answers.read_line(&mut line)?;
        Ok(serde_json::from_str(&line)?)
    }

    /// Returns its last words.
    fn end(mut self) -> String {
        drop(self.questions);
        let _ = self.child.wait();
        let said = self.complaints.join().unwrap_or_default();
        match said.trim().trim_start_matches("error: ") {
            "" => "the model has stopped; try again".into(),
            cause => cause.into(),
        }
    }
}

#[derive(Deserialize)]
pub struct Film {
    side: u32,
    rate: Rate,
    /// Each frame shows for so many steps.
    stride: u8,
    frames: Vec<Frame>,
}

/// As MP4.
pub fn film(Film { side, rate, stride, frames }: Film) -> Result<Vec<u8>> {
    let small = Size::new(side, side);
    let is_whole = |frame: &Frame| frame.rgb.len() == 3 * small.pixels();
    ensure!(
        small == small.encodable() && frames.iter().all(is_whole),
        "a picture is not {small}; begin again"
    );
    let (times, folder) = (FILM_SIDE.div_ceil(side) as usize, tempfile::tempdir()?);
    let (path, size) =
        (folder.path().join("film.mp4"), Size::new(side * times as u32, side * times as u32));
    let (mut video, mut steps) = (VideoWriter::for_corpus(&path, size, rate)?, 0..);
    for frame in &frames {
        let widened =
            |row: &[u8]| row.chunks(3).flat_map(|pixel| pixel.repeat(times)).collect::<Vec<_>>();
        let rgb: Vec<u8> = frame
            .rgb
            .chunks(3 * side as usize)
            .flat_map(|row| widened(row).repeat(times))
            .collect();
        let picture = Picture::from_rgb(&rgb, size);
        steps
            .by_ref()
            .take(stride.into())
            .try_for_each(|step| video.write(&picture, step, false))?;
    }
    video.finish()?;
    fs_err::read(path).context("the video has gone; try again")
}
