//! Shares out a bucket's videos that any of several MCAP logs may name.
//!
//! Only a log's content tells which videos it names, so each log's bundle gets them all. A video is
//! plain only if no log names it. One bundle therefore gets the other logs too, and only that bundle
//! may curate the video as a plain one.

use std::collections::{BTreeMap, BTreeSet};

/// For each video, the depth and the name of each log that may name it. The first of those logs
/// decides on the video, since its folder holds all the others.
#[derive(Default)]
pub struct LooseVideos(BTreeMap<String, BTreeSet<(usize, String)>>);

impl LooseVideos {
    pub fn add(&mut self, video: &str, log: &str) {
        self.0.entry(video.into()).or_default().insert(rank(log));
    }

    /// Returns the videos and other logs that a log's bundle needs, and must not curate on their own.
    pub fn borrowed_by(&self, log: &str) -> BTreeSet<&str> {
        let own = rank(log);
        let mut borrowed = BTreeSet::new();
        for (video, logs) in self.0.iter().filter(|(_, logs)| logs.contains(&own)) {
            if logs.first() == Some(&own) {
                borrowed.extend(logs.iter().skip(1).map(|(_, other)| other.as_str()));
            } else {
                borrowed.insert(video.as_str());
            }
        }
        borrowed
    }
}

fn rank(log: &str) -> (usize, String) {
    (log.matches('/').count(), log.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_outermost_log_decides_on_a_video_and_it_gets_the_other_logs() {
        let mut videos = LooseVideos::default();
        for log in ["a/inner.mcap", "b.mcap", "c.mcap"] {
            videos.add("a/x.mkv", log);
        }
        videos.add("y.mkv", "b.mcap");
        videos.add("y.mkv", "c.mcap");
        videos.add("d-2.mkv", "d.mcap");
        assert_eq!(videos.borrowed_by("b.mcap"), ["a/inner.mcap", "c.mcap"].into());
        assert_eq!(videos.borrowed_by("c.mcap"), ["a/x.mkv", "y.mkv"].into());
        assert_eq!(videos.borrowed_by("a/inner.mcap"), ["a/x.mkv"].into());
        assert!(videos.borrowed_by("d.mcap").is_empty());
    }
}
