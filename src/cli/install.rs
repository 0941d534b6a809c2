//! `denseflow link`, `completions` and `man`: what goes with the program when it is installed.

use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use clap::{Args, CommandFactory};
use clap_complete::Shell;
use clap_mangen::Man;

use super::classic::{Classic, Tool};
use super::native::Native;
use super::openmmlab::OpenMmLab;
use super::{Exit, console};
use crate::text::{cause, shown};
use crate::{Error, WriteError};

/// The script that is the command when the Python package runs it, since the executable is then
/// the interpreter.
pub static SCRIPT: OnceLock<PathBuf> = OnceLock::new();

#[derive(Debug, Args)]
pub struct LinkArguments {
    /// Where the old scripts look for the programs, such as lib/dense_flow/build
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

impl LinkArguments {
    pub fn run(&self) -> Result<Exit, Error> {
        let program =
            SCRIPT.get().cloned().map_or_else(std::env::current_exe, Ok).map_err(|error| {
                Error::Internal(format!("cannot find this program: {}", cause(&error)))
            })?;
        let links = Tool::ALL.map(|(name, _)| self.folder.join(name));
        // An old build is not ours to replace.
        if let Some(taken) = links.iter().find(|link| link.exists() && !link.is_symlink()) {
            return Err(Error::Usage(format!(
                "{} exists and is no link. Move it away",
                shown(taken)
            )));
        }
        for link in &links {
            let created = replace_link(&program, link, &self.folder);
            created.map_err(WriteError::at(link)).map_err(Error::unwritable)?;
            console::print_line(shown(link))?;
        }
        Ok(Exit::Success)
    }
}

fn replace_link(program: &Path, link: &Path, folder: &Path) -> io::Result<()> {
    std::fs::create_dir_all(folder)?;
    if link.is_symlink() {
        std::fs::remove_file(link)?;
    }
    symlink(program, link)
}

pub fn completions(shell: Shell) -> Result<Exit, Error> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Native::command(), "denseflow", &mut script);
    console::print(&script).map(|()| Exit::Success)
}

/// One page with every subcommand and both old forms.
pub fn man() -> Result<Exit, Error> {
    let mut page = Vec::new();
    write_man(&mut page).expect("writing to memory cannot fail");
    console::print(&page).map(|()| Exit::Success)
}

fn write_man(page: &mut Vec<u8>) -> io::Result<()> {
    let mut native = Native::command().disable_help_subcommand(true);
    native.build();
    let general = Man::new(native.clone().after_help(None::<&str>));
    general.render_title(page)?;
    general.render_name_section(page)?;
    general.render_synopsis_section(page)?;
    let subcommands = native.get_subcommands().map(|c| (c.get_name().to_uppercase(), c.clone()));
    let old =
        [("THE CLASSIC FORM", Classic::command()), ("THE OPENMMLAB FORM", OpenMmLab::command())];
    for (title, command) in subcommands.chain(old.map(|(title, command)| (title.into(), command))) {
        let (man, mut part) = (Man::new(command), Vec::new());
        man.render_synopsis_section(&mut part)?;
        man.render_description_section(&mut part)?;
        man.render_options_section(&mut part)?;
        // Its sections become subsections.
        let part = String::from_utf8_lossy(&part).replace("\n.SH ", "\n.SS ");
        page.extend(format!(".SH \"{title}\"\n{part}").bytes());
    }
    let closing = super::native::EXAMPLES.replace('-', "\\-");
    page.extend(format!(".SH NOTES\n.nf\n{closing}\n.fi\n").bytes());
    Ok(())
}
