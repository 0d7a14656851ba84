//! Waits on the main thread. Windows sends an icon's clicks there, while Linux needs no such loop.

use std::sync::mpsc::Receiver;

/// Calls `handle` with each value that arrives, until the sender has gone.
#[cfg(not(windows))]
pub fn run<T>(receiver: &Receiver<T>, handle: impl FnMut(T)) {
    receiver.iter().for_each(handle);
}

/// Calls `handle` with each value that arrives, until the sender has gone.
#[cfg(windows)]
pub fn run<T>(receiver: &Receiver<T>, mut handle: impl FnMut(T)) {
    use std::sync::mpsc::TryRecvError;

    use windows::Win32::UI::WindowsAndMessaging::{DispatchMessageW, GetMessageW, MSG, SetTimer};

    /// A message that was posted to wake this thread would be lost while the menu is open.
    const WAKE_INTERVAL_MS: u32 = 200;
    let mut message = MSG::default();
    // SAFETY: a timer with no window and no callback only posts messages to this thread.
    unsafe { SetTimer(None, 0, WAKE_INTERVAL_MS, None) };
    loop {
        match receiver.try_recv() {
            Ok(value) => handle(value),
            Err(TryRecvError::Disconnected) => return,
            // SAFETY: `message` is ours, and is dispatched only once it has been filled.
            Err(TryRecvError::Empty) => unsafe {
                if GetMessageW(&mut message, None, 0, 0).0 > 0 {
                    DispatchMessageW(&message);
                }
            },
        }
    }
}
