//! Hears the game through WASAPI's process loopback.

use std::{
    collections::{HashMap, VecDeque},
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow, ensure};
use playtrace_schemas::audio::SAMPLE_RATE;
use wasapi::{
    AudioCaptureClient, AudioClient, DeviceEnumerator, Direction, Handle, SampleType, SessionState,
    StreamMode, WaveFormat,
};

use super::{AudioChunk, AudioSource, samples_from};
use crate::{
    system::{clock, process},
    win32::top_level::executable_of,
};

const UNAVAILABLE: &str = "Windows does not give the game's own sound; update to Windows 11, or to the \
    last release of Windows 10";
/// The buffer holds half a second, in units of 100 ns.
const BUFFER_DURATION: i64 = 5_000_000;
/// Sound is held back this long, until we know that no other program was in it.
const CHECK_INTERVAL: Duration = Duration::from_millis(80);

pub struct ProcessLoopback {
    capture: AudioCaptureClient,
    has_data: Handle,
    /// Capture stops when this is dropped.
    _client: AudioClient,
    unchecked: Vec<AudioChunk>,
    checked: Instant,
    tree: ProcessTree,
}

/// Process loopback also hears every program that the game has started, such as a browser.
struct ProcessTree {
    game: u32,
    /// For each process that has a sound session, its executable if it is such a program.
    strangers: HashMap<u32, Option<String>>,
}

impl ProcessLoopback {
    pub fn open(pid: u32) -> Result<Self> {
        // This fails only on a thread that has joined COM already.
        let _ = wasapi::initialize_mta();
        let mut tree = ProcessTree { game: pid, strangers: HashMap::new() };
        // `false` would give everything but the game.
        let include_tree = true;
        let unavailable = |cause| anyhow!("{UNAVAILABLE} ({cause})");
        let mut client =
            AudioClient::new_application_loopback_client(pid, include_tree).map_err(unavailable)?;
        tree.ensure_only_the_game_plays()?;
        let format = WaveFormat::new(32, 32, &SampleType::Float, SAMPLE_RATE as usize, 2, None);
        let mode =
            StreamMode::EventsShared { autoconvert: true, buffer_duration_hns: BUFFER_DURATION };
        client.initialize_client(&format, &Direction::Capture, &mode).map_err(unavailable)?;
        let has_data = client.set_get_eventhandle()?;
        let capture = client.get_audiocaptureclient()?;
        client.start_stream()?;
        Ok(Self {
            capture,
            has_data,
            _client: client,
            unchecked: Vec::new(),
            checked: Instant::now(),
            tree,
        })
    }
}

impl AudioSource for ProcessLoopback {
    fn poll(&mut self, timeout: Duration) -> Result<Vec<AudioChunk>> {
        // A timeout means only that the game is silent.
        let _ = self.has_data.wait_for_event(timeout.as_millis() as u32);
        let mut samples = Vec::new();
        while self.capture.get_next_packet_size()?.is_some_and(|size| size > 0) {
            let mut bytes = VecDeque::new();
            let is_silent = self.capture.read_from_device_to_deque(&mut bytes)?.flags.silent;
            let packet = samples_from(bytes.make_contiguous());
            samples.extend(packet.map(|sample| if is_silent { [0.0; 2] } else { sample }));
        }
        let received_ns = clock::now_ns();
        self.unchecked.extend((!samples.is_empty()).then_some(AudioChunk {
            stream: 0,
            received_ns,
            samples,
        }));
        if self.checked.elapsed() < CHECK_INTERVAL {
            return Ok(Vec::new());
        }
        self.checked = Instant::now();
        self.tree.ensure_only_the_game_plays()?;
        Ok(std::mem::take(&mut self.unchecked))
    }
}

impl ProcessTree {
    fn ensure_only_the_game_plays(&mut self) -> Result<()> {
        let game = self.game;
        // A process that has no session now is forgotten, since its id may be used again.
        let mut known = std::mem::take(&mut self.strangers);
        for device in &DeviceEnumerator::new()?.get_device_collection(&Direction::Render)? {
            let sessions = device?.get_iaudiosessionmanager()?.get_audiosessionenumerator()?;
            for index in 0..sessions.get_count()? {
                let session = sessions.get_session(index)?;
                let pid = session.get_process_id()?;
                let stranger = self.strangers.entry(pid).or_insert_with(|| {
                    if let Some(stranger) = known.remove(&pid) {
                        return stranger;
                    }
                    let other = executable_of(pid)
                        .filter(|name| Some(name) != executable_of(game).as_ref());
                    other.filter(|_| process::descends_from(pid, game))
                });
                if let Some(name) = stranger {
                    ensure!(
                        session.get_state()? == SessionState::Expired,
                        "the game has started {name}, whose sound Windows would mix in; close {name}"
                    );
                }
            }
        }
        Ok(())
    }
}
