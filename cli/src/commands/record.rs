//! `record` and `doctor`.

use std::{collections::BTreeMap, ffi::OsString, path::PathBuf, time::Duration};

use anyhow::{Context, Result, ensure};
use clap::{ArgGroup, Args};
use indicatif::DecimalBytes;
use playtrace_cli::{
    output::{Facts, Format},
    seconds, stop_flag,
    terminal::Terminal,
    unblocking::Unblocking,
};
use playtrace_recorder::{
    Backend, Encoder, Request, Settings,
    doctor::{self, Status},
};
use playtrace_schemas::{
    Rate, Size,
    summary::{RecordingSummary, Summary},
};
use playtrace_util::progress::Progress;

use crate::describe::{self, duration};

#[derive(Args)]
#[command(group(ArgGroup::new("subject").required(true).args(["window", "screen", "watch", "command"])))]
pub struct RecordArgs {
    /// Record the window with this id, or with this in its title
    #[arg(long, value_name = "TITLE|ID")]
    window: Option<String>,
    /// Record the whole screen, while the window that has focus now keeps it
    #[arg(long)]
    screen: bool,
    /// Wait for the games in the config, and record each while it is open
    #[arg(long, conflicts_with = "game")]
    pub watch: bool,
    /// With --screen: keep frames and input whatever has focus, passwords included
    #[arg(long, conflicts_with_all = ["window", "watch", "command"])]
    all_input: bool,
    /// The recording's own folder, new or empty; with --watch, a folder to put recordings in
    #[arg(long, value_name = "DIR", required_unless_present = "watch")]
    out: Option<PathBuf>,
    /// Stop after this many seconds [default: at Ctrl-C, or when the window closes]
    #[arg(long, value_name = "S", value_parser = seconds)]
    pub duration: Option<Duration>,
    /// Frames to capture a second [default: 30]
    #[arg(long, value_name = "N")]
    fps: Option<Rate>,
    /// Stretch frames to this size [default: the window's, halved if over 1920x1200]
    #[arg(long, value_name = "WxH")]
    size: Option<Size>,
    /// The game's name, or a profile whose chats and masks are added to the team's and the built-in ones [default: its program's name]
    #[arg(long, value_name = "NAME|FILE.toml")]
    game: Option<String>,
    /// Who is playing
    #[arg(long, value_name = "ID")]
    tester: Option<String>,
    /// What they were asked to do
    #[arg(long, value_name = "TEXT")]
    task: Option<String>,
    #[command(flatten)]
    machine: MachineArgs,
    /// Start this game and record its window; it is asked to quit when the recording ends
    #[arg(last = true, value_name = "GAME")]
    command: Vec<OsString>,
}

impl RecordArgs {
    pub fn settings(&self) -> Result<Settings> {
        let mut settings = self.machine.settings(self.watch)?;
        settings.fps = self.fps.unwrap_or(settings.fps);
        settings.size = self.size.or(settings.size);
        settings.tester = self.tester.clone().or(settings.tester);
        settings.task = self.task.clone().or(settings.task);
        settings.folder = self.out.clone().unwrap_or(settings.folder);
        Ok(settings)
    }

    pub fn into_options(self) -> Result<playtrace_recorder::Options> {
        let settings = self.settings()?;
        let request = match self.window {
            Some(query) => Request::Window(query),
            None if self.screen => Request::Screen { all_input: self.all_input },
            None => Request::Launch(self.command),
        };
        let (out, duration, game) = (settings.folder.clone(), self.duration, self.game);
        Ok(playtrace_recorder::Options { request, out, duration, game, settings })
    }
}

#[derive(Args)]
pub struct DoctorArgs {
    /// Measure sync for this many seconds; drift needs a minute or more
    #[arg(long, value_name = "S", value_parser = seconds, default_value = "8")]
    pub duration: Duration,
    #[command(flatten)]
    pub machine: MachineArgs,
}

#[derive(Args)]
pub struct MachineArgs {
    /// The team's settings and games [default: playtrace.toml, here or beside playtrace]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// x11, windows or portable [default: the best for this system]
    #[arg(long, value_name = "NAME")]
    backend: Option<Backend>,
    /// nvenc, amf, qsv, vaapi, videotoolbox or software [default: the first that works]
    #[arg(long, value_name = "NAME")]
    encoder: Option<Encoder>,
}

impl MachineArgs {
    pub fn settings(&self, needs_config: bool) -> Result<Settings> {
        if needs_config && self.config.is_none() {
            default_config()?;
        }
        let mut settings = Settings::load(self.config.as_deref())?;
        settings.backend = self.backend.or(settings.backend);
        settings.encoder = self.encoder.or(settings.encoder);
        Ok(settings)
    }
}

pub fn default_config() -> Result<PathBuf> {
    Settings::find_file()?.with_context(|| {
        let name = Settings::FILE;
        format!("there is no {name} here or beside playtrace; give your team's with --config FILE")
    })
}

pub fn run(args: RecordArgs, format: Format) -> Result<()> {
    if args.watch { watch(&args, format) } else { record(&args.into_options()?, format) }
}

fn record(options: &playtrace_recorder::Options, format: Format) -> Result<()> {
    let terminal = Unblocking::default();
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
        &*stop_flag()?,
        &Unblocking::default(),
    )?;
    let recordings: Vec<String> =
        folders.iter().map(|folder| folder.display().to_string()).collect();
    format.print(&BTreeMap::from([("recordings", &recordings)]), |_| match recordings.is_empty() {
        true => "no listed game was played".into(),
        false => recordings.join("\n"),
    })
}

pub fn doctor(args: &DoctorArgs, format: Format) -> Result<()> {
    let settings = args.machine.settings(false)?;
    let report =
        playtrace_recorder::doctor::examine(&settings, args.duration, &Terminal::default());
    format.print(&report, describe_checkup)?;
    ensure!(report.failures() == 0, "checks that failed: {}", report.failures());
    Ok(())
}

fn describe_checkup(report: &doctor::Report) -> String {
    let mut facts = Facts::default();
    for check in &report.checks {
        let status = match check.status {
            Status::Ok => "ok",
            Status::Warning => "WARNING",
            Status::Failed => "FAILED",
        };
        facts.add(check.name, format_args!("{status:<9}{}", check.detail));
    }
    if !report.programs.is_empty() {
        facts.add("open programs", report.programs.join(", "));
    }
    facts.text()
}

pub fn describe_recording(summary: &RecordingSummary) -> String {
    let RecordingSummary { manifest, counts, .. } = summary;
    let mut facts = Facts::default();
    facts.add("recording", &manifest.id).add("game", &manifest.game);
    for (label, value) in [("tester", &manifest.tester), ("task", &manifest.task)] {
        if let Some(value) = value {
            facts.add(label, value);
        }
    }
    let (length, recorded) = (duration(summary.seconds), duration(summary.recorded_seconds));
    let ending = if summary.finished { "" } else { "; cut off, or still recording" };
    facts.add("length", format_args!("{length}, of which {recorded} were recorded{ending}"));
    if summary.stalled_seconds > 0.0 {
        let stalled = duration(summary.stalled_seconds);
        facts.add("stalled", format_args!("for {stalled}, in which no frame was captured"));
    }
    if let Some(size) = manifest.size.or(summary.window) {
        facts.add(
            "video",
            format_args!("{size} at {} fps, {}", manifest.fps, DecimalBytes(summary.video_bytes)),
        );
    }
    for (label, count) in [
        ("marks", counts.marks),
        ("discards", counts.discards),
        ("pad presses", counts.pad_presses),
    ] {
        if count > 0 {
            facts.add(label, count);
        }
    }
    let (kept, unchanged, dropped) =
        (counts.frames_kept, counts.frames_unchanged, counts.frames_dropped);
    facts
        .add("frames", format_args!("{kept} kept, {unchanged} unchanged, {dropped} dropped"))
        .add(
            "presses",
            format_args!("{} of keys, {} of buttons", counts.key_presses, counts.button_presses),
        )
        .add(
            "motion",
            format_args!(
                "{} events, in all {:.0} right and {:.0} down",
                counts.motion_events, counts.mouse_dx, counts.mouse_dy
            ),
        )
        .text()
}
