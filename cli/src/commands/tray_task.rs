//! `playtrace tray-task`, the hidden command that does the tray app's work.
//!
//! Each task is a process of its own, so that a crash or a graphics driver's memory never stays with
//! the app. [`playtrace_schemas::protocol::tray`] says how the two talk.

use std::{
    io::{Write, stdin, stdout},
    net::{Ipv4Addr, SocketAddr},
    path::{Path, PathBuf},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
        mpsc::{self, Sender},
    },
    thread,
    time::Duration,
};

use anyhow::Result;
use clap::Args;
use playtrace_cli::{output::error_line, stop_flag};
use playtrace_curator::typing::has_unreviewed_typing;
use playtrace_recorder::{Remote, consent::Enrolment};
use playtrace_schemas::protocol::tray::{Report, Request, Task};
use playtrace_storage::queue::{Permission, Queue};
use playtrace_studio::Studio;
use playtrace_util::progress::Progress;

const ANY_LOOPBACK_PORT: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 0);
/// A page that has asked for nothing for this long is taken to be closed.
const PAGE_TIMEOUT: Duration = Duration::from_secs(30 * 60);

#[derive(Args)]
pub struct TrayTaskArgs {
    /// The task, as JSON
    task: String,
    #[arg(long)]
    config: PathBuf,
}

pub fn run(args: &TrayTaskArgs) -> Result<()> {
    let result = run_task(serde_json::from_str(&args.task)?, &args.config);
    result.inspect_err(|cause| {
        report(Report::Trouble(error_line(&format!("{cause:#}")).replacen("error: ", "", 1)));
    })
}

fn run_task(task: Task, config: &Path) -> Result<()> {
    let stop = stop_flag()?;
    let (sender, requests) = mpsc::channel();
    if let Task::Record { is_paused } = task {
        sender.send(Request::SetPaused(is_paused))?;
    }
    let own_stop = stop.clone();
    thread::spawn(move || listen(&sender, &own_stop));

    let enrolment = Enrolment::read(config)?;
    match task {
        Task::Setup => {
            let on_change = || report(Report::ConsentChanged);
            serve(Studio::bind_setup(config, on_change, ANY_LOOPBACK_PORT)?, &stop)
        }
        Task::Studio => serve(Studio::bind(&[enrolment.team.folder], ANY_LOOPBACK_PORT)?, &stop),
        Task::Record { .. } => {
            let remote = Remote::new(requests, report);
            playtrace_recorder::watch(&enrolment.settings()?, None, Some(&remote), &stop, &Silent)
                .map(drop)
        }
        Task::Upload { is_asked_for } => upload(&enrolment, is_asked_for, stop),
    }
}

/// Passes the app's requests on, and stops the task once the app has closed its stdin.
fn listen(requests: &Sender<Request>, stop: &AtomicBool) {
    for line in stdin().lines().map_while(Result::ok) {
        // Only the recorder takes requests.
        let _ = serde_json::from_str(&line).map(|request| requests.send(request));
    }
    stop.store(true, Ordering::Relaxed);
}

fn report(report: Report) {
    let line = serde_json::to_string(&report).expect("a report is plain data");
    // The app has gone if this fails, and the task is about to end.
    let _ = writeln!(stdout(), "{line}");
}

fn serve(studio: Studio, stop: &AtomicBool) -> Result<()> {
    report(Report::Address(studio.url()));
    studio.with_idle_timeout(PAGE_TIMEOUT).serve(stop)
}

fn upload(enrolment: &Enrolment, is_asked_for: bool, stop: Arc<AtomicBool>) -> Result<()> {
    // A game has started, and must have the network at once. The next upload goes on from here.
    thread::spawn(move || {
        while !stop.load(Ordering::Relaxed) {
            thread::sleep(Duration::from_millis(100));
        }
        std::process::exit(0);
    });
    let permission = match (is_asked_for, enrolment.uploads_automatically()) {
        (true, _) => Permission::AskedFor,
        (false, true) => Permission::Automatic,
        (false, false) => Permission::None,
    };
    let queue = Queue {
        settings: &enrolment.upload,
        permission,
        needs_review: &has_unreviewed_typing,
        progress: &UploadProgress::default(),
    };
    queue.run(&enrolment.settings()?.folder).map(|status| report(Report::Queue(status)))
}

/// The recorder tells its [`Remote`] of each trouble. What is left are notes, and mere suspicions.
struct Silent;

impl Progress for Silent {
    fn note(&self, _: &str) {}
    fn warn(&self, _: &str) {}
}

/// The units of the current stage that are done, and their total.
#[derive(Default)]
struct UploadProgress(Mutex<[u64; 2]>);

impl UploadProgress {
    fn update(&self, change: impl FnOnce(&mut [u64; 2])) {
        let mut units = self.0.lock().expect("nothing panics while holding it");
        change(&mut units);
        report(Report::Uploading((100 * units[0] / units[1].max(1)).min(100) as u8));
    }
}

impl Progress for UploadProgress {
    fn stage(&self, _: &str, done: u64, total: u64) {
        self.update(|units| *units = [done, total]);
    }

    fn advance(&self, _: &str) {
        self.update(|[done, _]| *done += 1);
    }

    fn note(&self, _: &str) {}

    fn warn(&self, message: &str) {
        report(Report::Trouble(message.into()));
    }
}
