//! Finds the videos of a job and turns each into pairs of grey frames. Nothing here knows how
//! flow is computed or what the output files are called.

mod asf;
mod clip;
mod codec;
mod container;
mod decoded;
mod demuxer;
mod error;
mod find;
mod flo;
mod frames;
mod identity;
mod images;
pub(crate) mod list;
mod names;
mod painter;
mod picture;
mod sampling;
mod segments;
mod vector;
mod video;

pub(crate) use clip::{Clip, Sample, Wanted};
pub(crate) use container::ffmpeg_version;
pub use error::InputError;
pub(crate) use find::{FileId, Video, file_id};
pub use find::{InputKind, Inputs, Naming};
pub(crate) use flo::read_flo;
pub(crate) use identity::Identity;
pub(crate) use images::{decode_image, read_grey};
pub use names::Shard;
pub(crate) use names::{is_frame, name_hash, name_in_list};
pub(crate) use picture::{Picture, mat_of};
#[cfg(feature = "python")]
pub(crate) use sampling::within_limits;
pub use sampling::{Resize, Sampling};
pub(crate) use video::{decoders, use_calling_thread};
