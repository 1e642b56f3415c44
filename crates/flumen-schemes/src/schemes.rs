//! The known formats, and the way in to all that is done with them.

use std::collections::HashSet;
use std::io::Write;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use flumen_graph::{Error, ErrorKind, ReadOptions, Result, WriteOptions, unknown_name};

use crate::input::Sampled;
use crate::limits::SAMPLE_BYTES;
use crate::read::Scan;
use crate::values::{Conventions, Rules};
use crate::write::{self, FileWriter};
use crate::{
    Boundary, Compression, Cutting, Dialect, Format, Input, Piece, Prepared, Profile, Reader,
    Reading, Request, Scheme, Source, Writer, Written, dialect, formats,
};

/// How much text is decoded at a time: enough to make the cost of a batch small, and little enough to stay in the cache.
const BLOCK_SIZE: usize = 512 << 10;
/// How much of a file with no extension is shown to [`Scheme::recognises`].
const SNIFFED_BYTES: usize = 512;

/// The formats that can be read and written. The default has the built-in ones.
#[derive(Clone)]
pub struct Schemes {
    schemes: Vec<Arc<dyn Scheme>>,
    block_size: usize,
    sample_size: usize,
}

impl Default for Schemes {
    fn default() -> Self {
        Self {
            schemes: formats::built_in(),
            block_size: BLOCK_SIZE,
            sample_size: SAMPLE_BYTES,
        }
    }
}

impl std::fmt::Debug for Schemes {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list()
            .entries(self.schemes.iter().map(|scheme| scheme.name()))
            .finish()
    }
}

impl Schemes {
    /// Adds a format. Its name and extensions count before those of earlier ones.
    pub fn register(&mut self, scheme: Arc<dyn Scheme>) {
        self.schemes.insert(0, scheme);
    }

    /// Decodes about so many bytes at a time. It changes the size of batches, and nothing else.
    #[must_use]
    pub fn with_block_size(self, bytes: usize) -> Self {
        Self {
            block_size: bytes.clamp(1, 16 << 20),
            ..self
        }
    }

    /// Guesses types from about so many bytes of a file. Since every value is checked, it changes no row.
    #[must_use]
    pub fn with_sample_size(self, bytes: usize) -> Self {
        Self {
            sample_size: bytes.clamp(4, SAMPLE_BYTES),
            ..self
        }
    }

    /// Finds the mistakes in `options` that show with no file at hand.
    pub fn check_options(&self, options: &ReadOptions) -> Result<()> {
        Dialect::new(options)?;
        Rules::new(&Conventions::new(options)?)?;
        if let Some(fields) = &options.fields {
            let mut seen = HashSet::new();
            if let Some(name) = fields.iter().find(|name| !seen.insert(*name)) {
                return Err(Error::mistake(format!("`fields` names `{name}` twice")));
            }
            if fields.is_empty() {
                return Err(Error::mistake("`fields` names no field")
                    .with_hint("leave it out to use the file's header"));
            }
        }
        let format = options
            .format
            .as_deref()
            .map(|format| self.by_format(format))
            .transpose()?;
        match (
            format.is_some_and(|(scheme, _)| scheme.name() == "fixed"),
            options.widths.as_ref(),
            &options.fields,
        ) {
            (true, None, _) => Err(Error::mistake("the format `fixed` needs `widths`")
                .with_hint("as in `widths: [10, 4, 8]`")),
            (false, Some(_), _) if format.is_some() => Err(Error::mistake(
                "`widths` applies only to the format `fixed`",
            )),
            (_, Some(widths), Some(fields)) if widths.len() != fields.len() => {
                Err(Error::mistake(format!(
                    "there are {} `widths`, but {} `fields`",
                    widths.len(),
                    fields.len()
                )))
            }
            _ => Ok(()),
        }
    }

    /// Works out the layout of the file `name`, and its types from a sample. Errors name the file.
    ///
    /// With `written`, nothing is guessed, unless `options` ask for the file to be read in another way.
    pub fn profile(
        &self,
        name: &str,
        input: &Arc<dyn Input>,
        options: &ReadOptions,
        written: Option<&Written>,
    ) -> Result<Profile> {
        self.check_options(options)?;
        let profile = || {
            let input = Sampled::new(input)?;
            let mut source = Source {
                compression: Compression::of(&input.head),
                input: Arc::new(input),
                exact: false,
            };
            let Some(written) =
                written.filter(|written| self.reads_as_written(options, &written.format))
            else {
                return Profile::new(
                    self.to_read(name, &source, options)?,
                    &source,
                    options,
                    None,
                    self.sample_size,
                );
            };
            let Format {
                name,
                compression,
                delimiter,
                sheet,
                ..
            } = written.format.clone();
            (source.exact, source.compression) = (true, compression);
            Profile::new(
                self.by_name(&name)?,
                &source,
                &ReadOptions {
                    delimiter,
                    sheet,
                    ..ReadOptions::default()
                },
                Some(written),
                self.sample_size,
            )
        };
        profile().map_err(|error| {
            if error.kind() == ErrorKind::Io {
                error
            } else {
                error.context(name)
            }
        })
    }

    fn reads_as_written(&self, options: &ReadOptions, format: &Format) -> bool {
        let same_format = |name: &str| {
            self.by_format(name)
                .is_ok_and(|(scheme, _)| scheme.name() == format.name)
        };
        let ReadOptions {
            fields,
            skip,
            footer,
            comment,
            widths,
            ..
        } = options;
        options.format.as_deref().is_none_or(same_format)
            && (fields, skip, footer, comment, widths) == (&None, &None, &None, &None, &None)
    }

    fn to_read(&self, name: &str, source: &Source, options: &ReadOptions) -> Result<&dyn Scheme> {
        if let Some(format) = &options.format {
            return Ok(self.by_format(format)?.0);
        }
        if options.widths.is_some() {
            return self.by_name("fixed");
        }
        let (extension, _) = extension(name);
        let head = source.head(SNIFFED_BYTES)?;
        let recognised = || {
            self.schemes
                .iter()
                .find(|scheme| scheme.recognises(&head))
                .map(Arc::as_ref)
        };
        match extension
            .as_deref()
            .and_then(|extension| self.by_extension(extension))
            .or_else(recognised)
        {
            Some(scheme) if scheme.name() != "lines" || options.delimiter.is_none() => Ok(scheme),
            _ if extension.is_none() || options.delimiter.is_some() => self.by_name("csv"),
            _ => Err(self.unknown_extension(&extension.unwrap_or_default())),
        }
    }

    /// Starts to read one split of a file.
    pub fn open(
        &self,
        input: Arc<dyn Input>,
        reading: &Reading,
        request: Request,
    ) -> Result<Box<dyn Reader>> {
        let source = Source {
            input,
            compression: reading.file.compression,
            exact: reading.file.exact,
        };
        Ok(Box::new(Scan::open(
            self.by_name(&reading.file.format)?,
            &source,
            reading,
            request,
            self.block_size,
        )?))
    }

    /// For each ascending cut, the first record that truly starts at or after it, with its line. It takes one pass.
    ///
    /// Past a fault of the whole file, that is the body's end.
    pub fn boundaries(
        &self,
        input: Arc<dyn Input>,
        reading: &Reading,
        cuts: &[u64],
    ) -> Result<Vec<Boundary>> {
        let body = reading.file.body();
        let mut at = Boundary {
            offset: body.start,
            line: reading.file.layout.first_line,
        };
        let next = |&cut: &u64| {
            if cut > at.offset && reading.file.layout.cutting == Cutting::Never {
                at.offset = body.end;
            } else if cut > at.offset && at.offset < body.end {
                let request = Request {
                    range: at.offset..cut,
                    exact_start: true,
                    trapping: true,
                    ..Request::default()
                };
                let mut reader = self.open(input.clone(), reading, request)?;
                while reader.next()?.is_some() {
                    reader.take_bad_rows();
                }
                let outcome = reader.finish();
                at = Boundary {
                    offset: if outcome.fault.is_some() {
                        body.end
                    } else {
                        outcome.end
                    },
                    line: at.line + outcome.lines,
                };
            }
            Ok(at)
        };
        cuts.iter().map(next).collect()
    }

    /// The format in which to write the file or folder `name`. Standard output, `-`, is CSV.
    pub fn format(&self, name: &str, options: &WriteOptions) -> Result<Format> {
        let (extension, packed) = extension(name);
        let (scheme, compression) = match (&options.format, extension) {
            (Some(format), _) => self.by_format(format)?,
            (None, Some(extension)) => (
                self.by_extension(&extension)
                    .ok_or_else(|| self.unknown_extension(&extension))?,
                None,
            ),
            (None, None) if name == "-" => (self.by_name("csv")?, None),
            (None, None) => {
                return Err(Error::mistake(format!(
                    "`{name}` has no extension to tell its format by"
                ))
                .with_hint("set `format`, such as `format: csv`"));
            }
        };
        let scheme = if scheme.name() == "lines" && options.delimiter.is_some() {
            self.by_name("csv")?
        } else {
            scheme
        };
        let compression = compression.or(packed);
        let own = scheme
            .extensions()
            .first()
            .copied()
            .unwrap_or(scheme.name());
        Ok(Format {
            name: scheme.name().into(),
            extension: compression.map_or(own.into(), |compression| {
                format!("{own}.{}", compression.extension())
            }),
            compression,
            delimiter: options
                .delimiter
                .as_deref()
                .map(|option| dialect::delimiter(option, Some(b'"')))
                .transpose()?,
            sheet: options.sheet.clone(),
        })
    }

    /// A mistake if rows of `schema` cannot be written in `format`.
    pub fn check_schema(&self, format: &Format, schema: &Schema) -> Result<()> {
        let mut seen = HashSet::new();
        if let Some(field) = schema
            .fields()
            .iter()
            .find(|field| !seen.insert(field.name()))
        {
            return Err(
                Error::mistake(format!("two fields are named `{}`", field.name()))
                    .with_hint("rename one of them"),
            );
        }
        if schema.fields().is_empty() {
            return Err(Error::mistake("there are no fields to write").with_hint(
                "check that the source is not empty, and that `partition_by` leaves a field",
            ));
        }
        self.by_name(&format.name)?
            .encoder(format, &write::plain_schema(schema))
            .map(drop)
    }

    /// Starts to write a file, or a fragment of one, to `out`.
    pub fn writer(
        &self,
        format: &Format,
        schema: SchemaRef,
        piece: Piece,
        out: Box<dyn Write + Send>,
    ) -> Result<Box<dyn Writer>> {
        Ok(Box::new(FileWriter::new(
            self.by_name(&format.name)?,
            format,
            &schema,
            piece,
            out,
        )?))
    }

    /// Readies rows, on any thread, for [`Writer::append`].
    pub fn prepare(&self, format: &Format, schema: &Schema, rows: RecordBatch) -> Result<Prepared> {
        Prepared::new(self.by_name(&format.name)?, format, schema, rows)
    }

    /// Writes the rows of `fragments`, in order, as one file. With no rows it still has its header or schema.
    pub fn join(
        &self,
        format: &Format,
        schema: SchemaRef,
        fragments: &[Arc<dyn Input>],
        out: &mut (dyn Write + Send),
    ) -> Result<()> {
        write::join(self.by_name(&format.name)?, format, &schema, fragments, out)
    }

    fn by_name(&self, name: &str) -> Result<&dyn Scheme> {
        let named = self
            .schemes
            .iter()
            .find(|scheme| scheme.name().eq_ignore_ascii_case(name))
            .map(Arc::as_ref);
        named
            .or_else(|| self.by_extension(name))
            .ok_or_else(|| unknown_name("format", name, self.names()))
    }

    /// The scheme and the compression of a `format` option such as `csv.gz`.
    fn by_format(&self, format: &str) -> Result<(&dyn Scheme, Option<Compression>)> {
        let format = format.to_lowercase();
        let (name, compression) = Compression::split(&format);
        Ok((self.by_name(name)?, compression))
    }

    fn by_extension(&self, extension: &str) -> Option<&dyn Scheme> {
        self.schemes
            .iter()
            .find(|scheme| scheme.extensions().contains(&extension))
            .map(Arc::as_ref)
    }

    fn names(&self) -> Vec<&str> {
        self.schemes.iter().map(|scheme| scheme.name()).collect()
    }

    fn unknown_extension(&self, extension: &str) -> Error {
        Error::mistake(format!("no format has the extension `.{extension}`")).with_hint(
            match extension {
                "zip" | "tar" | "tgz" | "7z" | "rar" => {
                    "Flumen takes the files of an archive only one by one: unpack it".into()
                }
                "xls" | "xlsb" | "ods" | "numbers" => {
                    "of workbooks, Flumen takes only `.xlsx`: save it as that".into()
                }
                _ => format!("set `format` to one of {}", self.names().join(", ")),
            },
        )
    }
}

/// The extension of a path or URL in lower case, under any compression, and under the number of a rotated log.
fn extension(name: &str) -> (Option<String>, Option<Compression>) {
    let path = if name.starts_with("http") && name.contains("://") {
        name.split(['?', '#']).next()
    } else {
        Some(name)
    };
    let file = path
        .and_then(|path| path.rsplit('/').next())
        .unwrap_or_default()
        .to_lowercase();
    let (file, compression) = Compression::split(&file);
    let is_word = |part: &&str| part.bytes().any(|byte| byte.is_ascii_alphabetic());
    let extension = file
        .split_once('.')
        .and_then(|(_, extensions)| extensions.rsplit('.').find(is_word));
    (extension.map(String::from), compression)
}
