//! The registry of formats, which is the entry point for all reading and writing.

use std::collections::HashSet;
use std::io::{Read, Write};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use flumen_base::{Error, Result, unknown_name};
use flumen_graph::{ReadOptions, Sheets, WriteOptions};

use crate::archive::ZipEntry;
use crate::compression::Compression;
use crate::dialect::{Dialect, parse_delimiter};
use crate::format::{Codec, Format, TextSpelling};
use crate::formats::built_in::built_in_schemes;
use crate::formats::workbook::scheme::WorkbookScheme;
use crate::formats::workbook::sheets::join_sheets;
use crate::input::{HeadCachedInput, Input};
use crate::layout::{Boundary, SplitMode};
use crate::limits::SAMPLE_BYTES;
use crate::member::{FileMember, in_file, list_members};
use crate::profile::Profile;
use crate::read::read_plan::ReadPlan;
use crate::read::reader::RowReader;
use crate::read::request::Request;
use crate::read::scan::DecodingReader;
use crate::scheme::Scheme;
use crate::source::Source;
use crate::values::rules::{ValueOptions, ValueRules};
use crate::write::join::join_fragments;
use crate::write::writer::{EncodedRows, FormatWriter, RowWriter, WriteMode, plain_schema};
use crate::written::Written;

/// How much text is decoded at a time. It is enough to amortise the cost of a batch, and still fits
/// in the cache.
const BLOCK_SIZE: usize = 512 << 10;
/// How much of a file is shown to [`Scheme::recognises`].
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
            schemes: built_in_schemes(),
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
    /// Adds a format. Its name and extensions take precedence over those of earlier ones.
    pub fn register(&mut self, scheme: Arc<dyn Scheme>) {
        self.schemes.insert(0, scheme);
    }

    /// Sets about how many bytes are decoded at a time. This affects only the size of batches.
    #[must_use]
    pub fn with_block_size(self, bytes: usize) -> Self {
        Self {
            block_size: bytes.clamp(1, 16 << 20),
            ..self
        }
    }

    /// Sets about how many bytes of a file are sampled to infer its types. Every value is checked
    /// later, so this affects no result.
    #[must_use]
    pub fn with_sample_size(self, bytes: usize) -> Self {
        Self {
            sample_size: bytes.clamp(4, SAMPLE_BYTES),
            ..self
        }
    }

    /// Checks `options` as far as is possible without a file.
    pub fn check_options(&self, options: &ReadOptions) -> Result<()> {
        Dialect::new(options)?;
        ValueRules::new(&ValueOptions::new(options)?)?;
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
        if options
            .sheet
            .as_ref()
            .and_then(Sheets::names)
            .is_some_and(<[_]>::is_empty)
        {
            return Err(Error::mistake("`sheet` names no sheet").with_hint("write `'*'` for all"));
        }
        let is_fixed = match &options.format {
            Some(format) => Some(self.by_format(format)?.0.name() == "fixed"),
            None => None,
        };
        match (is_fixed, &options.widths, &options.fields) {
            (Some(true), None, _) => Err(Error::mistake("the format `fixed` needs `widths`")
                .with_hint("as in `widths: [10, 4, 8]`")),
            (Some(false), Some(_), _) => Err(Error::mistake(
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

    /// Detects the layout of the file `name`, and samples its types. Errors name the file.
    ///
    /// If `written` is given, nothing is guessed, unless `options` ask for the file to be read in
    /// another way.
    pub fn profile(
        &self,
        name: &str,
        input: &Arc<dyn Input>,
        options: &ReadOptions,
        written: Option<&Written>,
    ) -> Result<Profile> {
        self.check_options(options)?;
        let profile = match written.and_then(|written| written.table_for(options)) {
            Some(written) if self.reads_as_written(options, &written.format) => {
                self.profile_written(name, input, &written)
            }
            _ => self.profile_unknown(name, input, None, options),
        };
        profile.map_err(|error| in_file(error, name))
    }

    /// The tables in the file `name`, if it is a zip archive or `sheet` asks for several sheets.
    /// `open` is called only if the file may have any.
    pub fn members(
        &self,
        name: &str,
        open: impl FnOnce() -> Result<Arc<dyn Input>>,
        options: &ReadOptions,
    ) -> Result<Vec<FileMember>> {
        let is_archive = options.entry.is_some() || extension(name).0.as_deref() == Some("zip");
        let is_workbook = |path: &str, source: &Source| {
            Ok(WorkbookScheme::has_name(
                self.scheme_for_file(path, source, options)?.name(),
            ))
        };
        list_members(name, is_archive, open, options, is_workbook)
    }

    /// The decompressed bytes of a file, or of the file in it that `member` is or belongs to.
    pub fn decompress(
        input: &Arc<dyn Input>,
        member: Option<&FileMember>,
    ) -> Result<Box<dyn Read + Send>> {
        Source::unknown(input, member.and_then(FileMember::zip_entry))?.stream()
    }

    /// Like [`Self::profile`], for one of the [`Self::members`] of the file `name`.
    pub fn profile_member(
        &self,
        name: &str,
        input: &Arc<dyn Input>,
        options: &ReadOptions,
        member: &FileMember,
    ) -> Result<Profile> {
        let mut options = options.clone();
        if let Some(sheet) = &member.sheet {
            options.sheet = Some(sheet.into());
        }
        self.profile_unknown(&member.path(name), input, member.zip_entry(), &options)
            .map_err(|error| in_file(error, &member.name(name)))
    }

    fn profile_unknown(
        &self,
        name: &str,
        input: &Arc<dyn Input>,
        entry: Option<ZipEntry>,
        options: &ReadOptions,
    ) -> Result<Profile> {
        let source = Source::unknown(input, entry)?;
        let scheme = self.scheme_for_file(name, &source, options)?;
        Profile::new(scheme, &source, options, None, self.sample_size)
    }

    fn profile_written(
        &self,
        name: &str,
        input: &Arc<dyn Input>,
        written: &Written,
    ) -> Result<Profile> {
        let format = &written.format;
        let options = ReadOptions {
            format: Some(format.name.clone()),
            delimiter: format.delimiter.clone(),
            sheet: format.sheet.as_ref().map(Into::into),
            encoding: format.spelling.encoding.clone(),
            fields: written.name_of_lines(name).map(|field| vec![field]),
            ..ReadOptions::default()
        };
        let source = Source {
            input: Arc::new(HeadCachedInput::new(input)?),
            entry: None,
            compression: format.compression,
            exact: true,
            spelling: format.spelling.clone(),
        };
        let scheme = self.by_name(&format.name)?;
        Profile::new(scheme, &source, &options, Some(written), self.sample_size)
    }

    /// Whether `options` leave the file's structure as `format` wrote it.
    fn reads_as_written(&self, options: &ReadOptions, format: &Format) -> bool {
        let same_format = |name: &str| {
            self.by_format(name)
                .is_ok_and(|(scheme, _)| scheme.name() == format.name)
        };
        options.format.as_deref().is_none_or(same_format)
            && options.fields.is_none()
            && options.skip.is_none()
            && options.footer.is_none()
            && options.comment.is_none()
            && options.widths.is_none()
    }

    /// Chooses the scheme for a file: by the options, then by its extension, then by its first
    /// bytes.
    fn scheme_for_file(
        &self,
        name: &str,
        source: &Source,
        options: &ReadOptions,
    ) -> Result<&dyn Scheme> {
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
        let by_extension = extension
            .as_deref()
            .and_then(|extension| self.by_extension(extension));
        // A `.txt` file with a `delimiter` is CSV, and so is a file that gives no clue.
        match by_extension.or_else(recognised) {
            Some(scheme) if scheme.name() != "lines" || options.delimiter.is_none() => Ok(scheme),
            _ if head.starts_with(b"PK\x03\x04") && extension.as_deref() != Some("zip") => {
                Err(Error::data("it is a zip archive, though its name does not say so")
                    .with_hint("set `entry: '*'` to read the files in it, or `format: xlsx` if it is a workbook"))
            }
            _ if extension.is_none() || options.delimiter.is_some() => self.by_name("csv"),
            _ => Err(self.unknown_extension(&extension.unwrap_or_default())),
        }
    }

    /// Starts to read one split of a file.
    pub fn open(
        &self,
        input: Arc<dyn Input>,
        read_plan: &ReadPlan,
        request: Request,
    ) -> Result<Box<dyn RowReader>> {
        let source = Source {
            input,
            entry: read_plan.file.entry,
            compression: read_plan.file.compression,
            exact: read_plan.file.exact,
            spelling: read_plan.file.spelling.clone(),
        };
        let scheme = self.shared(&read_plan.file.format)?.clone();
        let scan = DecodingReader::open(scheme, &source, read_plan, request, self.block_size)?;
        Ok(Box::new(scan))
    }

    /// For each of the ascending `cuts`, finds the first record that starts at or after it, with
    /// its line. This reads the file once, in order.
    ///
    /// After an error that fails the whole file, the remaining boundaries are the end of the body.
    pub fn boundaries(
        &self,
        input: Arc<dyn Input>,
        read_plan: &ReadPlan,
        cuts: &[u64],
    ) -> Result<Vec<Boundary>> {
        let body = read_plan.file.body();
        let mut at = Boundary {
            offset: body.start,
            line: read_plan.file.layout.first_line,
        };
        let mut boundaries = Vec::with_capacity(cuts.len());
        for &cut in cuts {
            if cut > at.offset && read_plan.file.layout.split_mode == SplitMode::Never {
                at.offset = body.end;
            } else if cut > at.offset && at.offset < body.end {
                let request = Request {
                    range: at.offset..cut,
                    exact_start: true,
                    trapping: true,
                    ..Request::default()
                };
                let mut reader = self.open(input.clone(), read_plan, request)?;
                while reader.next()?.is_some() {
                    reader.take_bad_rows();
                }
                let outcome = reader.finish();
                at.offset = if outcome.fault.is_some() {
                    body.end
                } else {
                    outcome.end
                };
                at.line += outcome.lines;
            }
            boundaries.push(at);
        }
        Ok(boundaries)
    }

    /// The format in which to write the file or folder `name`. Standard output, `-`, is CSV.
    pub fn format(&self, name: &str, options: &WriteOptions) -> Result<Format> {
        let (extension, compression_of_name) = extension(name);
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
        let compression = compression.or(compression_of_name);
        let base_extension = scheme
            .extensions()
            .first()
            .copied()
            .unwrap_or(scheme.name());
        let spelling = TextSpelling::of(scheme.name(), options)?;
        // Where the comma is the decimal mark, spreadsheets expect semicolons.
        let usual_delimiter = (spelling.decimal_comma && scheme.name() == "csv").then_some(";");
        Ok(Format {
            name: scheme.name().into(),
            extension: compression.map_or(base_extension.into(), |compression| {
                format!("{base_extension}.{}", compression.extension())
            }),
            compression,
            delimiter: options
                .delimiter
                .as_deref()
                .or(usual_delimiter)
                .map(|option| parse_delimiter(option, Some(b'"')))
                .transpose()?,
            sheet: options.sheet.clone(),
            sheets: Vec::new(),
            codec: Codec::of(scheme.name(), options)?,
            spelling,
        })
    }

    /// Returns a mistake if rows of `schema` cannot be written in `format`.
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
        let scheme = self.by_name(&format.name)?;
        scheme.encoder(format, &plain_schema(schema))?;
        Ok(())
    }

    /// Starts to write a file, or a fragment of one, to `out`.
    pub fn writer(
        &self,
        format: &Format,
        schema: SchemaRef,
        piece: WriteMode,
        out: Box<dyn Write + Send>,
    ) -> Result<Box<dyn RowWriter>> {
        let scheme = self.by_name(&format.name)?;
        Ok(Box::new(FormatWriter::new(
            scheme, format, &schema, piece, out,
        )?))
    }

    /// Encodes rows for [`RowWriter::append`] as far as the format allows. Any thread may call
    /// this.
    pub fn prepare(
        &self,
        format: &Format,
        schema: &Schema,
        rows: RecordBatch,
    ) -> Result<EncodedRows> {
        EncodedRows::new(self.by_name(&format.name)?, format, schema, rows)
    }

    /// Writes the rows of `fragments`, in order, as one file. A file with no rows still gets its
    /// header or schema. In a workbook of several sheets, each fragment goes to its own.
    pub fn join(
        &self,
        format: &Format,
        schema: SchemaRef,
        fragments: &[Arc<dyn Input>],
        out: &mut (dyn Write + Send),
    ) -> Result<()> {
        if format.has_several_sheets() {
            return join_sheets(format, fragments, out);
        }
        join_fragments(self.by_name(&format.name)?, format, &schema, fragments, out)
    }

    fn by_name(&self, name: &str) -> Result<&dyn Scheme> {
        self.shared(name).map(Arc::as_ref)
    }

    /// The scheme with this name, or else with this extension.
    fn shared(&self, name: &str) -> Result<&Arc<dyn Scheme>> {
        let schemes = || self.schemes.iter();
        schemes()
            .find(|scheme| scheme.name().eq_ignore_ascii_case(name))
            .or_else(|| schemes().find(|scheme| scheme.extensions().contains(&name)))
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
        let hint = match extension {
            "zip" => "Flumen writes no archive, and reads none inside another".into(),
            "tar" | "tgz" | "7z" | "rar" => {
                "of archives, Flumen reads only `.zip`: unpack it".into()
            }
            "numbers" => "export it as `.xlsx`".into(),
            _ => format!("set `format` to one of {}", self.names().join(", ")),
        };
        Error::mistake(format!("no format has the extension `.{extension}`")).with_hint(hint)
    }
}

/// The lower-case extension of a path or URL, and its compression. The number of a rotated log is
/// skipped, so `app.log.1.gz` gives `log` and gzip.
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
