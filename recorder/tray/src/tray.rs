//! The icon and its menu, which live on the main thread.

use std::sync::mpsc::{Receiver, Sender};

use anyhow::{Context, Result};
use tray_icon::{
    TrayIcon, TrayIconBuilder,
    menu::{CheckMenuItem, Menu, MenuEvent, MenuItem, PredefinedMenuItem},
};

use crate::{
    icon, message_loop,
    status::{State, Status},
    supervisor::{Action, Message},
};

/// A longer line of trouble is wrapped, since a menu is as wide as its longest item.
const LINE_LENGTH: usize = 64;

/// Shows each status until no more can come, and sends each choice from the menu to `sender`.
pub fn run(statuses: &Receiver<Status>, sender: Sender<Message>) -> Result<()> {
    MenuEvent::set_event_handler(Some(move |event: MenuEvent| {
        let chosen = Action::ALL.into_iter().find(|action| event.id == id_of(*action));
        let _ = chosen.map(|action| sender.send(Message::Action(action)));
    }));
    let mut tray = Tray::new().context("the tray's icon cannot be shown")?;
    // Showing fails while the desktop's panel restarts, which is no reason to stop recording.
    message_loop::run(statuses, |status| drop(tray.show(status)));
    Ok(())
}

fn id_of(action: Action) -> String {
    format!("{action:?}")
}

/// The items change in place, since the menu may be open at the time.
struct Tray {
    icon: TrayIcon,
    state: State,
    menu: Menu,
    headline: MenuItem,
    trouble: Vec<MenuItem>,
    shown_trouble: Option<String>,
    pause: MenuItem,
    mark: MenuItem,
    erase: MenuItem,
    upload: MenuItem,
    upload_now: MenuItem,
    login: CheckMenuItem,
}

impl Tray {
    fn new() -> Result<Self> {
        let line = || MenuItem::new("", false, None);
        let item = |action, text| MenuItem::with_id(id_of(action), text, true, None);
        let separator = PredefinedMenuItem::separator;
        let headline = line();
        let pause = item(Action::TogglePause, "");
        let mark = item(Action::Mark, "&Mark this moment");
        let erase = item(Action::Erase, "&Erase the last minute");
        let upload = line();
        let upload_now = item(Action::UploadNow, "&Upload now");
        let login = CheckMenuItem::with_id(
            id_of(Action::ToggleLogin),
            "Start at &login",
            true,
            false,
            None,
        );
        let menu = Menu::with_items(&[
            &headline,
            &separator(),
            &pause,
            &mark,
            &erase,
            &separator(),
            &item(Action::Review, "&Review in the studio"),
            &upload_now,
            &upload,
            &separator(),
            &item(Action::Settings, "&Settings and consent"),
            &login,
            &item(Action::Quit, "&Quit"),
        ])?;
        let state = State::Waiting;
        let icon = TrayIconBuilder::new()
            .with_id("playtrace")
            .with_title("playtrace")
            .with_icon(icon::draw(state))
            .with_menu(Box::new(menu.clone()))
            .build()?;
        Ok(Self {
            icon,
            state,
            menu,
            headline,
            trouble: Vec::new(),
            shown_trouble: None,
            pause,
            mark,
            erase,
            upload,
            upload_now,
            login,
        })
    }

    fn show(&mut self, status: Status) -> Result<()> {
        self.headline.set_text(as_label(&status.headline()));
        self.pause.set_text(if status.is_paused { "Resume from the &pause" } else { "&Pause" });
        self.pause.set_enabled(status.has_consent);
        self.mark.set_enabled(status.game.is_some() && !status.is_paused);
        self.erase.set_enabled(status.game.is_some());
        self.upload.set_text(&status.upload);
        self.upload_now.set_enabled(status.can_upload);
        self.login.set_enabled(status.has_consent);
        self.login.set_checked(status.starts_at_login);
        if self.shown_trouble != status.trouble {
            self.show_trouble(status.trouble.clone())?;
        }
        if std::mem::replace(&mut self.state, status.state()) != self.state {
            self.icon.set_icon(Some(icon::draw(self.state)))?;
        }
        Ok(self.icon.set_tooltip(Some(format!("playtrace: {:?}", self.state)))?)
    }

    fn show_trouble(&mut self, trouble: Option<String>) -> Result<()> {
        self.trouble.drain(..).try_for_each(|item| self.menu.remove(&item))?;
        if let Some(trouble) = &trouble {
            let lines = textwrap::wrap(trouble, LINE_LENGTH).into_iter();
            self.trouble.extend(lines.map(|line| MenuItem::new(as_label(&line), false, None)));
            self.trouble.push(MenuItem::with_id(
                id_of(Action::DismissTrouble),
                "&Dismiss",
                true,
                None,
            ));
        }
        self.shown_trouble = trouble;
        Ok((1..)
            .zip(&self.trouble)
            .try_for_each(|(position, item)| self.menu.insert(item, position))?)
    }
}

/// In a menu, a single `&` would underline the next letter.
fn as_label(text: &str) -> String {
    text.replace('&', "&&")
}
