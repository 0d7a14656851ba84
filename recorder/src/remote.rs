//! Lets the tray app steer a recorder that is watching, and follow what it does.

use std::sync::mpsc::Receiver;

use parking_lot::Mutex;
use playtrace_schemas::protocol::tray::{Report, Request};

pub struct Remote {
    requests: Mutex<Receiver<Request>>,
    pub(crate) report: fn(Report),
}

impl Remote {
    pub fn new(requests: Receiver<Request>, report: fn(Report)) -> Self {
        Self { requests: requests.into(), report }
    }

    pub(crate) fn next_request(&self) -> Option<Request> {
        self.requests.lock().try_recv().ok()
    }
}
