//! Beginning a recording: the checks, its manifest and folder, and what the tester is told.

use std::{
    path::Path,
    sync::atomic::{AtomicBool, AtomicU64},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use playtrace_desktop::{Desktop, Obstacle, Target, clock, sound::Tune};
use playtrace_media::Encoder;
use playtrace_schemas::{
    folder,
    profile::Profile,
    recording::{self, Manifest},
};
use playtrace_util::WriteLock;

use crate::{
    Monitor, Settings,
    alerts::Alerts,
    capture::Shutter,
    gate::Gate,
    input::{Input, Lasting},
    session::{Session, Sources, Take},
    subject::Subject,
};

#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub out: &'a Path,
    pub duration: Option<Duration>,
    pub settings: &'a Settings,
    pub profile: &'a Profile,
    pub encoder: Encoder,
    pub stop: &'a AtomicBool,
    /// Set to each window that replaces the first.
    pub window: &'a AtomicU64,
    pub alerts: &'a Alerts<'a>,
    pub monitor: Option<&'a Monitor>,
}

impl Job<'_> {
    pub fn run(
        self,
        desktop: &dyn Desktop,
        mut subject: Subject,
        lasting: &mut Lasting,
    ) -> Result<()> {
        let Self { out, settings, profile, alerts, monitor, .. } = self;
        self.check(desktop, subject.target())?;
        ensure!(
            profile.masks.is_empty() || subject.target().area.is_some(),
            "the profile of {} has masks, which are parts of its window; record it with --window",
            profile.name
        );
        let chats = lasting.chats.remove(&subject.target().focus).unwrap_or_default();
        let mut gate = Gate::new(subject.keeps_input(), chats);
        gate.add_profile(profile);
        let all_input = subject.target().focus.is_none();
        let mut input = Input::new(gate, &settings.hotkeys, all_input, lasting, alerts, monitor);
        let mut sources = Sources::open(desktop, subject.target())?;
        let manifest = self.describe(desktop, sources.frames.method())?;
        let shutter = Shutter::new(subject.target().area.is_none(), monitor);

        // The focus and the first frame come before the folder: from then, input has a picture.
        input.poll(&mut *sources.input, false)?;
        shutter.follow(&input.gate);
        let mut take = Take::new(&manifest, &shutter);
        take.capture.take_frame(&mut *sources.frames)?;
        let _lock = WriteLock::take(out)?;
        folder::expect_free(out)?;
        recording::create(out, &manifest)?;
        let hotkeys = &settings.hotkeys;
        alerts.tell(
            Tune::Started,
            &format!("recording {subject} into {}; Ctrl-C stops", out.display()),
        );
        alerts.progress.note(&format!(
            "in the game, {} pauses, {} marks a moment, and {} erases the last minute",
            hotkeys.pause, hotkeys.mark, hotkeys.discard
        ));
        if monitor.is_some() {
            alerts.progress.note(&format!("{} stops the model", hotkeys.stop));
        }
        self.announce(profile);
        if !input.gate.shows_frames() {
            alerts.tell(Tune::Trouble, &format!("still paused; {} resumes", hotkeys.pause));
        }

        let mut session = Session::new(self, &manifest, &shutter, input);
        let followed = session.follow(desktop, &mut subject, sources, take);
        let chats = std::mem::take(&mut session.input.gate.chats);
        lasting.chats.insert(subject.target().focus, chats);
        if let Err(cause) = followed {
            alerts.play(Tune::Trouble, "recording has stopped");
            let is_full = fs4::available_space(out).is_ok_and(|bytes| bytes < 1 << 20);
            let reason =
                if is_full { ", as the disk is full; make room and record again" } else { "" };
            let out = out.display();
            return Err(cause)
                .context(format!("recording stopped early{reason}; what {out} holds is usable"));
        }
        alerts.play(Tune::Stopped, "recording has ended");
        subject.dismiss();
        Ok(())
    }

    fn check(&self, desktop: &dyn Desktop, target: Target) -> Result<()> {
        if !desktop.traits().raw_motion {
            self.alerts.progress.warn(
                "this back end hears the pointer and not the mouse, so it misses turns in most 3D games",
            );
        }
        for obstacle in desktop.obstacles(target) {
            match obstacle {
                Obstacle::Warning(message) => self.alerts.tell(Tune::Trouble, &message),
                Obstacle::Refusal(message) => bail!(message),
            }
        }
        Ok(())
    }

    /// Tells the tester what is kept out of the recording.
    pub fn announce(&self, profile: &Profile) {
        let chat = match profile.knows_chats() {
            true => "typing in chat is not recorded",
            false => {
                "no chat is known, so all that is typed in the game is recorded; pause before you \
                 type a password"
            }
        };
        let masks = match profile.masks.len() {
            0 => String::new(),
            1 => "; 1 area of the window is masked".into(),
            count => format!("; {count} areas of the window are masked"),
        };
        self.alerts.progress.note(&format!("{}: {chat}{masks}", profile.name));
    }

    fn describe(&self, desktop: &dyn Desktop, capture: &str) -> Result<Manifest> {
        let (settings, traits) = (self.settings, desktop.traits());
        Ok(Manifest {
            id: uuid::Uuid::new_v4().to_string(),
            game: self.profile.name.clone(),
            game_build: self.profile.build.clone(),
            tester: settings.tester.clone(),
            task: settings.task.clone(),
            consent_version: settings.consent_version.clone(),
            keyboard_layout: desktop.keyboard_layout()?,
            sensitivity: None,
            devices: desktop.devices()?,
            backend: traits.backend.name().into(),
            capture: Some(capture.into()),
            raw_motion: traits.raw_motion,
            mouse_batch_ms: desktop.mouse_batch_ms(),
            encoder: self.encoder.name().into(),
            fps: settings.fps,
            size: settings.size,
            start_ns: clock::now_ns(),
            start_unix_ns: clock::unix_ns(),
            recorder_version: env!("CARGO_PKG_VERSION").into(),
            stepped: false,
            state_slots: Vec::new(),
            chats: self.profile.chats.clone(),
            masks: self.profile.masks.clone(),
            played_by_model: self.monitor.is_some(),
        })
    }
}
