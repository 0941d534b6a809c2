//! The functions of the driver's `libnvcuvid`, which is loaded at run time, and their arguments.
//!
//! Each struct has the layout of the one that its comment names in NVIDIA's `cuviddec.h` or
//! `nvcuvid.h`. Zero is the default of every field.

use std::ffi::c_void;
use std::sync::LazyLock;

use bytemuck::Zeroable;
use libloading::Library;

use super::Result;

pub type Handle = usize;
pub type Callback<T> = Option<unsafe extern "C" fn(*mut c_void, *mut T) -> i32>;

pub const CHROMA_420: u32 = 1;
/// Has the hardware decode, also where the driver could use kernels instead.
pub const PREFER_HARDWARE: u64 = 4;
pub const END_OF_STREAM: u64 = 1;
pub const END_OF_PICTURE: u64 = 8;
pub const STATUS_IN_PROGRESS: u32 = 1;
pub const STATUS_SUCCESS: u32 = 2;

/// `CUVIDDECODECAPS`
#[repr(C)]
#[derive(Zeroable)]
pub struct Capabilities {
    pub codec: u32,
    pub chroma: u32,
    pub extra_bits: u32,
    pub reserved: [u32; 3],
    pub is_supported: u8,
    pub engines: u8,
    pub output_formats: u16,
    pub largest: [u32; 2],
    pub most_macroblocks: u32,
    pub smallest: [u16; 2],
    pub rest: [u32; 11],
}

/// `CUVIDDECODECREATEINFO`
#[repr(C)]
#[derive(Zeroable)]
pub struct DecoderSettings {
    pub coded: [u64; 2],
    pub surfaces: u64,
    pub codec: u32,
    pub chroma: u32,
    pub flags: u64,
    pub extra_bits: u64,
    pub is_intra_only: u64,
    pub largest: [u64; 2],
    pub reserved: u64,
    pub crop: [i16; 4],
    pub has_16_bit_output: u32,
    pub deinterlacing: u32,
    pub target: [u64; 2],
    pub output_surfaces: u64,
    pub rest: [u64; 7],
}

/// `CUVIDRECONFIGUREDECODERINFO`
#[repr(C)]
#[derive(Zeroable)]
pub struct NewSize {
    pub coded: [u32; 2],
    pub target: [u32; 2],
    pub surfaces: u32,
    pub reserved: [u32; 12],
    pub crop: [i16; 4],
    pub rest: [u32; 13],
}

/// `CUVIDPROCPARAMS`
#[repr(C)]
#[derive(Zeroable)]
pub struct MapSettings {
    pub is_progressive: i32,
    pub unused: [u32; 13],
    pub stream: usize,
    pub rest: [u64; 25],
}

/// `CUVIDGETDECODESTATUS`
#[repr(C)]
#[derive(Zeroable)]
pub struct DecodeStatus {
    pub status: u32,
    pub rest: [u64; 23],
}

/// `CUVIDPARSERPARAMS`
#[repr(C)]
pub struct ParserSettings {
    pub codec: u32,
    pub surfaces: u32,
    pub clock_rate: u32,
    /// The percentage of a picture that may be damaged before the parser drops it.
    pub error_threshold: u32,
    pub display_delay: u32,
    pub reserved: [u32; 5],
    pub user_data: *mut c_void,
    pub on_format: Callback<VideoFormat>,
    pub on_decode: Callback<PictureParams>,
    pub on_display: Callback<DisplayInfo>,
    pub rest: [usize; 8],
}

/// `CUVIDSOURCEDATAPACKET`
#[repr(C)]
pub struct SourcePacket {
    pub flags: u64,
    pub length: u64,
    pub bytes: *const u8,
    pub timestamp: i64,
}

/// `CUVIDEOFORMAT`
#[repr(C)]
pub struct VideoFormat {
    pub codec: u32,
    pub frame_rate: [u32; 2],
    pub is_progressive: u8,
    /// Those of luma and of chroma, beyond 8.
    pub extra_bits: [u8; 2],
    pub least_surfaces: u8,
    pub coded: [u32; 2],
    /// Left, top, right and bottom.
    pub crop: [i32; 4],
    pub chroma: u32,
    pub unused: [u32; 3],
    /// The range, the primaries, the transfer function and the matrix.
    pub colour_tags: [u8; 4],
    pub header_bytes: u32,
}

/// The start of `CUVIDPICPARAMS`, which only the parser allocates.
#[repr(C)]
pub struct PictureParams {
    pub macroblocks: [i32; 2],
    pub surface: i32,
    pub is_field: i32,
    pub unused: [u64; 5],
    pub is_reference: i32,
    pub is_intra: i32,
    pub reserved: [u32; 30],
    /// The codec's own parameters. For VP9 and AV1, they start with the width and the height.
    pub of_codec: [u32; 24],
}

/// The places of H.264's `log2_max_frame_num_minus4` and `frame_num` among those.
pub const H264_FRAME_NUMBER_BITS: usize = 0;
pub const H264_FRAME_NUMBER: usize = 23;

/// The start of `CUVIDPARSERDISPINFO`.
#[repr(C)]
pub struct DisplayInfo {
    pub surface: i32,
}

const _: () = {
    assert!(size_of::<Capabilities>() == 88 && size_of::<DecoderSettings>() == 176);
    assert!(size_of::<NewSize>() == 128 && size_of::<MapSettings>() == 264);
    assert!(size_of::<DecodeStatus>() == 192 && size_of::<ParserSettings>() == 136);
    assert!(size_of::<VideoFormat>() == 64 && std::mem::offset_of!(PictureParams, of_codec) == 184);
};

/// Each function returns a `CUresult`, and needs a current context.
pub struct Api {
    pub capabilities: unsafe extern "C" fn(&mut Capabilities) -> u32,
    pub create_decoder: unsafe extern "C" fn(&mut Handle, &mut DecoderSettings) -> u32,
    pub reconfigure: unsafe extern "C" fn(Handle, &mut NewSize) -> u32,
    pub destroy_decoder: unsafe extern "C" fn(Handle) -> u32,
    pub decode: unsafe extern "C" fn(Handle, *mut PictureParams) -> u32,
    pub status: unsafe extern "C" fn(Handle, i32, &mut DecodeStatus) -> u32,
    pub map: unsafe extern "C" fn(Handle, i32, &mut u64, &mut u32, &mut MapSettings) -> u32,
    pub unmap: unsafe extern "C" fn(Handle, u64) -> u32,
    pub create_parser: unsafe extern "C" fn(&mut Handle, &mut ParserSettings) -> u32,
    pub parse: unsafe extern "C" fn(Handle, &mut SourcePacket) -> u32,
    pub destroy_parser: unsafe extern "C" fn(Handle) -> u32,
    _library: Library,
}

impl Api {
    pub fn get() -> Result<&'static Self> {
        static API: LazyLock<Result<Api, libloading::Error>> = LazyLock::new(Api::load);
        API.as_ref().map_err(|_| {
            "the driver's library for video, libnvcuvid.so.1, is missing or too old. A container \
             gets it with the capability video in NVIDIA_DRIVER_CAPABILITIES"
                .into()
        })
    }

    fn load() -> Result<Self, libloading::Error> {
        // SAFETY: the library's initialisers need nothing. Each function has its field's type, and
        // stays loaded for as long as the fields exist.
        unsafe {
            let library = Library::new("libnvcuvid.so.1")?;
            Ok(Self {
                capabilities: *library.get("cuvidGetDecoderCaps")?,
                create_decoder: *library.get("cuvidCreateDecoder")?,
                reconfigure: *library.get("cuvidReconfigureDecoder")?,
                destroy_decoder: *library.get("cuvidDestroyDecoder")?,
                decode: *library.get("cuvidDecodePicture")?,
                status: *library.get("cuvidGetDecodeStatus")?,
                map: *library.get("cuvidMapVideoFrame64")?,
                unmap: *library.get("cuvidUnmapVideoFrame64")?,
                create_parser: *library.get("cuvidCreateVideoParser")?,
                parse: *library.get("cuvidParseVideoData")?,
                destroy_parser: *library.get("cuvidDestroyVideoParser")?,
                _library: library,
            })
        }
    }
}

/// Turns the driver's answer to an `operation` into a result.
pub fn check(operation: &str, code: u32) -> Result<()> {
    match code {
        0 => Ok(()),
        _ => Err(format!("{operation} failed with CUDA error {code}").into()),
    }
}
