//! The one clock on which a recording's frames and input are dated.

use std::time::{Duration, SystemTime};

use playtrace_schemas::SECOND_NS;
#[cfg(unix)]
use rustix::time::{ClockId, clock_gettime};

/// Reads a monotonic clock that runs through a suspend, which therefore shows as a gap.
#[cfg(unix)]
pub fn now_ns() -> i64 {
    #[cfg(target_os = "linux")]
    return read_ns(ClockId::Boottime);
    #[cfg(not(target_os = "linux"))]
    return read_ns(ClockId::Monotonic);
}

/// Reads the performance counter, which runs through a suspend and also dates captured frames.
#[cfg(windows)]
pub fn now_ns() -> i64 {
    use windows::Win32::System::Performance::{QueryPerformanceCounter, QueryPerformanceFrequency};
    let mut ticks = 0;
    let mut per_second = 1;
    // SAFETY: each call writes one integer, and since Windows XP neither fails.
    let _ = unsafe {
        QueryPerformanceCounter(&mut ticks).and(QueryPerformanceFrequency(&mut per_second))
    };
    (i128::from(ticks) * i128::from(SECOND_NS) / i128::from(per_second)) as i64
}

pub fn unix_ns() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_nanos() as i64)
}

pub fn sleep_until(t_ns: i64) {
    std::thread::sleep(Duration::from_nanos((t_ns - now_ns()).max(0) as u64));
}

/// Returns when an event with this wall-clock `stamp` happened, and when we received it. A stamp
/// from before a change of the wall clock is ignored.
pub(crate) fn event_and_receipt_ns(stamp: SystemTime) -> (i64, i64) {
    let received_ns = now_ns();
    let age_ns = stamp.elapsed().map_or(0, |age| age.as_nanos() as i64);
    (received_ns - if age_ns < SECOND_NS { age_ns } else { 0 }, received_ns)
}

#[cfg(unix)]
pub(crate) fn read_ns(clock: ClockId) -> i64 {
    let time = clock_gettime(clock);
    time.tv_sec * SECOND_NS + time.tv_nsec
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_of_the_wall_clock_does_not_move_an_event() {
        let hour = Duration::from_secs(3600);
        for stamp in [SystemTime::now() - hour, SystemTime::now() + hour] {
            let (t_ns, received_ns) = event_and_receipt_ns(stamp);
            assert_eq!(t_ns, received_ns);
        }
    }
}
