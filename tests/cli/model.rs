//! Random sequences of runs into one folder, against a model of what each may do.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use fastrand::Rng;

use crate::clips::Clip;
use crate::scratch::{Outcome, Scratch, Tree};

crate::trials![no_sequence_of_runs_changes_a_finished_file_or_fools_verify];

/// Some of these add series to those of others, and some conflict with them.
const OPTIONS: [&str; 8] = [
    "",
    "--rgb",
    "--no-flow",
    "-b 9",
    "--rgb --stride 2",
    "--format npy",
    "--archive zip",
    "--archive zip --rgb",
];

struct Model {
    scratch: Scratch,
    random: Rng,
    /// Each video's number and the seed of its contents.
    videos: BTreeMap<u64, u64>,
    /// What a fresh run writes for a video and its seed, with each of the options.
    fresh: BTreeMap<(u64, u64), Vec<Tree>>,
    /// The files that are known to be finished.
    finished: Tree,
    /// How long the latest whole run has taken.
    run_time: Duration,
    log: Vec<String>,
}

/// The files of one video, by the text before their numbers.
fn series_of(files: &Tree, video: u64) -> BTreeMap<String, Tree> {
    let mut series = BTreeMap::<_, Tree>::new();
    for (path, bytes) in files {
        let text = path.to_str().unwrap();
        if text.split(['/', '.']).next() == Some(&format!("v{video}")) {
            let key = text.rsplit_once('_').map_or(text, |(start, _)| start);
            series.entry(key.into()).or_default().insert(path.clone(), bytes.clone());
        }
    }
    series
}

impl Model {
    fn change_video(&mut self) {
        let (video, seed) = (self.random.u64(..4), self.random.u64(..2));
        let clip = Clip::wandering(3 + 2 * seed as usize, seed);
        self.scratch.clip(format!("in/v{video}.y4m"), &clip);
        self.videos.insert(video, seed);
        self.log.push(format!("v{video} gets seed {seed}"));
    }

    fn line(&mut self, overwrites: &mut bool) -> String {
        let flag = self.random.choice(["", "", "", "--replace", "--replace", "--force"]).unwrap();
        *overwrites |= !flag.is_empty();
        let one = format!("in/v{}.y4m", self.random.choice(self.videos.keys()).unwrap());
        let input = if self.random.u8(..4) == 0 { &one } else { "in" };
        format!("{input} -o out --threads 2 {} {flag}", self.random.choice(OPTIONS).unwrap())
    }

    /// One or two runs at once, of which each may be killed.
    fn run(&mut self) {
        let (mut overwrites, count) = (false, 1 + usize::from(self.random.u8(..4) == 0));
        let lines: Vec<_> = (0..count).map(|_| self.line(&mut overwrites)).collect();
        let (started, kills) = (Instant::now(), self.random.u8(..3) == 0);
        let start = |line: &String| self.scratch.extract_command(line).spawn().unwrap();
        let mut children: Vec<_> = lines.iter().map(start).collect();
        if kills {
            std::thread::sleep(self.run_time.mul_f64(0.6 + 0.4 * self.random.f64()));
            children[0].kill().unwrap();
        }
        let outcomes: Vec<_> = children.into_iter().map(Outcome::wait).collect();
        let statuses: Vec<_> = outcomes.iter().map(|outcome| outcome.status).collect();
        self.log.push(format!("{lines:?}: {statuses:?}"));
        assert!(statuses.iter().all(|status| *status < Some(3)), "{outcomes:#?}\n{:#?}", self.log);
        if statuses == [Some(0)] {
            self.run_time = started.elapsed();
        }

        let now = self.scratch.files("out");
        let changed = self.finished.iter().find(|(path, bytes)| now.get(*path) != Some(bytes));
        assert!(
            overwrites || changed.is_none(),
            "{:?} has changed: {:#?}",
            changed.unwrap().0,
            self.log
        );
        self.finished.retain(|_, _| !overwrites);
        if statuses.iter().all(Option::is_some) && statuses.contains(&Some(0)) {
            self.finished = now;
        }
        if statuses == [Some(0)] && lines[0].starts_with("in ") {
            self.check_run(&lines[0]);
        }
    }

    /// After status 0, every video has all that a fresh run with those options writes.
    fn check_run(&self, line: &str) {
        let options = line.replace(" --replace", "").replace(" --force", "");
        let options = options.split_once("--threads 2").unwrap().1.trim();
        let index = OPTIONS.iter().position(|known| *known == options).unwrap();
        for (&video, &seed) in &self.videos {
            let found = series_of(&self.scratch.files("out"), video);
            for (key, files) in series_of(&self.fresh[&(video, seed)][index], video) {
                // An archive may have the frames too.
                let is_right = found.get(&key) == Some(&files) || key.ends_with(".zip");
                assert!(is_right && found.contains_key(&key), "{key}: {:#?}", self.log);
            }
        }
    }

    /// Whatever `verify` passes is, series by series, a fresh run's output. All series of a video come
    /// from one state of it, and all videos' series of one name from the same options.
    fn check_verify(&self) -> bool {
        if self.scratch.run("verify out").status != Some(0) {
            return false;
        }
        let (files, mut options_of) =
            (self.scratch.files("out"), BTreeMap::<_, BTreeSet<usize>>::new());
        for &video in self.videos.keys() {
            let mut seeds = BTreeSet::from([0, 1]);
            for (key, found) in series_of(&files, video) {
                let all = [0, 1]
                    .into_iter()
                    .flat_map(|seed| (0..OPTIONS.len()).map(move |at| (seed, at)));
                let fits = |&(seed, at): &(u64, usize)| {
                    series_of(&self.fresh[&(video, seed)][at], video).get(&key) == Some(&found)
                };
                let (own_seeds, own_options): (BTreeSet<_>, BTreeSet<_>) = all.filter(fits).unzip();
                seeds = &seeds & &own_seeds;
                let options = options_of.entry(key[2..].to_owned()).or_insert(own_options.clone());
                *options = &*options & &own_options;
                let are_alike = !options.is_empty() || key.ends_with(".zip");
                assert!(!seeds.is_empty() && are_alike, "{key}: {:#?}", self.log);
            }
        }
        true
    }
}

/// The outputs for both contents of a video, under each of the four names.
fn fresh_runs() -> BTreeMap<(u64, u64), Vec<Tree>> {
    let (scratch, mut fresh) = (Scratch::new(), BTreeMap::<_, Vec<_>>::new());
    let all = || (0..4).flat_map(|video| [(video, 0), (video, 1)]);
    for (video, seed) in all() {
        scratch
            .clip(format!("in/{seed}/v{video}.y4m"), &Clip::wandering(3 + 2 * seed as usize, seed));
    }
    for (index, options) in OPTIONS.iter().enumerate() {
        scratch.extract(&format!("in -o {index} {options}")).counts(8, 0, 0);
        for (video, seed) in all() {
            let folder: PathBuf = Path::new(&index.to_string()).join(seed.to_string());
            fresh.entry((video, seed)).or_default().push(scratch.files(folder.to_str().unwrap()));
        }
    }
    fresh
}

fn no_sequence_of_runs_changes_a_finished_file_or_fools_verify() {
    let rounds = std::env::var("DENSEFLOW_MODEL_ROUNDS").map_or(4, |text| text.parse().unwrap());
    let (fresh, mut passes) = (fresh_runs(), 0);
    for seed in 0..rounds {
        let (scratch, random, fresh) = (Scratch::new(), Rng::with_seed(seed), fresh.clone());
        let (videos, finished, run_time, log) = Default::default();
        let mut model = Model { scratch, random, videos, fresh, finished, run_time, log };
        model.scratch.write("out/notes.txt", "mine");
        model.change_video();
        for _ in 0..20 {
            if model.random.u8(..3) == 0 {
                model.change_video();
            }
            model.run();
            passes += u64::from(model.check_verify());
        }
        // One run with `--force` for each kind of series mends whatever there is.
        for options in ["--rgb", "--format npy", "--archive zip --rgb"] {
            model.scratch.extract(&format!("in -o out --force {options}")).succeeds();
        }
        assert!(model.check_verify(), "{:#?}\n{:#?}", model.scratch.run("verify out"), model.log);
        assert_eq!(model.scratch.read("out/notes.txt"), b"mine");
    }
    assert!(passes >= 3 * rounds, "verify has passed only {passes} times");
}
