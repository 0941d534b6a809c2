//! Publishes staged videos in groups, on a thread of its own. One sync of the disk serves a whole
//! group, so a video counts as finished only when its files would survive a power loss, and the
//! pipeline does not wait for that.

use std::time::{Duration, Instant};

use crossbeam_channel::Receiver;

use super::reporter::Reporter;
use crate::error::{Error, Result, VideoError};
use crate::input::find::Video;
use crate::output::store::{Claim, Destination};
use crate::report::VideoReport;
use crate::sync::on_threads;

/// The most videos that wait for the disk before the pipeline waits too. Each holds its lock.
pub const MAX_WAITING: usize = 512;
/// The least time from one sync to the next, unless that many videos wait or the run ends.
const INTERVAL: Duration = Duration::from_millis(200);
/// Renaming is slow on a network file system, so a group is shared among this many threads.
const MAX_THREADS: usize = 8;

/// A video whose files are staged.
pub struct StagedVideo<'a> {
    pub video: &'a Video,
    pub claim: Box<dyn Claim + 'a>,
    pub report: VideoReport,
    pub started: Instant,
}

pub struct Committer<'a> {
    pub destination: &'a dyn Destination,
    pub reporter: Reporter<'a>,
}

impl<'a> Committer<'a> {
    /// Works until the sender is dropped. Each sync makes the data of the latest group safe, and the
    /// renames of the group before it.
    pub fn work(&self, staged: &Receiver<StagedVideo<'a>>) -> Result<()> {
        let mut published = Vec::new();
        loop {
            let mut group = Vec::new();
            if published.is_empty() {
                let Ok(first) = staged.recv() else { return Ok(()) };
                group.push(first);
            }
            let deadline = Instant::now() + INTERVAL;
            group.extend(
                std::iter::from_fn(|| staged.recv_deadline(deadline).ok()).take(MAX_WAITING),
            );
            self.destination.sync()?;
            self.for_each(published, |video| self.complete(video).map(|()| None))?;
            published =
                self.for_each(group, |mut video| video.claim.publish().map(|()| Some(video)))?;
        }
    }

    fn complete(&self, staged: StagedVideo) -> Result<(), VideoError> {
        let StagedVideo { mut claim, report, started, .. } = staged;
        claim.complete()?;
        self.reporter.report(VideoReport { seconds: started.elapsed().as_secs_f64(), ..report })
    }

    /// Does `step` for each video, reports those for which it fails, and returns those that it gives.
    fn for_each(
        &self,
        mut videos: Vec<StagedVideo<'a>>,
        step: impl Fn(StagedVideo<'a>) -> Result<Option<StagedVideo<'a>>, VideoError> + Sync,
    ) -> Result<Vec<StagedVideo<'a>>> {
        let threads = self.reporter.job.resources.thread_count().min(MAX_THREADS);
        let each = videos.len().div_ceil(threads);
        let shares = std::iter::from_fn(|| {
            (!videos.is_empty()).then(|| videos.split_off(videos.len().saturating_sub(each)))
        });
        let work = |share: Vec<StagedVideo<'a>>| {
            let mut passed = Vec::new();
            for staged in share {
                let video = staged.video;
                match step(staged) {
                    Ok(staged) => passed.extend(staged),
                    Err(error) => self.reporter.fail(video, error)?,
                }
            }
            Ok(passed)
        };
        let shares = on_threads(shares, work).map_err(Error::no_thread)?;
        Ok(shares.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
    }
}
