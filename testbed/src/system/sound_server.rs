//! A private sound server, whose devices play to nowhere in real time.

use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::process::{ChildGuard, run, wait_for};

/// These replace WirePlumber's own, so that it links streams and looks for no hardware.
const WIREPLUMBER_SCRIPTS: [(&str, &str); 2] =
    [("main", "load_module('metadata')\ndevice_defaults.enable()\n"), ("bluetooth", "")];

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum SoundSystem {
    Pulseaudio,
    Pipewire,
}

/// It listens only on sockets in a folder of its own. Its outputs are `speakers`, which is the
/// default, and `headphones`. Its default input hears whatever is played to `room`.
pub struct SoundServer {
    processes: Vec<ChildGuard>,
    home: TempDir,
}

impl SoundServer {
    pub fn start(system: SoundSystem) -> Result<Self> {
        let mut server = Self { processes: Vec::new(), home: tempfile::tempdir()? };
        match system {
            SoundSystem::Pulseaudio => server.start_part(
                "pulseaudio -n --exit-idle-time=-1 --use-pid-file=no -L module-native-protocol-unix",
                "pulse/native",
            )?,
            SoundSystem::Pipewire => {
                server.start_part("pipewire", "pipewire-0")?;
                for (part, script) in WIREPLUMBER_SCRIPTS {
                    let folder = server.home.path().join(format!("wireplumber/{part}.lua.d"));
                    fs_err::create_dir_all(&folder)?;
                    fs_err::write(folder.join("90-enable-all.lua"), script)?;
                }
                server.start_part("wireplumber", "")?;
                server.start_part("pipewire-pulse", "pulse/native")?;
            }
        }
        wait_for("the sound server", || Ok(server.control("info").is_ok()))?;
        for name in ["speakers", "headphones", "room"] {
            server.control(&format!("load-module module-null-sink sink_name={name} rate=48000"))?;
        }
        for (kind, name) in [("sink", "speakers"), ("source", "room.monitor")] {
            wait_for(name, || {
                let is_set = server.control(&format!("set-default-{kind} {name}")).is_ok();
                Ok(is_set && server.control(&format!("get-default-{kind}"))?.trim() == name)
            })?;
        }
        Ok(server)
    }

    /// Makes `command` use this server and no other.
    pub fn connect<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        let home = self.home.path();
        command
            .env("XDG_RUNTIME_DIR", home)
            .env("XDG_CONFIG_HOME", home)
            .env("XDG_STATE_HOME", home);
        command.env("PULSE_SERVER", format!("unix:{}/pulse/native", home.display()));
        command
            .env("DBUS_SESSION_BUS_ADDRESS", "disabled:")
            .env("DBUS_SYSTEM_BUS_ADDRESS", "disabled:")
    }

    /// Runs `pactl`, and returns what it prints.
    pub fn control(&self, arguments: &str) -> Result<String> {
        let output = run(self.connect(&mut Command::new("pactl")).args(arguments.split(' ')))?;
        Ok(String::from_utf8(output)?)
    }

    pub fn pids(&self) -> impl Iterator<Item = u32> {
        self.processes.iter().map(|process| process.0.id())
    }

    /// Plays one of FFmpeg's sources, such as `sine=f=440`, on `device`, as a program of its own.
    pub fn play(&self, source: &str, device: &str) -> Result<Playback> {
        self.play_with(source, &[format!("--device={device}")])
    }

    /// Plays as a helper of this process would, so that it is the sound of a [`crate::TestWindow`].
    pub fn play_as_game(&self, source: &str) -> Result<Playback> {
        let own = std::env::current_exe()?;
        let name = own.file_name().context("the executable has no name")?.display();
        self.play_with(source, &[format!("--property=application.process.binary={name}")])
    }

    fn play_with(&self, source: &str, options: &[String]) -> Result<Playback> {
        let mut ffmpeg = Command::new("ffmpeg");
        ffmpeg
            .args(["-v", "quiet", "-f", "lavfi", "-i", source])
            .args("-f s16le -ac 2 -ar 48000 -".split(' '));
        let mut ffmpeg = ChildGuard(ffmpeg.stdin(Stdio::null()).stdout(Stdio::piped()).spawn()?);
        let mut player = Command::new("pacat");
        self.connect(&mut player).args(["--rate=48000", "--latency-msec=100"]).args(options);
        let player = player.stdin(ffmpeg.0.stdout.take().context("stdout is piped")?).spawn()?;
        Ok(Playback { _player: ChildGuard(player), _source: ffmpeg })
    }

    /// Starts one of the server's programs, and waits for its `socket`.
    fn start_part(&mut self, words: &str, socket: &str) -> Result<()> {
        let words = Vec::from_iter(words.split(' '));
        let mut command = Command::new(words[0]);
        self.connect(command.args(&words[1..])).env("HOME", self.home.path()).env_remove("DISPLAY");
        let part = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn();
        let part = part.with_context(|| {
            format!("cannot start {}; scripts/test-sound installs it", words[0])
        })?;
        self.processes.insert(0, ChildGuard(part));
        wait_for(words[0], || Ok(self.home.path().join(socket).exists()))
    }
}

/// The sound stops when this is dropped.
pub struct Playback {
    _player: ChildGuard,
    _source: ChildGuard,
}
