//! Compiles the few questions that go to libavformat directly, against the installed headers.

fn main() {
    const SOURCE: &str = "src/input/container.c";
    println!("cargo::rerun-if-changed={SOURCE}");
    let mut build = cc::Build::new();
    let libraries = ["libavformat", "libavcodec", "libavutil"];
    let probe = |library: &str, link: bool| {
        pkg_config::Config::new().cargo_metadata(link).probe(library).unwrap_or_else(|error| {
            panic!("{library} was not found: install pkg-config and libopencv-dev\n{error}")
        })
    };
    for library in libraries {
        build.includes(probe(library, false).include_paths);
    }
    build.file(SOURCE).compile("container");
    // The linker wants a library after the code that uses it.
    for library in libraries {
        probe(library, true);
    }
}
