//! Bytes and numbers as text and back, and hashes.

use std::hash::Hasher;
use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray, Int64Array};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use flumen_base::{Error, Result};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use sha1::{Digest, Sha1};
use sha2::Sha256;
use twox_hash::XxHash64;

use crate::functions::native::call::NativeCall;
use crate::functions::native::overload::Takes::{Any, Bytes, Int, Text};
use crate::functions::native::overload::{Gives, Overload, overload};

const DIGITS: &[u8; 36] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ";
const MAX_DIGITS_OF_INT: i64 = 64;
const RESERVED_IN_URL: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

pub(in crate::functions::native) const OVERLOADS: &[Overload] = &[
    overload("hex", &[Bytes], Gives::Text, hex_of_bytes),
    overload("hex", &[Int], Gives::Text, digits_of_bits::<16>),
    overload("bin", &[Int], Gives::Text, digits_of_bits::<2>),
    overload("unhex", &[Text], Gives::Bytes, unhex),
    overload("to_base", &[Int, Int, Int], Gives::Text, to_base).optional(1),
    overload("url_encode", &[Text], Gives::Text, url_encode),
    overload("url_decode", &[Text], Gives::Text, url_decode),
    overload("sha1", &[Bytes], Gives::Text, digest::<Sha1>),
    overload("sha256", &[Bytes], Gives::Text, digest::<Sha256>),
    overload("hash", &[Any, Any], Gives::Int, hash).variadic(),
];

fn write_digits(mut number: u64, base: u64, min_length: usize, text: &mut String) {
    let mut digits = [b'0'; MAX_DIGITS_OF_INT as usize];
    let mut start = digits.len();
    while number > 0 {
        start -= 1;
        digits[start] = DIGITS[(number % base) as usize];
        number /= base;
    }
    let digits = &digits[start.min(digits.len() - min_length)..];
    text.extend(digits.iter().copied().map(char::from));
}

fn write_hex(bytes: &[u8], text: &mut String) {
    let halves = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
    text.extend(halves.map(|half| char::from(DIGITS[usize::from(half)])));
}

fn hex_of_bytes(call: &NativeCall<'_>) -> Result<ArrayRef> {
    let values = call.bytes(0);
    call.map_texts(|row, text| {
        write_hex(values.at(row), text);
        Ok(())
    })
}

/// A negative int shows the 64 bits that it is stored in.
fn digits_of_bits<const BASE: u64>(call: &NativeCall<'_>) -> Result<ArrayRef> {
    let numbers = call.ints(0);
    call.map_texts(|row, text| {
        write_digits(numbers.at(row).cast_unsigned(), BASE, 1, text);
        Ok(())
    })
}

fn to_base(call: &NativeCall<'_>) -> Result<ArrayRef> {
    let numbers = call.ints(0);
    let bases = call.ints(1);
    let lengths = call.has(2).then(|| call.ints(2));
    call.map_texts(|row, text| {
        let length = lengths.map_or(0, |lengths| lengths.at(row));
        let (number @ 0.., base @ 2..=36, 0..=MAX_DIGITS_OF_INT) = (numbers.at(row), bases.at(row), length) else {
            return Err(Error::data(
                "`to_base` needs a number that is not negative, a base from 2 to 36, and a length up to 64",
            ));
        };
        write_digits(number as u64, base as u64, length.max(1) as usize, text);
        Ok(())
    })
}

fn unhex(call: &NativeCall<'_>) -> Result<ArrayRef> {
    let texts = call.texts(0);
    call.map_optional::<BinaryArray, _>(|row| {
        // With an odd number of digits, the first stands alone.
        let pairs = texts.at(row).as_bytes().rchunks(2).rev();
        let bytes = pairs.map(|pair| {
            pair.iter().try_fold(0, |byte, &digit| {
                Some(byte * 16 + char::from(digit).to_digit(16)? as u8)
            })
        });
        match bytes.collect::<Option<Vec<u8>>>() {
            None => Err(Error::data("`unhex` needs hexadecimal digits")),
            bytes => Ok(bytes),
        }
    })
}

fn url_encode(call: &NativeCall<'_>) -> Result<ArrayRef> {
    let texts = call.texts(0);
    call.map_texts(|row, encoded| {
        encoded.extend(utf8_percent_encode(texts.at(row), RESERVED_IN_URL));
        Ok(())
    })
}

fn url_decode(call: &NativeCall<'_>) -> Result<ArrayRef> {
    let texts = call.texts(0);
    call.map_texts(|row, decoded| {
        let text = percent_decode_str(texts.at(row)).decode_utf8();
        let text = text.map_err(|_| Error::data("`url_decode` found bytes that are not UTF-8"))?;
        decoded.push_str(&text);
        Ok(())
    })
}

fn digest<D: Digest>(call: &NativeCall<'_>) -> Result<ArrayRef> {
    let values = call.bytes(0);
    call.map_texts(|row, text| {
        write_hex(&D::digest(values.at(row)), text);
        text.make_ascii_lowercase();
        Ok(())
    })
}

/// Hashes the values as they are printed, so that the result is the same in every release, and for
/// an id that one file has as an int and another as text. It has 63 bits, so `%` gives no negative.
fn hash(call: &NativeCall<'_>) -> Result<ArrayRef> {
    let options = FormatOptions::new();
    let mut hashers = vec![XxHash64::with_seed(0); call.rows];
    let mut text = String::new();
    for (position, values) in call.arguments.iter().enumerate() {
        let nulls = values.logical_nulls();
        let printed = call.values(position, ArrayFormatter::try_new(values, &options)?);
        for (row, hasher) in hashers.iter_mut().enumerate() {
            let index = printed.index(row);
            text.clear();
            printed.array.value(index).write(&mut text)?;
            hasher.write(text.as_bytes());
            // No text holds either byte, so each value has an end, and a null is not empty text.
            let is_null = nulls.as_ref().is_some_and(|nulls| nulls.is_null(index));
            hasher.write(&[if is_null { 0xfe } else { 0xff }]);
        }
    }
    let hashes = hashers.iter().map(|hasher| (hasher.finish() >> 1) as i64);
    Ok(Arc::new(Int64Array::from_iter_values(hashes)))
}
