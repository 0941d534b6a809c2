//! The sink of `extract`: it skips finished videos, and stages and publishes the others' files.

use std::sync::Once;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use crossbeam_channel::Sender;

use crate::error::{Error, Result, VideoError};
use crate::files::Identity;
use crate::flow::Size;
use crate::fork::delay_forks;
use crate::input::find::Video;
use crate::input::{ClipSummary, is_salvaged};
use crate::job::Job;
use crate::output::coding::Encoded;
use crate::output::store::{Claim, Destination, Finished, Record, StagedFiles, record};
use crate::pipeline::{Admission, ComputedSample, Sink};
use crate::report::{Status, VideoReport};
use crate::text::shown;

/// Progress is counted in fixed point: this value stands for one whole video.
pub const WHOLE_VIDEO: usize = 1 << 24;

/// From the pipeline's threads to the thread that called [`run`](crate::run).
pub enum Message {
    Notice(String),
    Device(String),
    Video(Box<VideoReport>),
}

/// How much has been written, for showing progress.
#[derive(Default)]
pub struct Tally {
    pub samples: AtomicUsize,
    /// The written parts of all videos that are neither finished nor given up.
    pub under_way: AtomicUsize,
}

pub struct FileSink<'a> {
    pub job: &'a Job,
    pub videos: &'a [Video],
    pub destination: &'a dyn Destination,
    pub tally: &'a Tally,
    pub messages: Sender<Message>,
    pub wait_notice: Once,
}

/// A video that this process has the right to write.
pub struct VideoFiles<'a> {
    video: &'a Video,
    identity: Identity,
    /// Opened by the first sample, and closed before the claim clears the staging folders.
    staged: Option<StagedFiles>,
    claim: Box<dyn Claim + 'a>,
    size: Size,
    expected_samples: usize,
    written: usize,
    progress: WrittenPart<'a>,
    started: Instant,
}

/// One video's part of [`Tally::under_way`], which is taken back when the video ends.
struct WrittenPart<'a>(&'a Tally, usize);

impl Drop for WrittenPart<'_> {
    fn drop(&mut self) {
        self.0.under_way.fetch_sub(self.1, Ordering::Relaxed);
    }
}

impl FileSink<'_> {
    pub fn send(&self, message: Message) {
        // Without a receiver, the run is stopping.
        let _ = self.messages.send(message);
    }

    fn report(&self, report: VideoReport) {
        self.send(Message::Video(report.into()));
    }

    /// Whether the video needs no decoding, in which case it gets its report.
    fn report_if_no_work(&self, video: &Video, identity: &Identity) -> Result<bool, VideoError> {
        let Job { force, strict, dry_run, .. } = *self.job;
        let salvages = self.job.settings.sampling.salvage;
        let is_accepted = |warning: &String| !strict && (salvages || !is_salvaged(warning));
        let state = if force { None } else { self.destination.finished(&video.name, identity)? };
        self.report(match state {
            Some(Finished::Recorded(record)) if record.warnings.iter().all(is_accepted) => {
                VideoReport::of_record(video, Status::Skipped, *record)
            }
            Some(Finished::Marked) => VideoReport::new(video, Status::Skipped),
            _ if dry_run => VideoReport::new(video, Status::Planned),
            _ => return Ok(false),
        });
        Ok(true)
    }
}

impl<'a> Sink for FileSink<'a> {
    type Writer = VideoFiles<'a>;
    type Encoded = Encoded;

    fn admit(&self, index: usize, is_retry: bool) -> Result<Admission<Self::Writer>, VideoError> {
        let video = &self.videos[index];
        let identity =
            video.identity(self.job.inputs.kind).map_err(VideoError::reading(&video.path))?;
        if self.report_if_no_work(video, &identity)? {
            return Ok(Admission::Skip);
        }
        // A video that another process has is tried again, because that process may be killed.
        let Some(claim) = self.destination.claim(&video.name)? else {
            if is_retry {
                let path = self.destination.describe(&video.name);
                let text = format!("waiting for another denseflow to write {path}");
                self.wait_notice.call_once(|| self.send(Message::Notice(text)));
            }
            return Ok(Admission::Later);
        };
        // Another process may have finished the video between the first look and the claim.
        if self.report_if_no_work(video, &identity)? {
            return Ok(Admission::Skip);
        }
        claim.check_no_conflict()?;
        Ok(Admission::Decode(VideoFiles {
            video,
            identity,
            staged: None,
            claim,
            size: Size::default(),
            expected_samples: 0,
            written: 0,
            progress: WrittenPart(self.tally, 0),
            started: Instant::now(),
        }))
    }

    fn start(&self, files: &mut Self::Writer, size: Size, expected_samples: usize) {
        (files.size, files.expected_samples) = (size, expected_samples);
    }

    fn encoder(&self) -> impl FnMut(ComputedSample) -> Result<Encoded, String> {
        let mut encoder = self.job.settings.encoder();
        move |ComputedSample { field, colour, .. }| {
            let _forks = delay_forks();
            encoder.encode(field.as_ref(), colour.as_ref()).map_err(|error| error.to_string())
        }
    }

    fn write(&self, files: &mut Self::Writer, samples: Vec<Encoded>) -> Result<(), VideoError> {
        let open = || StagedFiles::open(files.claim.targets(), files.size, self.job.fsync);
        let staged = files.staged.take().map_or_else(open, Ok)?;
        let staged = files.staged.insert(staged);
        samples.iter().try_for_each(|sample| staged.write(sample))?;
        files.written += samples.len();
        // The header's count may be far too low.
        let part = WHOLE_VIDEO * files.written / files.expected_samples.max(files.written + 1);
        let more = part.saturating_sub(files.progress.1);
        files.progress.1 += more;
        self.tally.under_way.fetch_add(more, Ordering::Relaxed);
        self.tally.samples.fetch_add(samples.len(), Ordering::Relaxed);
        Ok(())
    }

    fn finish(&self, mut files: Self::Writer, summary: ClipSummary) -> Result<(), VideoError> {
        let (series, motion) = files.staged.take().expect("every video has a sample").finish()?;
        let mut record = Record {
            version: record::VERSION,
            name: files.video.name.clone(),
            input: files.identity,
            settings: serde_json::Value::Null,
            size: files.size,
            frames: summary.frames,
            samples: files.written,
            pairs: self.job.settings.flow.map_or(0, |_| files.written),
            warnings: summary.warning.into_iter().collect(),
            levels: summary.levels.map(|levels| [levels.low, levels.high]),
            motion,
            series,
        };
        record.warnings.extend(files.claim.strays(&record));
        if let Some(warning) = record.warnings.first().filter(|_| self.job.strict) {
            let path = shown(&files.video.path);
            return Err(VideoError::Other(format!("{path}: {warning} (--strict)")));
        }
        files.claim.publish(&mut record)?;
        drop(files.progress);
        let (seconds, decoder) = (files.started.elapsed().as_secs_f64(), Some(summary.decoder));
        let report = VideoReport::of_record(files.video, Status::Done, record);
        self.report(VideoReport { seconds, decoder, ..report });
        Ok(())
    }

    /// A full or broken disk stops the run, since the next video would fail too.
    fn fail(&self, index: usize, error: VideoError) -> Result<()> {
        match error {
            VideoError::Write(error) if error.is_fatal() => return Err(Error::Disk(error)),
            error => self.report(VideoReport::failed(&self.videos[index], error)),
        }
        Ok(())
    }
}
