//! The simulator protocol of `docs/playing.md`: lines of JSON over a child's standard streams.

use std::{
    collections::BTreeMap,
    io::{BufRead, BufReader, Read, Write},
    process::{Child, ChildStdin, ChildStdout, Stdio},
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use playtrace_schemas::{Mode, Rate, Size, limits::SIDE, protocol::policy::Input};
use playtrace_util::progress::Progress;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::launch::Launcher;

const VERSION: u32 = 1;
const MAX_LINE: u64 = 1 << 20;
/// A simulator has this long to quit once its input has closed.
const QUIT_TIMEOUT: Duration = Duration::from_secs(5);
const SLOW_REPLY: Duration = Duration::from_secs(10);

#[derive(Deserialize)]
pub struct Greeting {
    protocol: u32,
    pub rate: Rate,
    width: u32,
    height: u32,
    #[serde(default)]
    pub state: Vec<String>,
    #[serde(default)]
    pub task: String,
    /// The game's name, for a recording of it.
    #[serde(default)]
    pub game: String,
    /// Whether the simulator has a bot that can give advice.
    #[serde(default)]
    pub teacher: bool,
}

impl Greeting {
    pub fn size(&self) -> Size {
        Size::new(self.width, self.height)
    }
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Request<'a> {
    Reset(u64),
    Step { held: &'a [String], mouse: [f32; 2], axes: BTreeMap<&'a String, f32> },
}

impl<'a> Request<'a> {
    pub fn step(input: &'a Input, axes: &'a [String]) -> Self {
        let axes = axes.iter().zip(input.axes.iter().copied()).collect();
        Self::Step { held: &input.held, mouse: input.mouse, axes }
    }
}

/// What the reply to a request must have, besides the reward and the state.
#[derive(Clone, Copy, Serialize)]
pub struct Wanted {
    pub picture: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub advice: bool,
}

/// The input that the simulator's teacher would give next.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Advice {
    pub held: Vec<String>,
    pub mouse: [f32; 2],
    pub axes: BTreeMap<String, f32>,
}

impl Advice {
    pub fn request(&self) -> Request<'_> {
        let axes = self.axes.iter().map(|(name, value)| (name, *value)).collect();
        Request::Step { held: &self.held, mouse: self.mouse, axes }
    }
}

#[derive(Deserialize)]
pub struct Reply<'a> {
    pub reward: f64,
    pub done: bool,
    #[serde(default)]
    pub state: Vec<Option<f64>>,
    pub pointer: Option<[f32; 2]>,
    pub mode: Option<Mode>,
    pub advice: Option<Advice>,
    #[serde(skip)]
    pub bgra: Option<&'a [u8]>,
}

pub struct Connection {
    pub greeting: Greeting,
    simulator: Simulator,
    bgra: Vec<u8>,
}

impl Connection {
    pub fn open(name: &str, launcher: Launcher) -> Result<Self> {
        let mut simulator = Simulator::start(name, launcher)?;
        let greeting: Greeting = simulator.read_line()?;
        let Greeting { protocol, width, height, .. } = greeting;
        ensure!(protocol == VERSION, "{name} speaks protocol {protocol}; have it speak {VERSION}");
        ensure!(
            [width, height].iter().all(|side| (1..=SIDE).contains(side)),
            "{name} has pictures of {width}x{height}; give sides from 1 to {SIDE}"
        );
        Ok(Self { bgra: vec![0; greeting.size().pixels() * 4], greeting, simulator })
    }

    /// Sends `request` and reads the reply, with a picture if one is asked for and play goes on.
    pub fn exchange(&mut self, request: Request, wanted: Wanted) -> Result<Reply<'_>> {
        #[derive(Serialize)]
        struct Line<'a> {
            #[serde(flatten)]
            request: Request<'a>,
            #[serde(flatten)]
            wanted: Wanted,
        }
        let simulator = &mut self.simulator;
        let line = serde_json::to_string(&Line { request, wanted })? + "\n";
        let sent = simulator.requests.as_mut().map(|pipe| pipe.write_all(line.as_bytes()));
        sent.transpose().with_context(|| simulator.ended_message())?;
        let reply: Reply = simulator.read_line()?;
        let given = reply.state.len();
        let named = self.greeting.state.len();
        ensure!(
            given == 0 || given == named,
            "{} named {named} values of state and gave {given}; give null for one that is unknown",
            simulator.name
        );
        ensure!(
            !wanted.advice || reply.done || reply.advice.is_some(),
            "{} was asked for advice and gave none; give it the fields in docs/playing.md",
            simulator.name
        );
        if !wanted.picture || reply.done {
            return Ok(reply);
        }
        simulator.replies.read_exact(&mut self.bgra).with_context(|| simulator.ended_message())?;
        Ok(Reply { bgra: Some(&self.bgra), ..reply })
    }
}

/// Runs `wait`, and names what is `awaited` if that takes long. This is no error, since a simulator
/// that forgets to flush cannot be told from one that is slow.
pub fn warn_if_slow<T>(awaited: &str, progress: &dyn Progress, wait: impl FnOnce() -> T) -> T {
    thread::scope(|scope| {
        let (_until_done, over) = mpsc::channel::<()>();
        scope.spawn(move || {
            if over.recv_timeout(SLOW_REPLY) == Err(RecvTimeoutError::Timeout) {
                progress.warn(&format!("still waiting for {awaited}; has it been flushed?"));
            }
        });
        wait()
    })
}

struct Simulator {
    name: String,
    process: Child,
    requests: Option<ChildStdin>,
    replies: BufReader<ChildStdout>,
    /// The launcher is kept because it may own the program's temporary files.
    _launcher: Launcher,
}

impl Simulator {
    fn start(name: &str, mut launcher: Launcher) -> Result<Self> {
        let started = launcher.command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let program = launcher.command.get_program().display();
        let mut process =
            started.with_context(|| format!("cannot start {program}; {}", launcher.remedy))?;
        let replies = BufReader::new(process.stdout.take().context("its output is piped")?);
        let requests = process.stdin.take();
        Ok(Self { name: name.into(), process, requests, replies, _launcher: launcher })
    }

    fn read_line<T: DeserializeOwned>(&mut self) -> Result<T> {
        let mut line = Vec::new();
        self.replies.by_ref().take(MAX_LINE).read_until(b'\n', &mut line)?;
        ensure!(!line.is_empty(), self.ended_message());
        serde_json::from_slice(line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line))
            .with_context(|| format!("{} wrote {}", self.name, describe_bad_line(&line)))
    }

    fn ended_message(&self) -> String {
        format!("{} ended before its time; any reason that it gave is above", self.name)
    }
}

impl Drop for Simulator {
    fn drop(&mut self) {
        self.requests = None;
        let asked = Instant::now();
        while matches!(self.process.try_wait(), Ok(None)) && asked.elapsed() < QUIT_TIMEOUT {
            thread::sleep(Duration::from_millis(10));
        }
        // Both calls fail only if the process has gone.
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

/// Describes a line that cannot be parsed, and gives the remedy.
fn describe_bad_line(line: &[u8]) -> String {
    let start = String::from_utf8_lossy(&line[..line.len().min(80)]);
    let start = start.trim_end();
    if start.starts_with('{') {
        format!("{start:?}, which is not the protocol; give it the fields in docs/playing.md")
    } else if start.contains(['\0', char::REPLACEMENT_CHARACTER]) {
        "bytes where a line was due; send a picture only when asked, and of the size in the greeting"
            .into()
    } else {
        format!("{start:?}, which is not the protocol; send its other output to standard error")
    }
}
