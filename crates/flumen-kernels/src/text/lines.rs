//! Builds lines of output one column at a time, so that each loop prints values of one type.

use super::short_copy::copy_short;

/// An upper bound on the printed length of any number, date or timestamp.
pub const MAX_VALUE_BYTES: usize = 64;
/// The most lines that are built together, chosen so that they stay in the L1 cache.
const MAX_LINES: usize = 128;
/// The most bytes that are set aside for those lines, unless a single line needs more.
const MAX_BYTES: usize = 256 << 10;

/// A buffer that one value is printed into. Its methods may overwrite bytes past the value's end.
pub struct ValueWriter<'a> {
    bytes: &'a mut [u8],
    len: usize,
}

impl ValueWriter<'_> {
    /// Appends to `out` what `print` writes, which must be at most [`MAX_VALUE_BYTES`].
    #[inline(always)]
    pub fn append(out: &mut Vec<u8>, print: impl FnOnce(&mut ValueWriter<'_>)) {
        let start = out.len();
        out.extend_from_slice(&[0; MAX_VALUE_BYTES]);
        let len = ValueWriter::fill(&mut out[start..], print);
        out.truncate(start + len);
    }

    /// Lets `print` write at the start of `bytes`, and returns how much it wrote.
    #[inline(always)]
    fn fill(bytes: &mut [u8], print: impl FnOnce(&mut ValueWriter<'_>)) -> usize {
        assert!(bytes.len() >= MAX_VALUE_BYTES);
        let mut writer = ValueWriter { bytes, len: 0 };
        print(&mut writer);
        writer.len
    }

    /// Appends `bytes`.
    #[inline(always)]
    pub fn push(&mut self, bytes: &[u8]) {
        self.bytes[self.len..self.len + bytes.len()].copy_from_slice(bytes);
        self.len += bytes.len();
    }

    /// Appends the first `count` of `bytes`. Copying all `N` is faster than a copy of variable
    /// length.
    #[inline(always)]
    pub fn push_first<const N: usize>(&mut self, bytes: &[u8; N], count: usize) {
        self.bytes[self.len..self.len + N].copy_from_slice(bytes);
        self.len += count;
    }

    /// Appends the first `len` bytes of `source`, which is fastest if `len` is at most `SHORT` and
    /// `source` is at least that long.
    #[inline(always)]
    pub fn push_text<const SHORT: usize>(&mut self, source: &[u8], len: usize) {
        copy_short::<SHORT>(&mut self.bytes[self.len..], source, len);
        self.len += len;
    }

    /// Gives the rest of the buffer to code that needs an [`std::io::Write`].
    pub fn write_with(&mut self, write: impl FnOnce(&mut &mut [u8])) {
        let all = self.bytes.len();
        let mut rest = &mut self.bytes[self.len..];
        write(&mut rest);
        self.len = all - rest.len();
    }
}

/// A group of lines under construction. Each has a slot that is wide enough for the longest.
#[derive(Default)]
pub struct LineBuilder {
    bytes: Vec<u8>,
    /// The distance from the start of one line's slot to that of the next.
    pitch: usize,
    /// Where each line ends so far.
    ends: Vec<usize>,
}

impl LineBuilder {
    /// Starts up to `wanted` empty lines of at most `longest` bytes, and returns how many it
    /// started.
    #[inline]
    pub fn start(&mut self, wanted: usize, longest: usize) -> usize {
        // The pitch is an odd number of cache lines, so that the slots spread over all cache sets.
        self.pitch = (longest + MAX_VALUE_BYTES).next_multiple_of(128) + 64;
        let count = wanted.min((MAX_BYTES / self.pitch).clamp(1, MAX_LINES));
        self.bytes
            .resize(self.bytes.len().max(count * self.pitch), 0);
        self.ends.clear();
        self.ends.extend((0..count).map(|line| line * self.pitch));
        count
    }

    /// Calls `print` with the index of each line, and appends to that line what it writes.
    #[inline(always)]
    pub fn append(&mut self, print: impl Fn(usize, &mut ValueWriter<'_>)) {
        let bytes = &mut self.bytes[..];
        for (line, end) in self.ends.iter_mut().enumerate() {
            *end += ValueWriter::fill(&mut bytes[*end..], |writer| print(line, writer));
        }
    }

    /// Appends all the lines to `out`.
    #[inline]
    pub fn finish(&self, out: &mut Vec<u8>) {
        for (line, &end) in self.ends.iter().enumerate() {
            out.extend_from_slice(&self.bytes[line * self.pitch..end]);
        }
    }
}
