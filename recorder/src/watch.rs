//! Waits for the listed games, and records each while it is open.

use std::{
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, AtomicU64, Ordering},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use playtrace_desktop::{Desktop, Window, sound::Tune};
use playtrace_schemas::{folder::FolderKind, profile::Profile, protocol::tray::Report};
use playtrace_util::progress::Progress;

use crate::{
    capture::target::CaptureTarget, feedback::alerts::Alerts, input::listener::CarryOver, job::Job,
    record::run_job, remote::Remote, session::set_on_exit, settings::Settings,
};

const POLL_INTERVAL: Duration = Duration::from_millis(250);
const RETRY_INTERVAL: Duration = Duration::from_secs(30);

/// Watches until `stop` is set or the duration is over, and returns the recordings' folders.
/// A recording that fails is reported, and another is begun.
pub fn watch(
    settings: &Settings,
    duration: Option<Duration>,
    remote: Option<&Remote>,
    stop: &AtomicBool,
    progress: &dyn Progress,
) -> Result<Vec<PathBuf>> {
    check_settings(settings)?;
    let desktop = settings.connect(false)?;
    desktop.windows()?;
    let encoder = settings.choose_encoder(progress)?;
    fs_err::create_dir_all(&settings.folder)?;
    let names: Vec<&str> = settings.games.iter().map(|game| &*game.name).collect();
    let waiting = format!("waiting for {}; Ctrl-C stops", names.join(", "));
    progress.note(&waiting);

    let alerts = &Alerts::new(progress, remote, settings.sounds);
    let started = Instant::now();
    let is_over =
        || stop.load(Ordering::Relaxed) || duration.is_some_and(|max| started.elapsed() >= max);
    let mut folders = Vec::new();
    let mut not_before = started;
    let mut carry_over = CarryOver::new(alerts);
    while !is_over() {
        carry_over.drain_gamepads();
        carry_over.take_requests(alerts);
        let found = focused_game(&*desktop, settings)?.filter(|_| Instant::now() >= not_before);
        let Some((game_window, _)) = found else {
            thread::sleep(POLL_INTERVAL);
            continue;
        };
        let profile = &settings.profile_for(Some(&game_window), None);
        let out = &new_folder(&settings.folder, &profile.name);
        let target = CaptureTarget::Window { window: game_window.clone(), game: None };
        // This flag ends only the one recording. `is_over` still reads the caller's.
        let stop = &AtomicBool::new(false);
        let window = &AtomicU64::new(game_window.id);
        let job = Job {
            out,
            duration: None,
            settings,
            profile,
            encoder,
            stop,
            window,
            alerts,
            feed: None,
        };
        let recorded = thread::scope(|scope| {
            scope.spawn(|| end_at_another_game(settings, window, stop, is_over));
            set_on_exit(stop, || run_job(job, &*desktop, target, &mut carry_over))
        });
        alerts.report(Report::Recording(None));
        if FolderKind::detect(out).is_ok_and(|kind| kind == FolderKind::Recording) {
            folders.push(out.clone());
        }
        match recorded {
            Ok(_) if !is_over() => progress.note(&waiting),
            Ok(_) => {}
            Err(cause) => {
                let message = format!("{cause:#}; trying again in {RETRY_INTERVAL:?}");
                alerts.tell(Tune::Trouble, &message);
                not_before = Instant::now() + RETRY_INTERVAL;
            }
        }
    }
    Ok(folders)
}

pub(crate) fn check_settings(settings: &Settings) -> Result<()> {
    ensure!(
        !settings.games.is_empty(),
        "the config lists no game to wait for; add a [[games]] table"
    );
    for game in &settings.games {
        ensure!(
            !game.programs.is_empty(),
            "the game {:?} has no `programs`, so its window cannot be known; while it runs, \
             `playtrace doctor` lists its program",
            game.name
        );
    }
    let kind = FolderKind::detect(&settings.folder)?;
    ensure!(
        kind.is_free() || kind == FolderKind::OtherFiles,
        "{} {}; give --out a folder to put recordings in",
        settings.folder.display(),
        kind.predicate()
    );
    Ok(())
}

fn focused_game<'a>(
    desktop: &dyn Desktop,
    settings: &'a Settings,
) -> Result<Option<(Window, &'a Profile)>> {
    let Some(id) = desktop.focused_window()? else { return Ok(None) };
    let window = desktop.windows()?.into_iter().find(|window| window.id == id);
    Ok(window.and_then(|window| settings.listed_game(&window).map(|game| (window, game))))
}

/// Sets `ended` once watching is over, or the tester has turned to another listed game.
fn end_at_another_game(
    settings: &Settings,
    current: &AtomicU64,
    ended: &AtomicBool,
    is_over: impl Fn() -> bool,
) {
    let desktop = settings.connect(false).ok();
    let has_switched = |desktop: &dyn Desktop| -> Result<bool> {
        let id = current.load(Ordering::Relaxed);
        let found = focused_game(desktop, settings)?.filter(|(window, _)| window.id != id);
        let Some((other, game)) = found else { return Ok(false) };
        // A splash screen may be hidden and never closed. A dialog leaves its game on the screen.
        let ours = desktop.windows()?.into_iter().find(|window| window.id == id);
        let Some(ours) = ours else { return Ok(true) };
        Ok(ours.pid != other.pid || settings.listed_game(&ours) != Some(game))
    };
    let another_has_focus =
        || desktop.as_deref().is_some_and(|desktop| has_switched(desktop).unwrap_or(false));
    // Listing windows costs more than reading a flag, so it is done at every fourth poll.
    for poll in (0..4).cycle() {
        if ended.load(Ordering::Relaxed) || is_over() || (poll == 0 && another_has_focus()) {
            return ended.store(true, Ordering::Relaxed);
        }
        thread::sleep(POLL_INTERVAL);
    }
}

/// Returns an unused path in `parent`, named after the game and the local time.
pub fn new_folder(parent: &Path, game: &str) -> PathBuf {
    let game: String =
        game.chars().map(|c| if c.is_alphanumeric() { c } else { '-' }).take(64).collect();
    let name = format!("{game}-{}", chrono::Local::now().format("%Y%m%d-%H%M%S"));
    let numbered = (2..).map(|number| parent.join(format!("{name}-{number}")));
    let mut candidates = [parent.join(&name)].into_iter().chain(numbered);
    candidates.find(|path| !path.exists()).expect("the candidates never end")
}
