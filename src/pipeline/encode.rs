//! The third stage: runs become bytes, in any order, and go to their videos.

use crossbeam_channel::Receiver;

use super::VideoError;
use super::context::Context;
use super::task::Run;
use crate::Error;
use crate::output::Encoder;
use crate::text::shown;

pub fn work<'a>(context: &Context<'a>, computed: &Receiver<Run<'a>>) -> Result<(), Error> {
    let mut encoder = Encoder::new(&context.job.settings);
    for Run { task, first, samples, fields, loan } in computed {
        if context.stop.is_cancelled() || !task.is_open() {
            continue;
        }
        let mut fields = fields.into_iter();
        let encoded = (samples.into_iter())
            .map(|sample| encoder.encode(fields.next().as_ref(), sample.colour.as_ref()));
        match context.clocks.encode.time(|| encoded.collect()) {
            Ok(encoded) => task.write(context, first, encoded, loan),
            Err(error) => {
                let text = format!("cannot encode {}: {error}", shown(&task.video.path));
                task.fail(context, VideoError::Other(text));
            }
        }
    }
    Ok(())
}
