//! Compiles the little C that calls FFmpeg directly, against the installed headers.

fn main() {
    let sources = ["src/input/codec.c", "src/input/container.c", "src/input/demuxer.c"];
    for source in sources {
        println!("cargo::rerun-if-changed={source}");
    }
    let mut build = cc::Build::new();
    let libraries = ["libavformat", "libavcodec", "libswscale", "libavutil"];
    let probe = |library: &str, link: bool| {
        pkg_config::Config::new().cargo_metadata(link).probe(library).unwrap_or_else(|error| {
            panic!("{library} was not found: install pkg-config and libopencv-dev\n{error}")
        })
    };
    for library in libraries {
        build.includes(probe(library, false).include_paths);
    }
    build.files(sources).compile("denseflow_ffmpeg");
    // The linker wants a library after the code that uses it.
    for library in libraries {
        probe(library, true);
    }
}
