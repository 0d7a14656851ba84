//! Monitors each of the game's playback streams, on PulseAudio or on PipeWire's server for it.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    rc::Rc,
    time::{Duration, Instant},
};

use anyhow::{Context as _, Result, anyhow, ensure};
use libpulse_binding::{
    callbacks::ListResult,
    context::{self, Context, subscribe::InterestMaskSet},
    def::BufferAttr,
    mainloop::standard::Mainloop,
    operation::{self, Operation},
    proplist::{
        Proplist,
        properties::{APPLICATION_PROCESS_BINARY, APPLICATION_PROCESS_ID},
    },
    sample::{Format, Spec},
    stream::{self, PeekResult, Stream},
    time::MicroSeconds,
};
use playtrace_schemas::audio::{SAMPLE_RATE, SILENCE, Sample};

use super::{AudioChunk, AudioSource, samples_from};
use crate::system::{clock, process};

const NO_SERVER: &str =
    "no sound server answers; start PulseAudio, or PipeWire with pipewire-pulse";
const SPEC: Spec = Spec { format: Format::F32le, channels: 2, rate: SAMPLE_RATE as u32 };
/// The server sends 20 ms at a time.
const FRAGMENT_BYTES: u32 = SPEC.rate / 50 * size_of::<Sample>() as u32;
const SERVER_TIMEOUT: Duration = Duration::from_secs(3);
/// A program that keeps changing its volume makes us list the streams no more often than this.
const MIN_LISTING_INTERVAL: Duration = Duration::from_millis(100);

/// The fields drop in this order: the streams, their connection, and its loop.
pub struct StreamMonitor {
    /// The monitors, by the index of the playback stream that each is on.
    monitors: BTreeMap<u32, Monitor>,
    context: Context,
    mainloop: Mainloop,
    game: Game,
    /// Set when the playback streams must be listed again.
    is_stale: Rc<Cell<bool>>,
    listed: Option<Instant>,
}

struct Monitor {
    stream: Stream,
    /// Whether its playback stream was still there after the monitor had connected. PipeWire may
    /// connect a monitor whose target has gone to the default source, which is a microphone.
    is_confirmed: bool,
}

/// What a client of the server says about its process.
#[derive(Clone)]
struct Owner {
    pid: u32,
    executable: String,
}

struct Game {
    pid: u32,
    /// The id that the process has inside its sandbox, which is the one that it tells the server.
    inner_pid: u32,
    executable: String,
}

impl StreamMonitor {
    pub fn open(pid: u32) -> Result<Self> {
        let executable =
            process::executable_name(pid).context("the game's process is not ours to see")?;
        let game = Game { pid, inner_pid: process::inner_pid(pid).unwrap_or(pid), executable };
        let mainloop = Mainloop::new().context(NO_SERVER)?;
        let mut context = Context::new(&mainloop, "playtrace").context(NO_SERVER)?;
        // libpulse returns -1 for any failure, which its binding would word as "Access denied".
        context.connect(None, context::FlagSet::NOAUTOSPAWN, None).ok().context(NO_SERVER)?;
        let is_stale = Rc::new(Cell::new(true));
        let mut monitor =
            Self { monitors: BTreeMap::new(), context, mainloop, game, is_stale, listed: None };
        monitor.run_until(|context| context.get_state() == context::State::Ready)?;
        let is_stale = monitor.is_stale.clone();
        monitor.context.set_subscribe_callback(Some(Box::new(move |_, _, _| is_stale.set(true))));
        let subscribing = monitor.context.subscribe(InterestMaskSet::SINK_INPUT, |_| {});
        monitor.finish(subscribing)?;
        Ok(monitor)
    }

    /// Waits for the server to send something, and handles it.
    fn iterate(&mut self, timeout: Duration) -> Result<()> {
        self.mainloop.prepare(Some(MicroSeconds(timeout.as_micros() as u64)))?;
        self.mainloop.poll()?;
        self.mainloop.dispatch()?;
        ensure!(self.context.get_state().is_good(), NO_SERVER);
        Ok(())
    }

    fn run_until(&mut self, is_done: impl Fn(&Context) -> bool) -> Result<()> {
        let began = Instant::now();
        while !is_done(&self.context) {
            ensure!(began.elapsed() < SERVER_TIMEOUT, NO_SERVER);
            self.iterate(SERVER_TIMEOUT)?;
        }
        Ok(())
    }

    fn finish<T: ?Sized>(&mut self, operation: Operation<T>) -> Result<()> {
        self.run_until(|_| operation.get_state() != operation::State::Running)
    }

    /// Returns the indices of the game's playback streams.
    fn list_game_streams(&mut self) -> Result<Vec<u32>> {
        // A stream of PipeWire's own protocol leaves it to its client to name the process.
        let clients = Rc::new(RefCell::new(BTreeMap::new()));
        let found = clients.clone();
        self.finish(self.context.introspect().get_client_info_list(move |result| {
            if let ListResult::Item(client) = result {
                found.borrow_mut().insert(client.index, Owner::from_properties(&client.proplist));
            }
        }))?;
        let streams = Rc::new(RefCell::new(Vec::new()));
        let found = streams.clone();
        self.finish(self.context.introspect().get_sink_input_info_list(move |result| {
            if let ListResult::Item(stream) = result {
                let of_client = || clients.borrow().get(&stream.client?)?.clone();
                let owner = Owner::from_properties(&stream.proplist).or_else(of_client);
                found.borrow_mut().extend(owner.map(|owner| (stream.index, owner)));
            }
        }))?;
        let own = streams.take().into_iter().filter(|(_, owner)| self.game.is(owner));
        Ok(own.map(|(index, _)| index).collect())
    }

    /// Starts a monitor on each new stream of the game, and ends those whose stream has gone.
    fn update_monitors(&mut self) -> Result<()> {
        self.is_stale.set(false);
        self.listed = Some(Instant::now());
        let connected = self.monitors.iter().filter(|(_, monitor)| monitor.is_ready());
        let connected: Vec<u32> = connected.map(|(&index, _)| index).collect();
        let indices = self.list_game_streams()?;
        self.monitors.retain(|index, monitor| indices.contains(index) && !monitor.has_ended());
        for index in indices {
            match self.monitors.get_mut(&index) {
                Some(monitor) => monitor.is_confirmed |= connected.contains(&index),
                None => drop(self.monitors.insert(index, Monitor::open(&mut self.context, index)?)),
            }
        }
        Ok(())
    }
}

impl AudioSource for StreamMonitor {
    fn poll(&mut self, timeout: Duration) -> Result<Vec<AudioChunk>> {
        // The server ends a monitor when its stream moves to another device, such as headphones.
        let needs_listing = |monitor: &Monitor| !monitor.is_confirmed || monitor.has_ended();
        let is_due = self.listed.is_none_or(|listed| listed.elapsed() >= MIN_LISTING_INTERVAL);
        if is_due && (self.is_stale.get() || self.monitors.values().any(needs_listing)) {
            self.update_monitors()?;
        }
        self.iterate(timeout)?;
        let received_ns = clock::now_ns();
        let mut chunks = Vec::new();
        for (&stream, monitor) in &mut self.monitors {
            let samples = monitor.read()?;
            chunks.extend((!samples.is_empty()).then_some(AudioChunk {
                stream,
                received_ns,
                samples,
            }));
        }
        Ok(chunks)
    }
}

impl Monitor {
    fn open(context: &mut Context, playback_stream: u32) -> Result<Self> {
        const REFUSED: &str = "the sound server refuses to monitor the game's stream";
        let mut properties = Proplist::new().context(REFUSED)?;
        properties.set_str("node.dont-fallback", "true").map_err(|()| anyhow!(REFUSED))?;
        let stream =
            Stream::new_with_proplist(context, "The game's sound", &SPEC, None, &mut properties);
        let mut stream = stream.context(REFUSED)?;
        stream.set_monitor_stream(playback_stream).context(REFUSED)?;
        let any = u32::MAX;
        let buffer = BufferAttr {
            fragsize: FRAGMENT_BYTES,
            maxlength: any,
            tlength: any,
            prebuf: any,
            minreq: any,
        };
        let flags = stream::FlagSet::ADJUST_LATENCY | stream::FlagSet::DONT_MOVE;
        stream.connect_record(None, Some(&buffer), flags).context(REFUSED)?;
        Ok(Self { stream, is_confirmed: false })
    }

    fn is_ready(&self) -> bool {
        self.stream.get_state() == stream::State::Ready
    }

    fn has_ended(&self) -> bool {
        !self.stream.get_state().is_good()
    }

    fn read(&mut self) -> Result<Vec<Sample>> {
        let mut samples = Vec::new();
        while self.is_confirmed && self.is_ready() {
            match self.stream.peek()? {
                PeekResult::Empty => break,
                PeekResult::Hole(bytes) => {
                    samples.resize(samples.len() + bytes / size_of::<Sample>(), SILENCE)
                }
                PeekResult::Data(bytes) => samples.extend(samples_from(bytes)),
            }
            self.stream.discard()?;
        }
        Ok(samples)
    }
}

impl Owner {
    fn from_properties(properties: &Proplist) -> Option<Self> {
        let pid = properties.get_str(APPLICATION_PROCESS_ID)?.parse().ok()?;
        Some(Self { pid, executable: properties.get_str(APPLICATION_PROCESS_BINARY)? })
    }
}

impl Game {
    /// Whether a stream's owner is the game, or a helper of the same executable, as engines built on
    /// Chromium have. A browser that the game has opened is neither.
    fn is(&self, owner: &Owner) -> bool {
        owner.executable == self.executable
            && (owner.pid == self.inner_pid || process::descends_from(owner.pid, self.pid))
    }
}
