//! What the icon and its menu show.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    Waiting,
    Recording,
    Paused,
    Trouble,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Status {
    pub has_consent: bool,
    /// The game of the recording that is under way.
    pub game: Option<String>,
    pub is_paused: bool,
    /// The last trouble, which stays in the menu until the tester dismisses it.
    pub trouble: Option<String>,
    /// Whether that trouble may still be going on.
    pub is_troubled: bool,
    pub upload: String,
    pub can_upload: bool,
    pub starts_at_login: bool,
}

impl Status {
    pub fn state(&self) -> State {
        match self.game {
            _ if !self.has_consent => State::Trouble,
            _ if self.is_paused => State::Paused,
            _ if self.is_troubled => State::Trouble,
            Some(_) => State::Recording,
            None => State::Waiting,
        }
    }

    pub fn headline(&self) -> String {
        match &self.game {
            _ if !self.has_consent => "Not recording until you consent".into(),
            _ if self.is_paused => "Paused".into(),
            Some(game) => format!("Recording {game}"),
            None => "Waiting for a game".into(),
        }
    }
}
