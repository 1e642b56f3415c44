//! The functions of text and bytes.

use crate::functions::properties::SyntaxRule::NamesGroups;
use crate::functions::properties::TypeRule::{
    EncodesDigest, JoinsLists, MixesItems, Pads, TakesReplacement,
};
use crate::functions::properties::{FunctionProperties, native, scalar, shorthand};

pub(super) const TEXT: &[FunctionProperties] = &[
    scalar("ascii(text)").about("The code of the first character, or 0", "ascii('a')"),
    scalar("bit_length(text)").about("The number of bits in UTF-8", "bit_length('é')"),
    native("btrim(text[, characters])")
        .aliases(&["trim"])
        .about(
            "Takes spaces, or these characters, off both ends. A no-break space is a space, and a tab is not",
            "trim('--a-', '-')",
        ),
    scalar("chr(code)").about("The character of a code", "chr(228)"),
    scalar("concat(value, …)")
        .rule(JoinsLists)
        .about("Joins values, and skips nulls", "concat('a', NULL, 1)"),
    scalar("concat_ws(separator, value, …)").about(
        "Joins values with a separator, and skips nulls",
        "concat_ws('-', 'a', NULL, 'b')",
    ),
    native("contains(whole, part)").rule(MixesItems).about(
        "`part IN whole`, for a text or a list",
        "contains('teapot', 'pot')",
    ),
    native("damerau_levenshtein(a, b)").about(
        "The number of edits between two texts, where a swap is one",
        "damerau_levenshtein('form', 'from')",
    ),
    scalar("ends_with(text, end)")
        .aliases(&["suffix"])
        .about("Whether the text ends so", "ends_with('a.csv', '.csv')"),
    scalar("find_in_set(text, list)").about(
        "The position in a text of items with commas, or 0",
        "find_in_set('b', 'a,b,c')",
    ),
    native("format(template, value, …)").about(
        "Fills holes such as `{}`, `{1}` and `{:>8,.2f}`",
        "format('{}: {:,.2f}', 'total', 1234.5)",
    ),
    native("format_bytes(int)").about("A size, in powers of 1024", "format_bytes(1536)"),
    native("hamming(a, b)").aliases(&["mismatches"]).about(
        "The number of places in which two texts of one length differ",
        "hamming('duck', 'luck')",
    ),
    scalar("initcap(text)").about("Starts each word with a capital", "initcap('ada LOVELACE')"),
    native("jaccard(a, b)").about(
        "The share of their characters that two texts have in common",
        "jaccard('abc', 'bcd')",
    ),
    native("jaro_similarity(a, b)").about(
        "How alike two texts are, from 0 to 1",
        "round(jaro_similarity('martha', 'marhta'), 3)",
    ),
    native("jaro_winkler_similarity(a, b)").about(
        "The same, with more weight on a common start",
        "round(jaro_winkler_similarity('martha', 'marhta'), 3)",
    ),
    scalar("left(text, count)").about(
        "The first characters, or with a negative count all but the last",
        "left('teapot', 3)",
    ),
    native("length(value)")
        .aliases(&["len", "char_length", "character_length"])
        .about(
            "The number of a text's characters, or of a list's items",
            "length('café')",
        ),
    scalar("levenshtein(a, b)").aliases(&["editdist3"]).about(
        "The number of edits between two texts",
        "levenshtein('form', 'from')",
    ),
    scalar("lower(text)")
        .aliases(&["lcase"])
        .about("In lower case", "lower('Été')"),
    scalar("lpad(text, length[, fill])").rule(Pads).about(
        "Fills on the left, or cuts, to a length",
        "lpad('7', 3, '0')",
    ),
    native("ltrim(text[, characters])").about("Trims the start", "ltrim('007', '0')"),
    native("nfc_normalize(text)").about(
        "Joins letters with their accents, as Unicode's NFC",
        "length(nfc_normalize(concat('e', chr(769))))",
    ),
    scalar("octet_length(text)")
        .aliases(&["strlen"])
        .about("The number of bytes in UTF-8", "strlen('café')"),
    scalar("overlay(text PLACING part FROM start[ FOR count])").about(
        "Replaces some characters",
        "overlay('teapot' PLACING 'cup' FROM 4)",
    ),
    shorthand(
        "parse_dirname(path)",
        &["coalesce(parse_path(parse_dirpath($0))[1], left($0, 0))"],
    )
    .about(
        "The topmost folder of a path",
        "parse_dirname('in/2024/a.csv')",
    ),
    native("parse_dirpath(path)").about(
        "A path without its last part",
        "parse_dirpath('in/2024/a.csv')",
    ),
    native("parse_filename(path[, trim_extension])").about(
        "The last part of a path",
        "parse_filename('in/2024/a.csv', true)",
    ),
    native("parse_path(path)").about("The parts of a path", "parse_path('in/2024/a.csv')"),
    native("printf(template, value, …)").about(
        "Fills holes such as `%s`, `%05d` and `%.2f`",
        "printf('%s-%04d', 'INV', 42)",
    ),
    scalar("repeat(text, count)").about("The text so many times", "repeat('ab', 2)"),
    native("replace(text, old, new)")
        .about("Replaces every occurrence", "replace('1,000,000', ',', '')"),
    scalar("reverse(text)").about("The characters backwards", "reverse('abc')"),
    scalar("right(text, count)").about(
        "The last characters, or with a negative count all but the first",
        "right('teapot', 3)",
    ),
    scalar("rpad(text, length[, fill])").rule(Pads).about(
        "Fills on the right, or cuts, to a length",
        "rpad('a', 3, '.')",
    ),
    native("rtrim(text[, characters])").about("Trims the end", "rtrim('1.500', '0')"),
    native("split_part(text, separator, position)").about(
        "One piece of `string_split`, or empty text if there is none",
        "split_part('a/b/c', '/', -1)",
    ),
    scalar("starts_with(text, start)")
        .aliases(&["prefix"])
        .about(
            "`text ^@ start`: whether the text starts so",
            "starts_with('teapot', 'tea')",
        ),
    native("string_split(text, separator)")
        .aliases(&["str_split", "split"])
        .about(
            "Cuts into a list. An empty separator cuts into characters",
            "string_split('a,b', ',')",
        ),
    scalar("string_to_array(text, separator[, null])")
        .aliases(&["string_to_list"])
        .about(
            "Cuts into a list, which is empty for empty text",
            "string_to_array('a,-,b', ',', '-')",
        ),
    native("strip_accents(text)").aliases(&["unaccent"]).about(
        "The letters without their accents",
        "strip_accents('Zoë Muñoz')",
    ),
    scalar("strpos(text, part)")
        .aliases(&["instr", "position"])
        .about("Where a part first starts, or 0", "strpos('teapot', 'pot')"),
    native("substr(text, start[, count])")
        .aliases(&["substring"])
        .about(
            "Some characters. A negative start counts from the end",
            "substr('teapot', -3, 2)",
        ),
    scalar("substr_index(text, separator, count)")
        .aliases(&["substring_index"])
        .about(
            "What lies before so many separators",
            "substr_index('a.b.c', '.', 2)",
        ),
    scalar("translate(text, from, to)").about(
        "Replaces character for character",
        "translate('1.234,5', ',.', '.')",
    ),
    native("unicode(text)")
        .aliases(&["ord"])
        .about("The code of the first character, or -1", "unicode('ä')"),
    scalar("upper(text)")
        .aliases(&["ucase"])
        .about("In upper case, where `ß` is `SS`", "upper('été')"),
];

pub(super) const PATTERNS: &[FunctionProperties] = &[
    native("glob(text, pattern)").about("`text GLOB pattern`, with `*`, `?` and `[a-z]`", "'a1.csv' GLOB 'a[0-9].*'"),
    scalar("regexp_count(text, pattern[, start, options])").about("The number of matches", r"regexp_count('a1b22', '\d+')"),
    native("regexp_escape(text)").about("A pattern that matches just this text", "regexp_escape('1.5')"),
    native("regexp_extract(text, pattern[, group][, options])").syntax(NamesGroups).about("The first match or a group of it, or empty text. A list of names gives a struct of the groups", r"regexp_extract('id=42', '=(\d+)', 1)"),
    native("regexp_extract_all(text, pattern[, group, options])").about("Every match, or a group of each", r"regexp_extract_all('a1b22', '\d+')"),
    native("regexp_full_match(text, pattern[, options])").about("Whether the whole text matches", r"regexp_full_match('a1', '\d')"),
    scalar("regexp_instr(text, pattern[, start, …])").about("Where the first match starts, or 0", r"regexp_instr('ab12', '\d')"),
    scalar("regexp_like(text, pattern[, options])").about("`text ~ pattern`: whether some of the text matches", r"regexp_like('a1', '\d')"),
    scalar("regexp_match(text, pattern[, options])").about("The groups of the first match, or null", "regexp_match('k=v', '(.)=(.)')"),
    native("regexp_matches(text, pattern[, options])").about("Whether some of the text matches", "regexp_matches('TEA', 'ea', 'i')"),
    scalar("regexp_replace(text, pattern, new[, options])").rule(TakesReplacement).about(r"Replaces the first match, or with `'g'` all. `\1` is a group", r"regexp_replace('a1b22', '(\d+)', '<\1>', 'g')"),
    native("regexp_split_to_array(text, pattern[, options])").aliases(&["string_split_regex", "str_split_regex"]).about("Cuts into a list at each match", "regexp_split_to_array('a, b;c', '[,;] *')"),
    shorthand("regexp_split_to_table(text, pattern)", &["unnest(regexp_split_to_array($0, $1))"]).about("In `SELECT`, a row for each piece", "regexp_split_to_table('a b', ' +')"),
];

pub(super) const ENCODINGS: &[FunctionProperties] = &[
    native("bin(int)")
        .aliases(&["to_binary"])
        .about("The binary digits", "bin(5)"),
    scalar("decode(value[, encoding])")
        .shorthands(&["CAST($0 AS text)"])
        .about(
            "Bytes as UTF-8 text, or the bytes that `'hex'` or `'base64'` text spells",
            "decode(decode('746561', 'hex'))",
        ),
    scalar("digest(value, algorithm)").about(
        "The bytes of a hash, such as `'sha256'` or `'blake3'`",
        "left(hex(digest('tea', 'blake3')), 8)",
    ),
    scalar("encode(value[, encoding])")
        .shorthands(&["CAST($0 AS bytea)"])
        .rule(EncodesDigest)
        .about(
            "The bytes of a text, or bytes spelled as `'hex'`, `'base64'` or `'base64pad'`",
            "encode('tea', 'hex')",
        ),
    shorthand("from_base64(text)", &["decode($0, 'base64')"]).about(
        "The bytes that Base64 spells",
        "decode(from_base64('dGVh'))",
    ),
    native("hash(value, …)").about(
        "A fast hash of the values as they are printed. It is never negative, and is not DuckDB's",
        "hash('tea') % 100",
    ),
    native("hex(value)").about(
        "An int, a text or bytes in hexadecimal capitals",
        "hex(255)",
    ),
    scalar("md5(value)").about("The MD5 hash, as hexadecimal text", "left(md5('tea'), 8)"),
    native("sha1(value)").about(
        "The SHA-1 hash, as hexadecimal text",
        "left(sha1('tea'), 8)",
    ),
    scalar("sha224(value)").about("The SHA-224 hash, as bytes", "left(hex(sha224('tea')), 8)"),
    native("sha256(value)").hides_a_digest().about(
        "The SHA-256 hash, as hexadecimal text",
        "left(sha256('tea'), 8)",
    ),
    scalar("sha384(value)").about("The SHA-384 hash, as bytes", "left(hex(sha384('tea')), 8)"),
    scalar("sha512(value)").about("The SHA-512 hash, as bytes", "left(hex(sha512('tea')), 8)"),
    native("to_base(int, base[, length])")
        .about("The digits in a base from 2 to 36", "to_base(35, 36, 2)"),
    shorthand("to_base64(value)", &["encode($0, 'base64pad')"])
        .aliases(&["base64"])
        .about("A text or bytes in Base64", "to_base64(encode('teas'))"),
    scalar("to_hex(int)").about("An int in hexadecimal, in lower case", "to_hex(255)"),
    native("unhex(text)").aliases(&["from_hex"]).about(
        "The bytes that hexadecimal text spells",
        "decode(unhex('746561'))",
    ),
    native("url_decode(text)").about("Reads the `%` codes of a URL", "url_decode('caf%C3%A9')"),
    native("url_encode(text)").about("A text as part of a URL", "url_encode('a b/c')"),
    scalar("uuid()")
        .aliases(&["uuidv4", "gen_random_uuid"])
        .volatile()
        .about("A random UUID, as text", "length(uuid()::text)"),
];
