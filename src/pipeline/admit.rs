//! Decides which video a decoder takes next: one that is not finished, and that no other process
//! is writing.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, Once};

use super::context::Context;
use super::{Status, TICK, VideoError, VideoReport};
use crate::input::{Identity, InputError, Video};
use crate::output::{Claim, Finished};
use crate::sync::lock;

/// A video that is this process's to do.
pub struct Admitted<'a> {
    pub video: &'a Video,
    pub identity: Identity,
    pub claim: Box<dyn Claim + 'a>,
}

enum Verdict<'a> {
    Ours(Admitted<'a>),
    Settled(VideoReport),
    Busy,
}

/// The videos that no decoder has taken yet.
pub struct Backlog<'a> {
    videos: &'a [Video],
    next: AtomicUsize,
    /// Videos that another process had. They come last, because that process may yet be killed.
    busy: Mutex<VecDeque<&'a Video>>,
    wait_notice: Once,
}

impl<'a> Backlog<'a> {
    pub fn new(videos: &'a [Video]) -> Self {
        Self { videos, next: AtomicUsize::new(0), busy: Mutex::default(), wait_notice: Once::new() }
    }

    /// The next video to decode. Those that are passed over on the way get their reports.
    pub fn next(&self, context: &Context<'a>) -> Option<Admitted<'a>> {
        while !context.stop.is_cancelled() {
            let fresh = self.videos.get(self.next.fetch_add(1, Ordering::Relaxed));
            let video = fresh.or_else(|| lock(&self.busy).pop_front())?;
            match judge(context, video) {
                Ok(Verdict::Ours(admitted)) => return Some(admitted),
                Ok(Verdict::Settled(report)) => context.report(report),
                Ok(Verdict::Busy) => {
                    if fresh.is_none() {
                        self.wait_notice.call_once(|| {
                            let path = context.destination.describe(&video.name);
                            context
                                .notice(format!("waiting for another denseflow to write {path}"));
                        });
                        std::thread::sleep(TICK);
                    }
                    lock(&self.busy).push_back(video);
                }
                Err(error) => context.fail(video, error),
            }
        }
        None
    }
}

fn judge<'a>(context: &Context<'a>, video: &'a Video) -> Result<Verdict<'a>, VideoError> {
    let Context { job, destination, .. } = *context;
    let identity = match &video.problem {
        Some(problem) => Err(InputError::Unusable(problem.to_string())),
        None => Identity::of(&video.path, job.inputs.kind),
    };
    let identity = identity.map_err(VideoError::reading(video))?;
    let skipped = || -> Result<_, VideoError> {
        let state = if job.force { None } else { destination.finished(&video.name, &identity)? };
        Ok(match state {
            Some(Finished::Recorded(record)) if !job.strict || record.warnings.is_empty() => {
                Some(VideoReport::of_record(video, Status::Skipped, *record))
            }
            Some(Finished::Marked) => Some(VideoReport::new(video, Status::Skipped)),
            _ => None,
        })
    };
    if let Some(report) = skipped()? {
        return Ok(Verdict::Settled(report));
    }
    if job.dry_run {
        return Ok(Verdict::Settled(VideoReport::new(video, Status::Planned)));
    }
    let Some(claim) = destination.claim(&video.name)? else {
        return Ok(Verdict::Busy);
    };
    // Another process may have finished it between the look and the claim.
    if let Some(report) = skipped()? {
        return Ok(Verdict::Settled(report));
    }
    claim.make_way()?;
    Ok(Verdict::Ours(Admitted { video, identity, claim }))
}
