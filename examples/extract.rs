//! Extracts the flow of a folder of videos: `cargo run --example extract -- samples out`.

use denseflow::flow::Cancel;
use denseflow::{Event, Job, Resize};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, input, out] = &std::env::args_os().collect::<Vec<_>>()[..] else {
        return Err("usage: extract INPUT OUT".into());
    };
    let mut job = Job::new([input], out);
    job.settings.sampling.resize = Resize::ShortSide(256);
    let summary = denseflow::run(&job, &Cancel::default(), |event| match event {
        Event::Notice(text) => eprintln!("{text}"),
        Event::Video(video) => match &video.error {
            Some(error) => eprintln!("{error}"),
            None => println!("{}: {} pairs", video.name.display(), video.pairs),
        },
        _ => {}
    })?;
    println!("{} pairs in {:.2} s on {}", summary.pairs, summary.seconds, summary.device);
    Ok(())
}
