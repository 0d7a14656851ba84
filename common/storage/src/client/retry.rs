//! Signs a request again when object_store's own retries have outlasted its signature.

use std::time::{Duration, SystemTime};

use object_store::Error;

/// object_store signs a request once for all its retries, and servers accept that for five minutes.
pub const RETRY_TIMEOUT: Duration = Duration::from_secs(240);
const MAX_SIGNINGS: usize = 4;

/// Runs the request that `sign` makes, and waits for its answer.
pub fn wait<T, F: Future<Output = Result<T, Error>>>(sign: impl Fn() -> F) -> Result<T, Error> {
    // The transport blocks, so the runtime is only for the pauses between retries.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build();
    let runtime = runtime.expect("a runtime with no threads or sockets needs nothing");
    with_fresh_signature(|| runtime.block_on(sign()), SystemTime::now)
}

/// Ages a signature by the wall clock, which unlike object_store's goes on while a laptop sleeps.
fn with_fresh_signature<T>(
    mut attempt: impl FnMut() -> Result<T, Error>,
    now: impl Fn() -> SystemTime,
) -> Result<T, Error> {
    for _ in 1..MAX_SIGNINGS {
        let signed = now();
        let answer = attempt();
        let is_stale = now().duration_since(signed).is_ok_and(|age| age >= RETRY_TIMEOUT);
        let may_pass =
            matches!(answer, Err(Error::Generic { .. } | Error::PermissionDenied { .. }));
        if !(is_stale && may_pass) {
            return answer;
        }
    }
    attempt()
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    /// Counts the attempts, when each takes so many seconds and all but the last are refused.
    fn attempts(seconds: &[u64]) -> (usize, bool) {
        let clock = Cell::new(SystemTime::UNIX_EPOCH);
        let count = Cell::new(0);
        let attempt = || {
            clock.set(clock.get() + Duration::from_secs(seconds[count.get()]));
            count.set(count.get() + 1);
            let source = "403 Forbidden: <Code>RequestTimeTooSkewed</Code>".into();
            let refusal = Error::PermissionDenied { path: "a".into(), source };
            if count.get() < seconds.len() { Err(refusal) } else { Ok(()) }
        };
        let is_ok = with_fresh_signature(attempt, || clock.get()).is_ok();
        (count.get(), is_ok)
    }

    #[test]
    fn a_refusal_after_a_sleep_is_signed_again_and_a_prompt_one_is_final() {
        assert_eq!(attempts(&[8 * 3600, 1]), (2, true));
        assert_eq!(attempts(&[1, 1]), (1, false));
        assert_eq!(attempts(&[300; 9]), (MAX_SIGNINGS, false));
    }
}
