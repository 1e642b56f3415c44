//! Picks texts from all over memory.

use arrow::array::{Array, StringArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};

/// Most texts are no longer, and a copy of a fixed length is a move or two.
const SHORT: usize = 48;

/// The texts at `places`, each an array and a row. None if they are too long for one array.
///
/// Nearly every load misses the cache. No branch or call here waits for one, so many are in flight at once.
pub fn pick_texts(arrays: &[&StringArray], places: &[(usize, usize)]) -> Option<StringArray> {
    let parts: Vec<_> = arrays.iter().map(|array| (array.value_offsets(), array.value_data())).collect();
    let span = |&(array, row): &(usize, usize)| (parts[array].0[row] as usize, parts[array].0[row + 1] as usize);
    let spans: Vec<(usize, usize)> = places.iter().map(span).collect();
    let size = spans.iter().map(|(start, end)| end - start).sum::<usize>();
    i32::try_from(size).ok()?;

    let (mut bytes, mut ends, mut length) = (vec![0; size + SHORT], Vec::with_capacity(places.len() + 1), 0);
    ends.push(0);
    for (&(array, _), &(start, end)) in places.iter().zip(&spans) {
        let (text, room) = (&parts[array].1[start..], &mut bytes[length..]);
        let short = text.first_chunk::<SHORT>();
        room[..SHORT].copy_from_slice(short.unwrap_or(&[0; SHORT]));
        if end - start > SHORT || short.is_none() {
            room[..end - start].copy_from_slice(&text[..end - start]);
        }
        length += end - start;
        ends.push(length as i32);
    }
    bytes.truncate(size);
    let has_nulls = arrays.iter().any(|array| array.null_count() > 0);
    let nulls =
        has_nulls.then(|| places.iter().map(|&(array, row)| arrays[array].is_valid(row)).collect::<NullBuffer>());
    #[expect(unsafe_code, reason = "the text has been checked once already")]
    // SAFETY: each text was a whole value of an array of UTF-8, `ends` are theirs, and there is a null bit for each or none.
    Some(unsafe { StringArray::new_unchecked(OffsetBuffer::new(ends.into()), bytes.into(), nulls) })
}
