//! `playtrace record`.

use std::{collections::BTreeMap, ffi::OsString, path::PathBuf, time::Duration};

use anyhow::{Result, ensure};
use clap::{ArgGroup, Args};
use playtrace_cli::{output::Format, parse_seconds, stop_flag, terminal::NonBlockingTerminal};
use playtrace_recorder::{RecordOptions, Settings, TargetRequest};
use playtrace_schemas::{
    Rate, Size,
    summary::{RecordingSummary, Summary},
};
use playtrace_util::progress::Progress;

use crate::{args::MachineArgs, describe};

#[derive(Args)]
#[command(group(ArgGroup::new("subject").required(true).args(["window", "screen", "watch", "command"])))]
pub struct RecordArgs {
    /// Record the window that has this id, or this text in its title
    #[arg(long, value_name = "TITLE|ID")]
    window: Option<String>,
    /// Record the whole screen, but only while the window that now has focus is focused
    #[arg(long)]
    screen: bool,
    /// Wait for the games in the config, and record each while it is open
    #[arg(long, conflicts_with = "game")]
    watch: bool,
    /// With --screen: record whichever window has focus, including passwords typed there
    #[arg(long, conflicts_with_all = ["window", "watch", "command"])]
    all_input: bool,
    /// A new or empty folder for the recording; with --watch, the folder that will hold all recordings
    #[arg(long, value_name = "DIR", required_unless_present = "watch")]
    out: Option<PathBuf>,
    /// Stop after this many seconds [default: at Ctrl-C, or when the window closes]
    #[arg(long, value_name = "S", value_parser = parse_seconds)]
    duration: Option<Duration>,
    /// Frames to capture per second [default: 30]
    #[arg(long, value_name = "N")]
    fps: Option<Rate>,
    /// Stretch frames to this size [default: the window's, halved if over 1920x1200]
    #[arg(long, value_name = "WxH")]
    size: Option<Size>,
    /// The game's name, or a profile file whose chats and masks apply as well as the team's and the built-in ones [default: the name of the game's program]
    #[arg(long, value_name = "NAME|FILE.toml")]
    game: Option<String>,
    /// Who is playing
    #[arg(long, value_name = "ID")]
    tester: Option<String>,
    /// What the tester was asked to do
    #[arg(long, value_name = "TEXT")]
    task: Option<String>,
    /// Consent to recording the game's own sound, which the config asks for with `game_audio = true`
    #[arg(long, conflicts_with = "all_input")]
    audio: bool,
    #[command(flatten)]
    machine: MachineArgs,
    /// Start this game and record its window; the game is asked to quit when the recording ends
    #[arg(last = true, value_name = "GAME")]
    command: Vec<OsString>,
}

impl RecordArgs {
    fn settings(&self) -> Result<Settings> {
        let mut settings = self.machine.settings(self.watch)?;
        settings.fps = self.fps.unwrap_or(settings.fps);
        settings.size = self.size.or(settings.size);
        settings.tester = self.tester.clone().or(settings.tester);
        settings.task = self.task.clone().or(settings.task);
        settings.folder = self.out.clone().unwrap_or(settings.folder);
        ensure!(
            settings.game_audio || !self.audio,
            "the team's settings do not ask for sound; put `game_audio = true` in {}, or leave out --audio",
            Settings::FILE
        );
        settings.consents_to_audio = self.audio;
        Ok(settings)
    }

    fn into_options(self) -> Result<RecordOptions> {
        let settings = self.settings()?;
        let request = match self.window {
            Some(query) => TargetRequest::Window(query),
            None if self.screen => TargetRequest::Screen { all_input: self.all_input },
            None => TargetRequest::Launch(self.command),
        };
        let out = settings.folder.clone();
        Ok(RecordOptions { request, out, duration: self.duration, game: self.game, settings })
    }
}

pub fn run(args: RecordArgs, format: Format) -> Result<()> {
    if args.watch { watch(&args, format) } else { record(&args.into_options()?, format) }
}

fn record(options: &RecordOptions, format: Format) -> Result<()> {
    let terminal = NonBlockingTerminal::default();
    playtrace_recorder::record(options, &*stop_flag()?, &terminal)?;
    let summary = RecordingSummary::read(&options.out)?;
    if summary.counts.frames_kept + summary.counts.discards == 0 {
        terminal.warn("nothing was kept, as the game never had focus; click on it next time");
    }
    if summary.counts.frames_dropped > 0 {
        terminal.warn(
            "the encoder fell behind and dropped frames; a smaller --size or --fps is lighter",
        );
    }
    drop(terminal);
    format.print(&Summary::Recording(summary.into()), describe::summary)
}

fn watch(args: &RecordArgs, format: Format) -> Result<()> {
    let folders = playtrace_recorder::watch(
        &args.settings()?,
        args.duration,
        None,
        &*stop_flag()?,
        &NonBlockingTerminal::default(),
    )?;
    let recordings: Vec<String> =
        folders.iter().map(|folder| folder.display().to_string()).collect();
    format.print(&BTreeMap::from([("recordings", &recordings)]), |_| match recordings.is_empty() {
        true => "no listed game was played".into(),
        false => recordings.join("\n"),
    })
}
