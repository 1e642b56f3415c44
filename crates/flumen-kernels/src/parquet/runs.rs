//! Parquet's hybrid of repeated and bit-packed runs, which holds dictionary keys and null bits.

use super::DamagedPage;

/// The progress of decoding some runs. Each call must pass the same bytes.
#[derive(Debug)]
pub struct RunDecoder {
    /// The bits of a value.
    width: usize,
    /// Where the run after the present one starts.
    next_run: usize,
    /// How many values are left of the present run.
    left: usize,
    run: EncodedRun,
}

#[derive(Clone, Copy, Debug)]
enum EncodedRun {
    Repeated(u32),
    /// The position of the run's bytes, and how many of its values have been read.
    Packed {
        start: usize,
        done: usize,
    },
}

impl RunDecoder {
    /// A decoder for values of `width` bits, whose first run is at `start`.
    pub fn new(start: usize, width: u8) -> Result<Self, DamagedPage> {
        if width > 32 {
            return Err(DamagedPage);
        }
        Ok(Self {
            width: width.into(),
            next_run: start,
            left: 0,
            run: EncodedRun::Repeated(0),
        })
    }

    /// Skips the next `count` values if they are within one run that repeats `value`, and returns
    /// whether it did.
    pub fn skip_repeats(&mut self, bytes: &[u8], count: usize, value: u32) -> bool {
        let repeats = self.start_run(bytes).is_ok()
            && matches!(self.run, EncodedRun::Repeated(repeated) if repeated == value)
            && count <= self.left;
        if repeats {
            self.left -= count;
        }
        repeats
    }

    /// Skips the next `count` values.
    pub fn skip(&mut self, bytes: &[u8], mut count: usize) -> Result<(), DamagedPage> {
        while count > 0 {
            self.start_run(bytes)?;
            count -= self.advance(count);
        }
        Ok(())
    }

    /// Fills `values` with the next values.
    pub fn read(&mut self, bytes: &[u8], mut values: &mut [u32]) -> Result<(), DamagedPage> {
        while !values.is_empty() {
            self.start_run(bytes)?;
            let run = self.run;
            let (part, rest) = values.split_at_mut(self.advance(values.len()));
            match run {
                EncodedRun::Repeated(value) => part.fill(value),
                EncodedRun::Packed { start, done } => {
                    unpack(&bytes[start..], self.width, done, part)?
                }
            }
            values = rest;
        }
        Ok(())
    }

    /// Moves past up to `count` values of the present run, and returns how many.
    fn advance(&mut self, count: usize) -> usize {
        let count = count.min(self.left);
        self.left -= count;
        if let EncodedRun::Packed { done, .. } = &mut self.run {
            *done += count;
        }
        count
    }

    /// Starts the next run that has values, if none is left of the present one.
    fn start_run(&mut self, bytes: &[u8]) -> Result<(), DamagedPage> {
        while self.left == 0 {
            let (header, start) = varint(bytes, self.next_run)?;
            let count = header >> 1;
            if header & 1 == 1 {
                self.run = EncodedRun::Packed { start, done: 0 };
                self.left = count.checked_mul(8).ok_or(DamagedPage)?;
                self.next_run = start.saturating_add(count.saturating_mul(self.width));
            } else {
                let end = start + self.width.div_ceil(8);
                let value = bytes.get(start..end).ok_or(DamagedPage)?;
                self.run = EncodedRun::Repeated(little_endian(value) as u32);
                self.left = count;
                self.next_run = end;
            }
        }
        Ok(())
    }
}

/// The number of up to 32 bits that has seven of them in each byte from `at`, and where it ends.
pub(super) fn varint(bytes: &[u8], at: usize) -> Result<(usize, usize), DamagedPage> {
    let bytes = bytes.get(at..).ok_or(DamagedPage)?;
    let last = bytes.iter().take(5).position(|byte| *byte < 0x80);
    let digits = &bytes[..=last.ok_or(DamagedPage)?];
    let value = (digits.iter().rev()).fold(0, |value, byte| value << 7 | u64::from(byte & 0x7f));
    let value = u32::try_from(value).map_err(|_| DamagedPage)?;
    Ok((value as usize, at + digits.len()))
}

/// Appends a number with seven bits in each byte.
pub fn push_varint(mut value: usize, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

#[inline(always)]
pub(super) fn little_endian(bytes: &[u8]) -> u64 {
    (bytes.iter().rev()).fold(0, |value, byte| value << 8 | u64::from(*byte))
}

/// Unpacks values from the one at index `first`. Each eight of them take `width` bytes.
fn unpack(bytes: &[u8], width: usize, first: usize, values: &mut [u32]) -> Result<(), DamagedPage> {
    if ((first + values.len()) * width).div_ceil(8) > bytes.len() {
        return Err(DamagedPage);
    }
    let one_by_one = |first: usize, values: &mut [u32]| {
        for (index, value) in (first..).zip(values) {
            let bits = index * width..(index + 1) * width;
            let word = little_endian(&bytes[bits.start / 8..bits.end.div_ceil(8)]);
            *value = (word >> (bits.start % 8) & ((1 << width) - 1)) as u32;
        }
    };
    let (head, rest) = values.split_at_mut((first.wrapping_neg() % 8).min(values.len()));
    one_by_one(first, head);
    let first = first + head.len();
    let packed = &bytes[first / 8 * width..];
    let eights = rest.as_chunks_mut().0;
    macro_rules! with_constant_width {
        ($($width:literal)*) => {
            match width {
                $($width => unpack_eights::<$width>(packed, eights),)*
                _ => 0,
            }
        };
    }
    let done = 8 * with_constant_width!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22);
    one_by_one(first + done, &mut rest[done..]);
    Ok(())
}

/// Unpacks as many of `eights` as can be loaded a word at a time, and returns how many.
#[inline(never)]
fn unpack_eights<const WIDTH: usize>(bytes: &[u8], eights: &mut [[u32; 8]]) -> usize {
    let count = eights.len().min(bytes.len().saturating_sub(8) / WIDTH);
    for (index, eight) in eights[..count].iter_mut().enumerate() {
        let bytes = &bytes[index * WIDTH..][..WIDTH + 8];
        *eight = std::array::from_fn(|lane| {
            let word = crate::swar::load_word(bytes, lane * WIDTH / 8).unwrap_or(0);
            (word >> (lane * WIDTH % 8) & ((1 << WIDTH) - 1)) as u32
        });
    }
    count
}
