//! The options that choose an algorithm and its parameters. Every form of the command line gets
//! its [`Method`] here.

use clap::Args;

use crate::flow::{Method, ParamError, Params};

#[derive(Debug, Args)]
pub struct AlgorithmOptions {
    #[arg(short, long, default_value = "tvl1", value_name = "NAME", value_parser = named)]
    #[arg(help = format!("The algorithm: {}", names()))]
    algorithm: Method,
    #[command(flatten)]
    tuning: Tuning,
}

impl AlgorithmOptions {
    pub fn method(&self) -> Result<Method, String> {
        self.tuning.apply(self.algorithm)
    }
}

/// The options that change an algorithm, which the old forms take too.
#[derive(Debug, Args)]
pub struct Tuning {
    /// A set of parameters: opencv4 (the default) or opencv2, and for tvl1 also accurate or fast
    #[arg(long, value_name = "NAME")]
    preset: Option<String>,
    #[arg(long = "param", value_name = "NAME=VALUE", value_parser = assignment)]
    #[arg(help = PARAM_HELP, long_help = list_parameters())]
    params: Vec<(String, String)>,
    /// Remove the camera's motion from the flow, as TSN's warped flow does
    #[arg(long)]
    warp: bool,
}

const PARAM_HELP: &str = "Change one parameter of the preset; may be repeated";

impl Tuning {
    pub fn apply(&self, chosen: Method) -> Result<Method, String> {
        let params = self.tune(chosen.params).map_err(|error| error.to_string())?;
        Ok(Method { params, warp: chosen.warp || self.warp })
    }

    fn tune(&self, defaults: Params) -> Result<Params, ParamError> {
        let mut params = self.preset.as_ref().map_or(Ok(defaults), |name| defaults.preset(name))?;
        self.params.iter().try_for_each(|(name, value)| params.set(name, value))?;
        Ok(params)
    }
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("expected NAME=VALUE, such as iterations=20")?;
    Ok((name.replace('-', "_"), value.into()))
}

fn list_parameters() -> String {
    let line = |params: Params| {
        let settings = params.settings().into_iter();
        let words: Vec<_> = settings.map(|one| format!("{}={}", one.name, one.value)).collect();
        format!("\n  {}: {}", params.name(), words.join(" "))
    };
    let lines: String = Params::defaults().into_iter().map(line).collect();
    format!("{PARAM_HELP}. The defaults are:{lines}")
}

fn names() -> String {
    Params::defaults().iter().map(Params::name).collect::<Vec<_>>().join(", ")
}

/// An algorithm with its default parameters. With `warp_` before its name, it is warped.
pub fn named(name: &str) -> Result<Method, String> {
    let name = name.to_ascii_lowercase().replace(['-', '_'], "");
    let (name, warp) = name.strip_prefix("warp").map_or((&*name, false), |plain| (plain, true));
    let name = if name == "farn" { "farneback" } else { name };
    let known = Params::defaults().into_iter().find(|params| params.name() == name);
    let method = known.map(|params| Method { params, warp });
    method.ok_or_else(|| format!("expected one of {}", names()))
}
