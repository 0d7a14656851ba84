//! Waits for the listed games, and records each while it is open.

use std::{
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, AtomicU64, Ordering},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use playtrace_desktop::{Desktop, Window, sound::Tune};
use playtrace_schemas::{folder::FolderKind, profile::Profile};
use playtrace_util::progress::Progress;

use crate::{
    Settings, alerts::Alerts, input::Lasting, job::Job, session::raising, subject::Subject,
};

const LOOK_INTERVAL: Duration = Duration::from_millis(250);
const RETRY_INTERVAL: Duration = Duration::from_secs(30);

/// Watches until `stop` is set or the duration is over, and returns the recordings' folders.
/// A recording that fails is reported, and another is begun.
pub fn watch(
    settings: &Settings,
    duration: Option<Duration>,
    stop: &AtomicBool,
    progress: &dyn Progress,
) -> Result<Vec<PathBuf>> {
    check(settings)?;
    let desktop = settings.connect(false)?;
    desktop.windows()?;
    let encoder = settings.choose_encoder(progress)?;
    fs_err::create_dir_all(&settings.folder)?;
    let names: Vec<&str> = settings.games.iter().map(|game| &*game.name).collect();
    let waiting = format!("waiting for {}; Ctrl-C stops", names.join(", "));
    progress.note(&waiting);

    let (alerts, started) = (Alerts::new(progress, settings.sounds), Instant::now());
    let is_over =
        || stop.load(Ordering::Relaxed) || duration.is_some_and(|all| started.elapsed() >= all);
    let (mut folders, mut not_before) = (Vec::new(), started);
    let mut lasting = Lasting::new(progress);
    while !is_over() {
        lasting.forget_input();
        let found = focused_game(&*desktop, settings)?.filter(|_| Instant::now() >= not_before);
        let Some((window, _)) = found else {
            thread::sleep(LOOK_INTERVAL);
            continue;
        };
        let profile = &settings.profile_for(Some(&window), None);
        let (out, ended) = (new_folder(&settings.folder, &profile.name), AtomicBool::new(false));
        let current = AtomicU64::new(window.id);
        let job = Job {
            out: &out,
            duration: None,
            settings,
            profile,
            encoder,
            stop: &ended,
            window: &current,
            alerts: &alerts,
            monitor: None,
        };
        let recorded = thread::scope(|scope| {
            scope.spawn(|| end_at_another_game(settings, &current, &ended, is_over));
            let subject = Subject::Window { window, game: None };
            raising(&ended, || job.run(&*desktop, subject, &mut lasting))
        });
        folders.extend(
            FolderKind::detect(&out)
                .is_ok_and(|holds| holds == FolderKind::Recording)
                .then_some(out),
        );
        match recorded {
            Ok(()) if !is_over() => progress.note(&waiting),
            Ok(()) => {}
            Err(cause) => {
                alerts
                    .tell(Tune::Trouble, &format!("{cause:#}; trying again in {RETRY_INTERVAL:?}"));
                not_before = Instant::now() + RETRY_INTERVAL;
            }
        }
    }
    Ok(folders)
}

fn check(settings: &Settings) -> Result<()> {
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
    let holds = FolderKind::detect(&settings.folder)?;
    ensure!(
        holds.is_free() || holds == FolderKind::OtherFiles,
        "{} {}; give --out a folder to put recordings in",
        settings.folder.display(),
        holds.predicate()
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
    let has_turned = |desktop: &dyn Desktop| -> Result<bool> {
        let id = current.load(Ordering::Relaxed);
        let found = focused_game(desktop, settings)?.filter(|(window, _)| window.id != id);
        let Some((other, game)) = found else { return Ok(false) };
        // A splash screen may be hidden and never closed. A dialog leaves its game on the screen.
        let ours = desktop.windows()?.into_iter().find(|window| window.id == id);
        Ok(ours
            .is_none_or(|ours| ours.pid != other.pid || settings.listed_game(&ours) != Some(game)))
    };
    let another_has_focus =
        || desktop.as_deref().is_some_and(|desktop| has_turned(desktop).unwrap_or(false));
    // Listing windows is dearer than reading a flag.
    for look in (0..4).cycle() {
        if ended.load(Ordering::Relaxed) || is_over() || (look == 0 && another_has_focus()) {
            return ended.store(true, Ordering::Relaxed);
        }
        thread::sleep(LOOK_INTERVAL);
    }
}

pub fn new_folder(parent: &Path, game: &str) -> PathBuf {
    let game: String =
        game.chars().map(|c| if c.is_alphanumeric() { c } else { '-' }).take(64).collect();
    let name = format!("{game}-{}", chrono::Local::now().format("%Y%m%d-%H%M%S"));
    let numbered = (2..).map(|number| parent.join(format!("{name}-{number}")));
    let mut candidates = [parent.join(&name)].into_iter().chain(numbered);
    candidates.find(|path| !path.exists()).expect("the candidates never end")
}
