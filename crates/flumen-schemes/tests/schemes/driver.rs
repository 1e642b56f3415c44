//! A small driver: profiles, splits, proves the splits, and reads again when a guess was wrong.

use std::io::Write;
use std::sync::{Arc, Mutex};

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use flumen_graph::{Error, ReadOptions, Result, WriteOptions, type_name};
use flumen_schemes::{
    BadRow, Boundary, Cutting, Input, Outcome, Piece, Profile, Reading, Request, Schemes,
    SourceFile, Table, Written, to_text, unify,
};

/// A source, and how to read it.
#[derive(Clone)]
pub struct Source {
    pub schemes: Schemes,
    pub files: Vec<(String, Arc<dyn Input>)>,
    pub options: ReadOptions,
    pub written: Option<Written>,
    pub splits: u64,
    /// With no `fields`, all are read and tallied.
    pub request: Request,
}

/// What reading a source gave.
pub struct Read {
    pub table: Table,
    pub profiles: Vec<Profile>,
    pub rows: RecordBatch,
    pub bad_rows: Vec<BadRow>,
    pub passes: usize,
    pub wrong_guesses: usize,
}

pub fn file(name: &str, content: impl AsRef<[u8]>) -> Source {
    files(&[(name, content)])
}

pub fn csv(content: impl AsRef<[u8]>) -> Source {
    file("in.csv", content)
}

pub fn files(files: &[(&str, impl AsRef<[u8]>)]) -> Source {
    let files = files
        .iter()
        .map(|(name, content)| (name.to_string(), Arc::new(content.as_ref().to_vec()) as _));
    let (schemes, options, request) = Default::default();
    Source {
        schemes,
        files: files.collect(),
        options,
        written: None,
        splits: 1,
        request,
    }
}

impl Source {
    /// Sets options, given as the members of a JSON object.
    pub fn with(self, options: &str) -> Self {
        Self {
            options: serde_json::from_str(&format!("{{{options}}}")).unwrap(),
            ..self
        }
    }

    pub fn cut(self, splits: u64, block_size: usize) -> Self {
        Self {
            splits,
            schemes: self.schemes.with_block_size(block_size),
            ..self
        }
    }

    pub fn trapping(mut self) -> Self {
        self.request.trapping = true;
        self
    }

    #[track_caller]
    pub fn read(&self) -> Read {
        self.try_read().unwrap()
    }

    /// Checks that reading fails with each of these words.
    #[track_caller]
    pub fn refuses(&self, words: &[&str]) {
        assert_says(self.try_read().err().as_ref(), words);
    }

    pub fn try_read(&self) -> Result<Read> {
        let profile = |(name, input): &(String, _)| {
            self.schemes
                .profile(name, input, &self.options, self.written.as_ref())
        };
        let mut profiles = self.files.iter().map(profile).collect::<Result<Vec<_>>>()?;
        let (mut table, mut wrong_guesses) = (self.unify(&profiles)?, 0);
        for passes in 1..=5 {
            let (mut batches, mut bad_rows, mut misfit) = (Vec::new(), Vec::new(), false);
            for (index, profile) in profiles.iter_mut().enumerate() {
                let (name, reading) = (&self.files[index].0, &through_json(&table.readings[index]));
                let mut splits =
                    self.read_file(index, profile, &table, reading, reading.needs_true_lines())?;
                if !chains(&splits, profile) {
                    wrong_guesses += 1;
                    splits = self.read_file(index, profile, &table, reading, true)?;
                    assert!(chains(&splits, profile), "true boundaries do not chain");
                }
                let mut findings = Vec::new();
                for Split {
                    outcome,
                    rows,
                    bad,
                    lines_above,
                } in splits
                {
                    if let Some(fault) = outcome.fault {
                        return Err(fault
                            .error
                            .context(format!("{name}, line {}", fault.line + lines_above)));
                    }
                    misfit |= outcome.misfit;
                    batches.extend(rows);
                    bad_rows.extend(bad.into_iter().map(|bad| BadRow {
                        line: bad.line + lines_above,
                        ..bad
                    }));
                    findings.push(through_json(&outcome.findings));
                }
                profile.absorb(&findings);
                let once = through_json(profile);
                profile.absorb(&findings);
                assert_eq!(*profile, once, "absorbing twice changed the profile");
            }
            let before = std::mem::replace(&mut table, self.unify(&profiles)?);
            if (&before.schema, &before.readings) == (&table.schema, &table.readings) {
                assert!(!misfit, "a misfit changed nothing");
                let rows = concat_batches(
                    &batches
                        .first()
                        .map_or(table.schema.clone(), RecordBatch::schema),
                    &batches,
                )?;
                return Ok(Read {
                    table,
                    profiles,
                    rows,
                    bad_rows,
                    passes,
                    wrong_guesses,
                });
            }
        }
        panic!("the types never settle");
    }

    fn unify(&self, profiles: &[Profile]) -> Result<Table> {
        let folders = |path: &str| -> Vec<_> {
            path.split('/')
                .filter_map(|part| part.split_once('='))
                .map(|(key, value)| (key.into(), value.into()))
                .collect()
        };
        let folders: Vec<_> = self.files.iter().map(|(path, _)| folders(path)).collect();
        let files = self.files.iter().zip(&folders).zip(profiles);
        let files: Vec<_> = files
            .map(|(((path, _), partitions), profile)| SourceFile {
                path,
                partitions,
                profile,
            })
            .collect();
        unify(&files, &self.options)
    }

    fn read_file(
        &self,
        index: usize,
        profile: &Profile,
        table: &Table,
        reading: &Reading,
        exact: bool,
    ) -> Result<Vec<Split>> {
        let (input, body) = (&self.files[index].1, profile.body());
        let mut cuts = vec![body.start];
        match profile.cutting() {
            Cutting::Anywhere => cuts.extend(
                (1..self.splits).map(|n| body.start + (body.end - body.start) * n / self.splits),
            ),
            Cutting::At(offsets) => cuts.extend(offsets.into_iter().take(self.splits as usize - 1)),
            Cutting::Never => {}
        }
        let starts = match exact {
            true => self.schemes.boundaries(input.clone(), reading, &cuts)?,
            false => cuts
                .iter()
                .map(|&offset| Boundary { offset, line: 0 })
                .collect(),
        };
        let (mut splits, mut line) = (Vec::new(), profile.first_line());
        for (number, start) in starts.iter().enumerate() {
            let range = start.offset..starts.get(number + 1).map_or(body.end, |next| next.offset);
            let mut request = Request {
                range,
                exact_start: exact,
                first_line: start.line,
                ..self.request.clone()
            };
            if request.fields.is_empty() {
                request.fields = (0..table.schema.fields().len()).collect();
                request.tallied = request.fields.clone();
            }
            let mut reader = self.schemes.open(input.clone(), reading, request)?;
            let rows = std::iter::from_fn(|| reader.next().transpose()).collect::<Result<_>>()?;
            let (bad, outcome) = (reader.take_bad_rows(), reader.finish());
            let lines_above = if exact { 0 } else { line };
            line += outcome.lines;
            splits.push(Split {
                outcome,
                rows,
                bad,
                lines_above,
            });
        }
        Ok(splits)
    }
}

struct Split {
    outcome: Outcome,
    rows: Vec<RecordBatch>,
    bad: Vec<BadRow>,
    lines_above: u64,
}

/// Whether each split starts where the one before ends, up to the first fault.
fn chains(splits: &[Split], profile: &Profile) -> bool {
    let mut end = profile.body().start;
    for Split { outcome, .. } in splits {
        if outcome.start != end || outcome.fault.is_some() {
            return outcome.start == end;
        }
        end = outcome.end;
    }
    end == profile.body().end
}

fn through_json<T: serde::Serialize + serde::de::DeserializeOwned>(value: &T) -> T {
    serde_json::from_str(&serde_json::to_string(value).unwrap()).unwrap()
}

impl Read {
    /// The fields, as `name: type, …`.
    pub fn types(&self) -> String {
        let fields = self.table.schema.fields().iter();
        fields
            .map(|field| format!("{}: {}", field.name(), type_name(field.data_type())))
            .collect::<Vec<_>>()
            .join(", ")
    }

    /// Each value as text, by row.
    pub fn cells(&self) -> Vec<Vec<Option<String>>> {
        let columns: Vec<_> = self
            .rows
            .columns()
            .iter()
            .map(|column| to_text(column).unwrap())
            .collect();
        let mut values: Vec<_> = columns.iter().map(|column| column.iter()).collect();
        (0..self.rows.num_rows())
            .map(|_| {
                values
                    .iter_mut()
                    .map(|column| column.next()?.map(String::from))
                    .collect()
            })
            .collect()
    }

    /// The rows, as `a|b; c|∅`.
    pub fn text(&self) -> String {
        let row = |cells: Vec<Option<String>>| {
            cells
                .into_iter()
                .map(|cell| cell.unwrap_or("∅".into()))
                .collect::<Vec<_>>()
                .join("|")
        };
        self.cells()
            .into_iter()
            .map(row)
            .collect::<Vec<_>>()
            .join("; ")
    }

    pub fn notes(&self) -> String {
        self.table.notes.join("\n")
    }

    /// Checks that a field is text in doubt, with each of these words in the message.
    #[track_caller]
    pub fn doubts(&self, field: usize, words: &[&str]) {
        assert_eq!(
            type_name(self.table.schema.field(field).data_type()),
            "text"
        );
        assert_says(self.table.doubts[field].as_ref(), words);
    }
}

#[track_caller]
pub fn assert_says(error: Option<&Error>, words: &[&str]) {
    let message = error
        .unwrap_or_else(|| panic!("there is no error with {words:?}"))
        .to_string();
    assert!(
        words.iter().all(|word| message.contains(word)),
        "{message:?} lacks one of {words:?}"
    );
}

#[derive(Clone, Default)]
struct Shared(Arc<Mutex<Vec<u8>>>);

impl Write for Shared {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// The bytes of the file `name` with these rows: written whole or, given where to cut them, joined from fragments.
pub fn write(
    schemes: &Schemes,
    name: &str,
    rows: &RecordBatch,
    cuts: Option<&[usize]>,
) -> Result<(Vec<u8>, Written)> {
    let format = schemes.format(name, &WriteOptions::default())?;
    schemes.check_schema(&format, &rows.schema())?;
    let piece = |rows: RecordBatch, piece| -> Result<Vec<u8>> {
        let out = Shared::default();
        let mut writer = schemes.writer(&format, rows.schema(), piece, Box::new(out.clone()))?;
        if piece == Piece::Whole {
            writer.write(&rows)?;
        } else {
            for ends in [0, 0, rows.num_rows() / 2, rows.num_rows()].array_windows::<2>() {
                writer.append(schemes.prepare(
                    &format,
                    &rows.schema(),
                    rows.slice(ends[0], ends[1] - ends[0]),
                )?)?;
            }
        }
        writer.finish()?;
        Ok(std::mem::take(&mut out.0.lock().unwrap()))
    };
    let mut bytes = Vec::new();
    if let Some(cuts) = cuts {
        let ends = [&[0], cuts, &[rows.num_rows()]].concat();
        let fragment = |ends: &[usize]| {
            Ok(Arc::new(piece(
                rows.slice(ends[0], ends[1] - ends[0]),
                Piece::Fragment,
            )?) as _)
        };
        schemes.join(
            &format,
            rows.schema(),
            &ends.windows(2).map(fragment).collect::<Result<Vec<_>>>()?,
            &mut bytes,
        )?;
    } else {
        bytes = piece(rows.clone(), Piece::Whole)?;
    }
    Ok((
        bytes,
        Written {
            format,
            schema: rows.schema(),
        },
    ))
}
