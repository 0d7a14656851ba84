//! Decides when Graphics Capture is started again, and which of its failures the tester hears of.

use playtrace_schemas::{MILLISECOND_NS, SECOND_NS, Size};

use crate::interface::CaptureFallback;

/// How long a window may have focus without the capture giving its first frame.
const FIRST_FRAME_TIMEOUT_NS: i64 = 2 * SECOND_NS;
/// A window that has only just appeared may refuse the first try.
const FIRST_RETRY_NS: i64 = SECOND_NS;
const RETRY_INTERVAL_NS: i64 = 20 * SECOND_NS;
/// windows-capture drops the first frame after a resize, and a still window sends no second one.
const RESIZE_TIMEOUT_NS: i64 = 250 * MILLISECOND_NS;

#[derive(Default)]
pub struct Retries {
    start_at_ns: Option<i64>,
    /// The number of failures since the last frame.
    failures: u32,
    waiting_since_ns: Option<i64>,
    window: Option<Size>,
    /// The time at which the window changed size. A later frame clears it.
    resized_ns: Option<i64>,
    last_cause: Option<String>,
    /// The fallback that the tester has yet to hear of.
    pub fallback: Option<CaptureFallback>,
}

impl Retries {
    /// Whether the capture is to be started now, in place of any that runs.
    pub fn is_start_due(&mut self, now_ns: i64) -> bool {
        self.start_at_ns.take_if(|due_ns| *due_ns <= now_ns).is_some()
    }

    /// Whether frames should come from the copy of the screen, until the capture gives one.
    pub fn has_failed(&self) -> bool {
        self.failures > 0
    }

    pub fn fail(&mut self, now_ns: i64, cause: String) {
        self.failures += 1;
        self.waiting_since_ns = None;
        let is_first = self.failures == 1;
        self.start_at_ns = Some(now_ns + if is_first { FIRST_RETRY_NS } else { RETRY_INTERVAL_NS });
        if !is_first && self.last_cause.as_ref() != Some(&cause) {
            self.fallback = Some(CaptureFallback { cause: cause.clone() });
            self.last_cause = Some(cause);
        }
    }

    /// Notes that the capture has no frame yet. After too long, this fails it and returns true.
    pub fn check_timeout(&mut self, now_ns: i64) -> bool {
        let waited_ns = now_ns - *self.waiting_since_ns.get_or_insert(now_ns);
        let is_late = waited_ns >= FIRST_FRAME_TIMEOUT_NS;
        if is_late {
            self.fail(now_ns, "it gives no frame".into());
        }
        is_late
    }

    /// Stops that timeout, since no frame is expected while the window lacks focus.
    pub fn stop_waiting(&mut self) {
        self.waiting_since_ns = None;
    }

    /// Notes that the newest frame was presented at `presented_ns`, and the window's size now.
    pub fn on_frame(&mut self, now_ns: i64, presented_ns: i64, window: Size) {
        self.failures = 0;
        self.waiting_since_ns = None;
        if self.window.replace(window).is_some_and(|before| before != window) {
            self.resized_ns = Some(now_ns);
        }
        self.resized_ns.take_if(|resized_ns| presented_ns > *resized_ns);
        if self.resized_ns.take_if(|t_ns| now_ns - *t_ns >= RESIZE_TIMEOUT_NS).is_some() {
            self.start_at_ns = Some(now_ns);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_is_retried_and_its_cause_is_told_once_if_it_lasts() {
        const CAUSE: &str = "Failed to convert item to GraphicsCaptureItem";
        let mut retries = Retries::default();
        let mut tries = Vec::new();
        let mut reports = Vec::new();
        for second in 0..45 {
            if second == 0 || retries.is_start_due(second * SECOND_NS) {
                tries.push(second);
                retries.fail(second * SECOND_NS, CAUSE.into());
            }
            let message = retries.fallback.take().map(|fallback| fallback.to_string());
            reports.extend(message.map(|message| (second, message.contains(CAUSE))));
        }
        assert_eq!((tries, reports), (vec![0, 1, 21, 41], vec![(1, true)]));
        retries.on_frame(50 * SECOND_NS, 0, Size::new(2, 2));
        assert!(!retries.has_failed());
    }

    #[test]
    fn a_capture_that_gives_no_frame_is_given_up_and_tried_again() {
        let mut retries = Retries::default();
        assert!(!retries.check_timeout(-60 * SECOND_NS));
        retries.stop_waiting();
        let timeouts = [0, 1, 2].map(|second| retries.check_timeout(second * SECOND_NS));
        assert_eq!(timeouts, [false, false, true]);
        assert!(retries.has_failed() && retries.is_start_due(3 * SECOND_NS));
    }

    #[test]
    fn it_starts_again_only_if_no_frame_follows_a_resize() {
        for (presented_ms, is_due) in [(0, true), (120, false)] {
            let mut retries = Retries::default();
            for (now_ms, presented_ms, side) in [(0, 0, 2), (100, 0, 4), (400, presented_ms, 4)] {
                let size = Size::new(side, side);
                retries.on_frame(now_ms * MILLISECOND_NS, presented_ms * MILLISECOND_NS, size);
            }
            assert_eq!(retries.is_start_due(400 * MILLISECOND_NS), is_due);
        }
    }
}
