//! A list that is a table with a header.

use csv::StringRecord;

use super::text::{cells, table_reader};
use super::{LabelColumn, ListEntry, Locate, lines, plain};
use crate::input::find::names::is_video;

/// Titles of the column with the paths, the likeliest first, without case and punctuation.
const PATH_TITLES: &str = "path filepath videopath relativepath filename videofile file video \
    videoname videos clip clipname clippath folder framedir videoid name";
/// Titles of a column with the labels' numbers, and of one with numbers or words.
const LABEL_NUMBER_TITLES: &str = "labelid labelidx labelindex classid classidx classindex \
    categoryid actionid activityid";
const LABEL_TITLES: &str = "label class labels classname category action activity tag target";
/// In a table without one of those, a title that ends in one of these words, as `gt_label` does.
const LABEL_WORDS: [&str; 5] = ["label", "class", "category", "target", "cls"];
/// Titles of columns that clearly hold no label.
const OTHER_TITLES: &str = "split subset set start end timestart timeend starttime endtime duration \
    frames numframes nframes totalframes fps width height size url youtubeid id index idx unnamed0 \
    caption iscc";
/// How many lines of titles and notes may stand above the header.
const MAX_PREAMBLE: usize = 30;

pub struct TableHeader {
    line: usize,
    /// With `None`, the rows are read like those of a list without a header.
    delimiter: Option<u8>,
    titles: Vec<String>,
    path: PathColumns,
    label: Option<usize>,
    /// The column that counts instead of `label` where that has a word.
    label_number: Option<usize>,
}

enum PathColumns {
    One(usize),
    /// Kinetics' table has the parts of a file's name instead.
    Kinetics {
        id: usize,
        start: usize,
        end: usize,
    },
}

fn title(cell: &str) -> String {
    cell.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

pub fn is_in(words: &str, word: &str) -> bool {
    words.split(' ').any(|one| one == word)
}

fn reads_like_label(title: &str) -> bool {
    let bare = ["id", "idx", "index", "name"].iter().find_map(|end| title.strip_suffix(end));
    LABEL_WORDS.iter().any(|word| bare.unwrap_or(title).ends_with(word))
}

impl TableHeader {
    /// The header among the lines above the first video. If a title reads like one too, it is the
    /// lower of the two.
    pub fn find(text: &str, locate: Locate) -> Option<Self> {
        let names_video = |&(line, number): &(&str, usize)| match plain::entry(number, line, locate)
        {
            Ok(entry) => entry.is_some_and(|e| e.found.is_some() || is_video(&e.spelled)),
            Err(_) => true,
        };
        let filled = lines(text).filter(|(line, _)| !line.trim().is_empty());
        let preamble = filled.take(MAX_PREAMBLE).take_while(|line| !names_video(line));
        let headers = preamble.filter_map(|(line, number)| Self::parse(line, number));
        headers.reduce(|upper, lower| if lower.titles == upper.titles { upper } else { lower })
    }

    fn parse(text: &str, line: usize) -> Option<Self> {
        b"\t;,| ".iter().find_map(|&delimiter| {
            let titles: Vec<_> = cells(text, delimiter).iter().map(title).collect();
            let column = |wanted: &str| {
                wanted.split(' ').find_map(|wanted| titles.iter().position(|t| t == wanted))
            };
            let kinetics = || {
                let (id, start) = (column("youtubeid")?, column("timestart")?);
                Some(PathColumns::Kinetics { id, start, end: column("timeend")? })
            };
            let path = column(PATH_TITLES).map(PathColumns::One).or_else(kinetics)?;
            let label_number = column(LABEL_NUMBER_TITLES);
            let label = column(LABEL_TITLES).or(label_number);
            // Spaces separate `path label`, but also the words of a comment or a sentence.
            let is_plain = delimiter == b' ';
            let is_sentence =
                label.is_none() && !titles[1..].iter().all(|t| is_in(OTHER_TITLES, t));
            if (is_plain && is_sentence) || (!is_plain && titles.len() < 2) {
                return None;
            }
            let mut likely = (0..titles.len()).filter(|&at| reads_like_label(&titles[at]));
            let label = label.or_else(|| likely.next().filter(|_| likely.next().is_none()));
            let delimiter = (!is_plain).then_some(delimiter);
            Some(Self { line, delimiter, titles, path, label, label_number })
        })
    }

    pub fn label_column(&self) -> LabelColumn {
        let is_known = |title: &&str| {
            title.is_empty() || is_in(PATH_TITLES, title) || is_in(OTHER_TITLES, title)
        };
        let unknown: Vec<_> =
            self.titles.iter().map(String::as_str).filter(|title| !is_known(title)).collect();
        match (self.delimiter, self.label) {
            (None, _) if self.titles.len() != 2 && !self.has_spaced_columns() => {
                LabelColumn::Untitled
            }
            (_, None) if !unknown.is_empty() => LabelColumn::Doubtful(unknown.join(", ")),
            _ => LabelColumn::Known,
        }
    }

    /// Whether the header is like `path frames label`: it titles each word that follows a path.
    fn has_spaced_columns(&self) -> bool {
        let is_other = |at: usize| is_in(OTHER_TITLES, &self.titles[at]);
        (1..self.titles.len()).any(is_other)
            && (1..self.titles.len()).all(|at| is_other(at) || self.label == Some(at))
    }

    /// The label among the `words` that follow a path under such a header. It may be several words.
    fn spaced_label(&self, words: &str) -> Option<String> {
        let (words, column): (Vec<_>, _) = (words.split_whitespace().collect(), self.label?);
        let end = words.len().checked_sub(self.titles.len() - 1 - column)?;
        Some(words.get(column - 1..end).filter(|own| !own.is_empty()).unwrap_or(&words).join(" "))
    }

    pub fn entries(&self, text: &str, locate: Locate) -> Result<Vec<ListEntry>, String> {
        let Some(delimiter) = self.delimiter else {
            let rows = lines(text).skip(self.line);
            let entries = rows.filter_map(|(row, n)| plain::entry(n, row, locate).transpose());
            let relabel = |entry: ListEntry| match (&entry.label, self.has_spaced_columns()) {
                (Some(words), true) => ListEntry { label: self.spaced_label(words), ..entry },
                _ => entry,
            };
            return entries.map(|entry| entry.map(relabel)).collect();
        };
        let start: usize = lines(text).take(self.line).map(|(line, _)| line.len() + 1).sum();
        let body = text.get(start..).unwrap_or_default();
        let (mut reader, mut cells) =
            (table_reader(body.as_bytes(), delimiter), StringRecord::new());
        let (mut entries, mut offset, mut next_line) = (Vec::new(), 0, self.line + 1);
        while reader.read_record(&mut cells).map_err(|error| error.to_string())? {
            // The reader passes over empty lines, and a quoted cell may span several.
            let consumed = &body[offset..reader.position().byte() as usize];
            let line = next_line + consumed.chars().take_while(|&c| c == '\n').count();
            let row = consumed.trim_ascii();
            offset += consumed.len();
            next_line += consumed.matches('\n').count();
            if row.contains('\n') && row.matches('"').count() % 2 == 1 {
                return Err(format!("line {line} opens a quote that is never closed"));
            }
            entries.extend(self.entry(line, row, &cells, locate)?);
        }
        Ok(entries)
    }

    fn entry(
        &self,
        line: usize,
        row: &str,
        cells: &StringRecord,
        locate: Locate,
    ) -> Result<Option<ListEntry>, String> {
        let cell = |column: usize| cells.get(column).unwrap_or_default().trim();
        let repeats_header = cells.iter().zip(&self.titles).all(|(c, t)| title(c) == *t);
        if repeats_header || cells.iter().all(|cell| cell.trim().is_empty()) {
            return Ok(None);
        }
        let label = self.label.map(cell).unwrap_or_default();
        match self.path {
            PathColumns::One(column) => {
                let is_word = label.parse::<f64>().is_err();
                let mut label =
                    self.label_number.filter(|_| is_word).map_or(label, cell).to_owned();
                // Cells beyond the titles may be further labels, which must not be dropped.
                if self.label == Some(self.titles.len() - 1) {
                    let further = (self.titles.len()..cells.len()).map(cell);
                    label.extend(further.filter(|cell| !cell.is_empty()).flat_map(|c| [",", c]));
                }
                let path = cell(column);
                let entry = (!path.is_empty()).then(|| ListEntry::new(line, path, &label, locate));
                if entry.as_ref().is_some_and(|entry| entry.found.is_some()) {
                    return Ok(entry);
                }
                // The row may be a comment, or have a path with an unquoted delimiter in it.
                match plain::entry(line, row, locate)? {
                    Some(other) if other.found.is_none() => {
                        entry.map(Some).ok_or(format!("line {line} has no path"))
                    }
                    Some(_) if is_video(path.as_ref()) => Ok(entry),
                    other => Ok(other),
                }
            }
            PathColumns::Kinetics { .. } if row.starts_with("# ") => Ok(None),
            PathColumns::Kinetics { id, start, end } => {
                let (start, end) = (seconds(line, cell(start))?, seconds(line, cell(end))?);
                let file = format!("{}_{start:06}_{end:06}.mp4", cell(id));
                let entries = [label.into(), label.replace(' ', "_"), String::new()]
                    .map(|class| if class.is_empty() { file.clone() } else { class + "/" + &file });
                let entry = |path: &String| ListEntry::new(line, path, label, locate);
                let found = entries.iter().map(entry).find(|entry| entry.found.is_some());
                Ok(found.or_else(|| Some(entry(&entries[0]))))
            }
        }
    }
}

/// A whole number, which a spreadsheet may have given a fraction of zeros or an exponent.
fn seconds(line: usize, text: &str) -> Result<u32, String> {
    let whole = match text.split_once(['.', ',']) {
        Some((whole, zeros)) if zeros.len() < 3 && zeros.bytes().all(|byte| byte == b'0') => whole,
        _ => text,
    };
    let scientific = text.parse::<f64>().ok().filter(|_| text.contains(['e', 'E']));
    let whole = scientific.map_or(whole.into(), |number| number.to_string());
    whole.parse().map_err(|_| format!("line {line} has {text:?} where whole seconds should be"))
}
