//! Wraps a connection to the X server, and converts its timestamps to the recording's clock.

use std::collections::HashMap;

use anyhow::{Context, Result, anyhow};
use encoding_rs::{UTF_8, WINDOWS_1252};
use parking_lot::Mutex;
use playtrace_schemas::{MILLISECOND_NS, SECOND_NS, Size};
use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    io::Errno,
    time::ClockId,
};
use x11rb::{
    connection::Connection,
    errors::ReplyError,
    protocol::{
        Event,
        xproto::{Atom, AtomEnum, ConnectionExt, GetPropertyReply, Timestamp, Window},
    },
    rust_connection::RustConnection,
};

use crate::system::clock;

/// A stamp older than this is taken to come from another machine's clock.
const MAX_STAMP_AGE_MS: u32 = 600_000;

pub struct Server {
    pub conn: RustConnection,
    pub root: Window,
    display: String,
    atoms: Mutex<HashMap<String, Atom>>,
}

impl Server {
    pub fn connect(display: Option<&str>) -> Result<Self> {
        const REMEDY: &str =
            "run this in the X11 desktop that shows the game, or set DISPLAY to it";
        let display = display.map(String::from).or_else(|| std::env::var("DISPLAY").ok());
        let display = display
            .filter(|display| !display.is_empty())
            .with_context(|| format!("there is no display, as DISPLAY is not set; {REMEDY}"))?;
        let (conn, screen) = RustConnection::connect(Some(&display))
            .map_err(|cause| anyhow!("cannot open display {display} ({cause}); {REMEDY}"))?;
        let root = conn.setup().roots[screen].root;
        Ok(Self { conn, root, display, atoms: Mutex::default() })
    }

    pub fn reconnect(&self) -> Result<Self> {
        Self::connect(Some(&self.display))
    }

    /// Returns once the server has handled our requests and sent all events up to now.
    pub fn sync(&self) -> Result<()> {
        self.conn.get_input_focus()?.reply()?;
        Ok(())
    }

    /// Waits for the next event. Returns `None` once `until_ns` has come.
    pub fn event_before(&self, until_ns: i64) -> Result<Option<Event>> {
        loop {
            let event = self.conn.poll_for_event().context("the display has gone")?;
            let left_ns = until_ns - clock::now_ns();
            if event.is_some() || left_ns <= 0 {
                return Ok(event);
            }
            let timeout = Timespec { tv_sec: left_ns / SECOND_NS, tv_nsec: left_ns % SECOND_NS };
            match poll(&mut [PollFd::new(self.conn.stream(), PollFlags::IN)], Some(&timeout)) {
                Ok(_) | Err(Errno::INTR) => {}
                Err(error) => return Err(error.into()),
            }
        }
    }

    /// Returns the next event, if one has already arrived.
    pub fn pending_event(&self) -> Result<Option<Event>> {
        self.event_before(0)
    }

    pub fn size_of(&self, window: Window) -> Result<Option<Size>> {
        let geometry = unless_refused(self.conn.get_geometry(window)?.reply())?;
        Ok(geometry.map(|geometry| Size::new(geometry.width.into(), geometry.height.into())))
    }

    /// Reads a property, if the window exists and has it.
    pub fn property(&self, window: Window, name: &str) -> Result<Option<GetPropertyReply>> {
        let atom = self.atom(name)?;
        let reply = self.conn.get_property(false, window, atom, AtomEnum::ANY, 0, 1024)?.reply();
        Ok(unless_refused(reply)?.filter(|reply| reply.format != 0))
    }

    /// Returns the first of `windows` that has a property. It takes one round trip for all of them.
    pub fn first_with_property(&self, windows: &[Window], name: &str) -> Result<Option<Window>> {
        let atom = self.atom(name)?;
        let ask = |&window| self.conn.get_property(false, window, atom, AtomEnum::ANY, 0, 0);
        let requests = windows.iter().map(ask).collect::<Result<Vec<_>, _>>()?;
        for (&window, request) in windows.iter().zip(requests) {
            if unless_refused(request.reply())?.is_some_and(|reply| reply.format != 0) {
                return Ok(Some(window));
            }
        }
        Ok(None)
    }

    /// Reads a property's text, in the encoding that its type names: UTF-8, or else Latin-1.
    pub fn text_property(&self, window: Window, name: &str) -> Result<Option<String>> {
        let Some(property) = self.property(window, name)? else { return Ok(None) };
        let encoding =
            if property.type_ == self.atom("UTF8_STRING")? { UTF_8 } else { WINDOWS_1252 };
        Ok(Some(encoding.decode(&property.value).0.into_owned()))
    }

    fn atom(&self, name: &str) -> Result<Atom> {
        let mut atoms = self.atoms.lock();
        if !atoms.contains_key(name) {
            atoms.insert(name.into(), self.conn.intern_atom(false, name.as_bytes())?.reply()?.atom);
        }
        Ok(atoms[name])
    }
}

/// Any window can vanish between two requests, so a refusal is an answer and not a failure.
pub fn unless_refused<T>(reply: Result<T, ReplyError>) -> Result<Option<T>> {
    match reply {
        Ok(reply) => Ok(Some(reply)),
        Err(ReplyError::X11Error(_)) => Ok(None),
        Err(ReplyError::ConnectionError(error)) => Err(error).context("the display has gone"),
    }
}

/// Returns when an event with the server's `stamp` happened, and when we received it.
pub fn event_and_receipt_ns(stamp: Timestamp) -> (i64, i64) {
    // In this order, any delay between the two readings dates the event early, never late.
    let received_ns = clock::now_ns();
    let age_ns = age_ns(stamp, clock::read_ns(ClockId::Monotonic));
    (received_ns - age_ns.unwrap_or(0), received_ns)
}

/// A local server stamps events with the low 32 bits of the monotonic clock, in milliseconds.
fn age_ns(stamp: Timestamp, monotonic_ns: i64) -> Option<i64> {
    let age_ms = ((monotonic_ns / MILLISECOND_NS) as u32).wrapping_sub(stamp);
    (age_ms <= MAX_STAMP_AGE_MS)
        .then(|| i64::from(age_ms) * MILLISECOND_NS + monotonic_ns % MILLISECOND_NS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ages_hold_across_the_wrap_after_49_days() {
        let now_ns = ((1 << 32) + 2) * MILLISECOND_NS + 500;
        assert_eq!(age_ns(u32::MAX, now_ns), Some(3 * MILLISECOND_NS + 500));
    }

    #[test]
    fn stamps_from_another_clock_are_not_believed() {
        assert_eq!(age_ns(5_001, 5 * SECOND_NS), None);
        assert_eq!(age_ns(1, 5_000 * SECOND_NS), None);
    }
}
