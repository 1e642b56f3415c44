//! Puts lines of text together a column at a time, so that each loop prints values of one type.

/// More than any number, date or time takes.
pub(crate) const ROOM: usize = 64;
/// The most lines that are made together, which stay in the first cache.
const MAX_LINES: usize = 128;
const MAX_BYTES: usize = 256 << 10;

/// Where a value is printed. What lies after its end may be written over.
pub(crate) struct Room<'a> {
    bytes: &'a mut [u8],
    len: usize,
}

impl Room<'_> {
    /// Appends what `print` makes, which is at most [`ROOM`] bytes.
    #[inline(always)]
    pub fn append(out: &mut Vec<u8>, print: impl FnOnce(&mut Room<'_>)) {
        let start = out.len();
        out.extend_from_slice(&[0; ROOM]);
        let len = Room::fill(&mut out[start..], print);
        out.truncate(start + len);
    }

    /// Returns how much `print` has put at the start of `bytes`.
    #[inline(always)]
    fn fill(bytes: &mut [u8], print: impl FnOnce(&mut Room<'_>)) -> usize {
        assert!(bytes.len() >= ROOM);
        let mut room = Room { bytes, len: 0 };
        print(&mut room);
        room.len
    }

    #[inline(always)]
    pub fn push(&mut self, bytes: &[u8]) {
        self.bytes[self.len..self.len + bytes.len()].copy_from_slice(bytes);
        self.len += bytes.len();
    }

    /// Pushes the first `count`. Copying all and cutting back is faster than a copy of unknown length.
    #[inline(always)]
    pub fn push_first<const N: usize>(&mut self, bytes: &[u8; N], count: usize) {
        self.bytes[self.len..self.len + N].copy_from_slice(bytes);
        self.len += count;
    }

    /// Pushes the first `len` bytes of `source`, in one move if they are `SHORT`.
    #[inline(always)]
    pub fn push_text<const SHORT: usize>(&mut self, source: &[u8], len: usize) {
        match source.first_chunk::<SHORT>() {
            Some(short) if len <= SHORT => self.push_first(short, len),
            _ => self.len += copy(&mut self.bytes[self.len..], &source[..len]),
        }
    }

    /// Gives a library's writer the rest of the room.
    pub fn write_with(&mut self, write: impl FnOnce(&mut &mut [u8])) {
        let (all, mut rest) = (self.bytes.len(), &mut self.bytes[self.len..]);
        write(&mut rest);
        self.len = all - rest.len();
    }
}

/// Apart, or the compiler would make one call of a short copy and this.
#[inline(never)]
fn copy(to: &mut [u8], text: &[u8]) -> usize {
    to[..text.len()].copy_from_slice(text);
    text.len()
}

/// Some lines that are being made, each with room for the longest.
#[derive(Default)]
pub(crate) struct Lines {
    bytes: Vec<u8>,
    /// From the start of one line to that of the next.
    pitch: usize,
    /// Where each ends so far.
    ends: Vec<usize>,
}

impl Lines {
    /// Starts as many as is best of `wanted` lines of up to `longest` bytes, and says how many.
    pub fn start(&mut self, wanted: usize, longest: usize) -> usize {
        // An odd number of the cache's lines, so that they spread over all its sets.
        self.pitch = (longest + ROOM).next_multiple_of(128) + 64;
        let count = wanted.min((MAX_BYTES / self.pitch).clamp(1, MAX_LINES));
        self.bytes
            .resize(self.bytes.len().max(count * self.pitch), 0);
        self.ends.clear();
        self.ends.extend((0..count).map(|line| line * self.pitch));
        count
    }

    /// Adds to each line what `print` makes of its number.
    #[inline(always)]
    pub fn append(&mut self, print: impl Fn(usize, &mut Room<'_>)) {
        let bytes = &mut self.bytes[..];
        for (line, end) in self.ends.iter_mut().enumerate() {
            *end += Room::fill(&mut bytes[*end..], |room| print(line, room));
        }
    }

    /// Appends them to `out`, end to end.
    pub fn finish(&self, out: &mut Vec<u8>) {
        for (line, &end) in self.ends.iter().enumerate() {
            out.extend_from_slice(&self.bytes[line * self.pitch..end]);
        }
    }
}
