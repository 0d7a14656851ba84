//! A session of the desktop's ScreenCast portal. It lasts as long as its connection to the bus, and
//! the portal tells only that connection when the tester stops sharing.

use std::{
    collections::HashMap,
    os::fd::OwnedFd,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
};

use anyhow::{Context, Result, ensure};
use zbus::{
    blocking::{Connection, Proxy},
    zvariant::{self, ObjectPath, OwnedValue, Value},
};

const SERVICE: &str = "org.freedesktop.portal.Desktop";
const ROOT: &str = "/org/freedesktop/portal/desktop";
const SESSION_TOKEN: &str = "playtrace";
const MONITORS: u32 = 1;

type Options<'a> = HashMap<&'static str, Value<'a>>;
type Results = HashMap<String, OwnedValue>;

pub struct Session {
    bus: Connection,
    is_closed: Arc<AtomicBool>,
}

/// The PipeWire connection and node that carry the shared screen's frames.
pub struct Remote {
    pub pipewire: OwnedFd,
    pub node: u32,
}

impl Session {
    /// Starts a session, for which the desktop asks the tester which screen to share.
    pub fn start(bus: Connection) -> Result<(Self, Remote)> {
        let session = Self { bus, is_closed: Arc::default() };
        let portal = session.proxy(ROOT.into(), "org.freedesktop.portal.ScreenCast")?;
        let path = session.own_path("session", SESSION_TOKEN)?;
        let mut closings = session
            .proxy(path.clone(), "org.freedesktop.portal.Session")?
            .receive_signal("Closed")?;
        let is_closed = session.is_closed.clone();
        // This thread also ends when the connection does.
        thread::spawn(move || {
            closings.next();
            is_closed.store(true, Ordering::Relaxed);
        });

        let handle = ObjectPath::try_from(path)?;
        session.request("CreateSession", |method, mut options| {
            options.insert("session_handle_token", SESSION_TOKEN.into());
            portal.call_method(method, &(options,))
        })?;
        session.request("SelectSources", |method, mut options| {
            options.insert("types", MONITORS.into());
            portal.call_method(method, &(&handle, options))
        })?;
        let mut started = session.request("Start", |method, options| {
            portal.call_method(method, &(&handle, "", options))
        })?;
        let streams = started.remove("streams").map(Vec::<(u32, Results)>::try_from).transpose()?;
        let stream = streams.into_iter().flatten().next();
        let (node, _) = stream.context("the portal gave no screen")?;
        let pipewire: zvariant::OwnedFd =
            portal.call("OpenPipeWireRemote", &(&handle, Options::new()))?;
        Ok((session, Remote { pipewire: pipewire.into(), node }))
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed.load(Ordering::Relaxed)
    }

    /// Calls a method and waits for its answer, which is a signal at a path made from its token.
    fn request(
        &self,
        method: &'static str,
        call: impl FnOnce(&str, Options<'static>) -> zbus::Result<zbus::Message>,
    ) -> Result<Results> {
        let request =
            self.proxy(self.own_path("request", method)?, "org.freedesktop.portal.Request")?;
        let mut responses = request.receive_signal("Response")?;
        call(method, [("handle_token", method.into())].into())?;
        let response = responses.next().context("the portal has gone")?;
        let (code, results): (u32, Results) = response.body().deserialize()?;
        ensure!(code == 0, "the portal answered {method} with code {code}");
        Ok(results)
    }

    fn own_path(&self, kind: &str, token: &str) -> Result<String> {
        let name = self.bus.unique_name().context("the bus gave no name")?;
        Ok(format!("{ROOT}/{kind}/{}/{token}", name.trim_start_matches(':').replace('.', "_")))
    }

    fn proxy(&self, path: String, interface: &'static str) -> Result<Proxy<'static>> {
        Ok(Proxy::new(&self.bus, SERVICE, path, interface)?)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // The portal stops sharing once the connection closes. This fails only if it already has.
        let _ = self.bus.clone().close();
    }
}

#[cfg(test)]
mod tests {
    use std::{
        io::{BufRead, BufReader},
        process::{Command, Stdio},
        time::Duration,
    };

    use zbus::{
        blocking::{MessageIterator, connection::Builder},
        message::Type,
    };

    use super::*;

    const NODE: u32 = 47;

    /// Grants each request, as the portal's documentation describes it.
    fn serve(bus: &Connection, calls: MessageIterator) {
        let messages = calls.map_while(Result::ok);
        for call in messages.filter(|message| message.message_type() == Type::MethodCall) {
            let header = call.header();
            let sender = header.sender().unwrap();
            let method = header.member().unwrap();
            if method == "OpenPipeWireRemote" {
                let file = OwnedFd::from(tempfile::tempfile().unwrap());
                return bus.reply(&header, &zvariant::OwnedFd::from(file)).unwrap();
            }
            let path = format!("{ROOT}/request/{}/{method}", sender[1..].replace('.', "_"));
            bus.reply(&header, &ObjectPath::try_from(&*path).unwrap()).unwrap();
            let results = Options::from([("streams", vec![(NODE, Options::new())].into())]);
            let interface = "org.freedesktop.portal.Request";
            bus.emit_signal(Some(&**sender), path, interface, "Response", &(0u32, results))
                .unwrap();
        }
    }

    #[test]
    fn the_session_ends_when_the_tester_stops_sharing() {
        let folder = tempfile::tempdir().unwrap();
        let mut daemon = Command::new("dbus-daemon")
            .args(["--session", "--print-address"])
            .arg(format!("--address=unix:dir={}", folder.path().display()))
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let address =
            BufReader::new(daemon.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let connect = || Builder::address(&*address).unwrap();
        let portal = connect().name(SERVICE).unwrap().build().unwrap();
        let calls = MessageIterator::from(&portal);
        let (session, remote) = thread::scope(|scope| {
            scope.spawn(|| serve(&portal, calls));
            Session::start(connect().build().unwrap()).unwrap()
        });
        let was_open = !session.is_closed();

        let owner = session.bus.unique_name().unwrap();
        let path = session.own_path("session", SESSION_TOKEN).unwrap();
        let interface = "org.freedesktop.portal.Session";
        portal.emit_signal(Some(owner), path, interface, "Closed", &(Options::new(),)).unwrap();
        let has_closed = (0..1000).any(|_| {
            thread::sleep(Duration::from_millis(10));
            session.is_closed()
        });
        daemon.kill().and_then(|()| daemon.wait()).unwrap();
        assert_eq!((remote.node, was_open, has_closed), (NODE, true, true));
    }
}
