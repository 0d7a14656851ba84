//! Starts and stops the tasks, as the games, the clock and the tester's menu call for them.

use std::{
    collections::BTreeMap,
    sync::mpsc::{Receiver, Sender},
    thread,
    time::{Duration, Instant, SystemTime},
};

use anyhow::{Context, Result};
use chrono::Local;
use playtrace_recorder::{Settings, consent::Enrolment};
use playtrace_schemas::protocol::tray::{Report, Request, Task};

use crate::{
    games::GameWatcher, login, marker::Marker, notification, status::Status, task::RunningTask,
    uploads::Uploads,
};

const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// A recorder that has ended by itself is started again after this long.
const RESTART_DELAY: Duration = Duration::from_secs(3);
/// The recorder repeats a trouble every minute until it is mended.
const TROUBLE_TIMEOUT: Duration = Duration::from_secs(70);
/// A trouble that comes back after this long is notified again.
const RECURRENCE_INTERVAL: Duration = Duration::from_secs(30 * 60);

/// What the tester chooses in the menu.
#[derive(Clone, Copy, Debug)]
pub enum Action {
    TogglePause,
    Mark,
    Erase,
    Review,
    UploadNow,
    Settings,
    ToggleLogin,
    DismissTrouble,
    Quit,
}

impl Action {
    pub const ALL: [Self; 9] = [
        Self::TogglePause,
        Self::Mark,
        Self::Erase,
        Self::Review,
        Self::UploadNow,
        Self::Settings,
        Self::ToggleLogin,
        Self::DismissTrouble,
        Self::Quit,
    ];
}

pub enum Message {
    Action(Action),
    /// A task has made a report or, with `None`, has ended.
    Task(Slot, Option<Report>),
}

/// At most one task of each kind runs at a time.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Slot {
    Setup,
    Recorder,
    Studio,
    Upload,
}

struct Trouble {
    message: String,
    time_of_day: String,
    reported: Instant,
}

pub struct Supervisor {
    enrolment: Enrolment,
    config_modified: Option<SystemTime>,
    /// The settings to record with, which exist only with consent.
    settings: Option<Settings>,
    sender: Sender<Message>,
    games: GameWatcher,
    tasks: BTreeMap<Slot, RunningTask>,
    /// The address of each task that serves a page.
    addresses: BTreeMap<Slot, String>,
    uploads: Uploads,
    wants_upload_now: bool,
    is_game_running: bool,
    recorded_game: Option<String>,
    is_paused: bool,
    restart_at: Instant,
    trouble: Option<Trouble>,
}

impl Supervisor {
    pub fn new(enrolment: Enrolment, sender: Sender<Message>) -> Result<Self> {
        fs_err::create_dir_all(&enrolment.team.folder)?;
        Ok(Self {
            games: GameWatcher::connect(&enrolment.team)?,
            settings: enrolment.settings().ok(),
            config_modified: config_modified(&enrolment),
            is_paused: Marker::paused(&enrolment.folder).is_set(),
            enrolment,
            sender,
            tasks: BTreeMap::new(),
            addresses: BTreeMap::new(),
            uploads: Uploads::default(),
            wants_upload_now: false,
            is_game_running: false,
            recorded_game: None,
            restart_at: Instant::now(),
            trouble: None,
        })
    }

    /// Runs until the tester quits, and calls `show` with each new status.
    pub fn run(mut self, messages: &Receiver<Message>, show: impl Fn(Status)) {
        let mut shown = None;
        // An uninstaller removes the entry, and leaves the tester's answers.
        if self.starts_at_login()
            && let Err(cause) = login::set_starts_at_login(true, &self.enrolment.config)
        {
            self.report_trouble(format!("{cause:#}"));
        }
        let mut message = self.settings.is_none().then_some(Message::Action(Action::Settings));
        loop {
            let handled = match message {
                Some(Message::Action(Action::Quit)) => {
                    return self.tasks.values_mut().for_each(RunningTask::stop);
                }
                Some(Message::Action(action)) => self.act(action),
                Some(Message::Task(slot, Some(report))) => self.hear(slot, report),
                Some(Message::Task(slot, None)) => self.note_end(slot),
                None => Ok(()),
            };
            if let Err(cause) = handled.and(self.follow_files()).and(self.schedule()) {
                self.report_trouble(format!("{cause:#}"));
            }
            let status = self.status();
            if shown.replace(status.clone()).as_ref() != Some(&status) {
                show(status);
            }
            message = messages.recv_timeout(POLL_INTERVAL).ok();
        }
    }

    fn act(&mut self, action: Action) -> Result<()> {
        match action {
            Action::TogglePause => {
                self.ask_recorder(Request::SetPaused(!self.is_paused));
                self.note_pause(!self.is_paused)?;
            }
            Action::Mark => self.ask_recorder(Request::Mark),
            Action::Erase => self.ask_recorder(Request::Discard),
            Action::Review => self.open_page(Slot::Studio, Task::Studio)?,
            Action::Settings => self.open_page(Slot::Setup, Task::Setup)?,
            Action::UploadNow => self.wants_upload_now = true,
            Action::ToggleLogin => {
                let mut consent = self.enrolment.consent().context("consent first")?.clone();
                consent.starts_at_login = !consent.starts_at_login;
                login::set_starts_at_login(consent.starts_at_login, &self.enrolment.config)?;
                self.enrolment.save(consent)?;
            }
            Action::DismissTrouble => self.trouble = None,
            Action::Quit => {}
        }
        Ok(())
    }

    fn hear(&mut self, slot: Slot, report: Report) -> Result<()> {
        match report {
            Report::Recording(game) => self.recorded_game = game,
            Report::Paused(is_paused) => self.note_pause(is_paused)?,
            Report::Trouble(message) => self.report_trouble(message),
            Report::Address(address) => {
                self.addresses.insert(slot, address);
                self.open_browser(slot)?;
            }
            Report::ConsentChanged => {
                self.trouble = None;
                self.reload()?;
                login::set_starts_at_login(self.starts_at_login(), &self.enrolment.config)?;
            }
            Report::Uploading(percent) => self.uploads.percent = Some(percent),
            Report::Queue(queue) => {
                if self.uploads.update(queue) {
                    notify(
                        "A recording has typed text",
                        "It is not uploaded until you have looked. Choose “Review in the studio” in the tray's menu.".into(),
                    );
                }
            }
        }
        Ok(())
    }

    fn note_pause(&mut self, is_paused: bool) -> Result<()> {
        self.is_paused = is_paused;
        Marker::paused(&self.enrolment.folder).set(is_paused)
    }

    fn note_end(&mut self, slot: Slot) -> Result<()> {
        let Some(mut task) = self.tasks.remove(&slot) else { return Ok(()) };
        let was_stopped = task.is_stopping();
        let has_crashed = task.has_crashed();
        self.addresses.remove(&slot);
        self.recorded_game.take_if(|_| slot == Slot::Recorder);
        match slot {
            Slot::Recorder if !was_stopped => {
                self.restart_at = Instant::now() + RESTART_DELAY;
                // It may have refused to start because the team's terms have changed.
                self.reload()?;
                anyhow::ensure!(
                    !has_crashed,
                    "the recorder has crashed, and starts again; what it had recorded is safe. If \
                     this goes on, update the graphics driver and tell your team"
                );
            }
            Slot::Upload => self.uploads.percent = None,
            _ => {}
        }
        Ok(())
    }

    /// Acts on a change of the team's settings, and on a second start of the app.
    fn follow_files(&mut self) -> Result<()> {
        let modified = config_modified(&self.enrolment);
        if std::mem::replace(&mut self.config_modified, modified) != modified {
            self.trouble = None;
            self.reload()?;
        }
        let wants_settings = Marker::wants_settings(&self.enrolment.folder);
        if wants_settings.is_set() {
            wants_settings.set(false)?;
            self.act(Action::Settings)?;
        }
        Ok(())
    }

    /// Reads the settings and the consent again, and stops the tasks that had the old ones.
    fn reload(&mut self) -> Result<()> {
        self.stop(Slot::Recorder);
        self.stop(Slot::Upload);
        self.uploads.invalidate();
        self.enrolment = Enrolment::read(&self.enrolment.config)?;
        self.settings = self.enrolment.settings().ok();
        anyhow::ensure!(
            self.settings.is_some() || self.enrolment.answers.is_none(),
            "your team's terms have changed, and nothing is recorded until you agree to them; \
             choose “Settings and consent” in the tray's menu"
        );
        Ok(())
    }

    /// Runs the recorder while a game does, and the uploads while none does.
    fn schedule(&mut self) -> Result<()> {
        let Some(settings) = &self.settings else { return Ok(()) };
        self.is_game_running = self.games.is_any_running(settings)? || self.recorded_game.is_some();
        if self.is_game_running {
            self.stop(Slot::Upload);
            self.uploads.invalidate();
            self.wants_upload_now = false;
            if !self.tasks.contains_key(&Slot::Recorder) && Instant::now() >= self.restart_at {
                self.restart_at = Instant::now() + RESTART_DELAY;
                self.start(Slot::Recorder, Task::Record { is_paused: self.is_paused })?;
            }
            return Ok(());
        }
        self.stop(Slot::Recorder);
        let is_possible = self.is_idle() && self.enrolment.upload.to.is_some();
        if is_possible
            && (self.uploads.take_due(&self.enrolment.team.folder) || self.wants_upload_now)
        {
            let is_asked_for = std::mem::take(&mut self.wants_upload_now);
            self.start(Slot::Upload, Task::Upload { is_asked_for })?;
        }
        Ok(())
    }

    /// Whether neither the recorder nor an upload is running.
    fn is_idle(&self) -> bool {
        [Slot::Recorder, Slot::Upload].iter().all(|slot| !self.tasks.contains_key(slot))
    }

    fn start(&mut self, slot: Slot, task: Task) -> Result<()> {
        let sender = self.sender.clone();
        let on_report = move |report| drop(sender.send(Message::Task(slot, report)));
        self.tasks.insert(slot, RunningTask::start(task, &self.enrolment.config, on_report)?);
        Ok(())
    }

    fn stop(&mut self, slot: Slot) {
        self.tasks.entry(slot).and_modify(RunningTask::stop);
    }

    /// A recorder that is started later is told of a pause then.
    fn ask_recorder(&mut self, request: Request) {
        self.tasks.entry(Slot::Recorder).and_modify(|recorder| recorder.send(request));
    }

    /// Shows a task's page, now if the task is running, and otherwise once it has an address.
    fn open_page(&mut self, slot: Slot, task: Task) -> Result<()> {
        if self.tasks.contains_key(&slot) {
            self.open_browser(slot)
        } else {
            self.start(slot, task)
        }
    }

    fn open_browser(&self, slot: Slot) -> Result<()> {
        let Some(address) = self.addresses.get(&slot) else { return Ok(()) };
        // Only a name that the recorder could have made goes into an address as it is.
        let is_plain = |name: &&String| name.chars().all(|c| c.is_alphanumeric() || c == '-');
        let address = match self.uploads.queue.needs_review.iter().find(is_plain) {
            Some(name) if slot == Slot::Studio => format!("{address}#recording?in={name}"),
            _ => address.clone(),
        };
        open::that_detached(&address)
            .with_context(|| format!("no browser starts; open {address} in one"))
    }

    /// Notifies the tester, unless they already know of this very trouble.
    fn report_trouble(&mut self, message: String) {
        let is_news = |known: &Trouble| {
            known.message != message || known.reported.elapsed() > RECURRENCE_INTERVAL
        };
        if self.trouble.as_ref().is_none_or(is_news) {
            notify("playtrace needs you", message.clone());
        }
        let time_of_day = Local::now().format("%H:%M").to_string();
        self.trouble = Some(Trouble { message, time_of_day, reported: Instant::now() });
    }

    fn starts_at_login(&self) -> bool {
        self.enrolment.consent().is_some_and(|own| own.starts_at_login)
    }

    fn status(&self) -> Status {
        let has_bucket = self.enrolment.upload.to.is_some();
        let trouble = self.trouble.as_ref();
        Status {
            has_consent: self.settings.is_some(),
            game: self.recorded_game.clone(),
            is_paused: self.is_paused,
            trouble: trouble.map(|own| format!("{} {}", own.time_of_day, own.message)),
            is_troubled: trouble.is_some_and(|own| own.reported.elapsed() < TROUBLE_TIMEOUT),
            upload: match has_bucket {
                true => self.uploads.describe(self.is_game_running, !self.is_idle()),
                false => "Your team has not set up uploads".into(),
            },
            can_upload: self.settings.is_some()
                && !self.is_game_running
                && self.uploads.queue.waiting > 0,
            starts_at_login: self.starts_at_login(),
        }
    }
}

fn config_modified(enrolment: &Enrolment) -> Option<SystemTime> {
    enrolment.config.metadata().ok()?.modified().ok()
}

/// A notification server that hangs must not keep a game from being recorded.
fn notify(title: &'static str, text: String) {
    thread::spawn(move || notification::show(title, &text));
}
