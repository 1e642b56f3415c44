//! The kernels for Parquet's pages, against the `snap` crate and plain loops.

use flumen_kernels::{
    DamagedPage, MAX_SNAPPY_STRIDE, RunDecoder, SnappyDecoder, compress_rows, cut_plain_texts,
    push_plain_texts, push_varint,
};
use rand::prelude::*;

use crate::random::texts;

/// Values of `stride` bytes, of which only some vary, with a few stretches of other bytes.
fn rows(random: &mut StdRng, stride: usize) -> Vec<u8> {
    let mut value: Vec<u8> = (0..stride).map(|_| random.random_range(0..3)).collect();
    let low = random.random_range(0..stride);
    let high = random.random_range(low..=stride.min(low + 20));
    let most = *[1, 9, 255].choose(random).unwrap();
    let noise = *[0.0, 0.002, 0.2].choose(random).unwrap();
    let mut bytes = Vec::new();
    for _ in 0..random.random_range(0..1500) {
        value[low..high].fill_with(|| random.random_range(0..=most));
        bytes.extend(&value);
        if random.random_bool(noise) {
            bytes.extend((0..random.random_range(0..100)).map(|_| random.random::<u8>()));
        }
    }
    bytes
}

fn decompress(random: &mut StdRng, input: &[u8]) -> Result<Vec<u8>, DamagedPage> {
    let mut decoder = SnappyDecoder::new(input)?;
    let mut output = Vec::new();
    loop {
        let wanted = output.len() + (1 << random.random_range(0..18));
        decoder.fill(input, &mut output, wanted)?;
        assert!(output.len() >= wanted.min(decoder.output_len()));
        if output.len() == decoder.output_len() {
            return Ok(output);
        }
    }
}

#[test]
fn snappy_decompresses_and_fails_as_the_library_does() {
    let random = &mut StdRng::seed_from_u64(0);
    for _ in 0..500 {
        let stride = random.random_range(1..80);
        let bytes = rows(random, stride);
        let mut input = snap::raw::Encoder::new().compress_vec(&bytes).unwrap();
        assert_eq!(decompress(random, &input), Ok(bytes));
        for _ in 0..4 {
            let at = random.random_range(0..input.len());
            let sound = std::mem::replace(&mut input[at], random.random());
            let expected = snap::raw::Decoder::new().decompress_vec(&input).ok();
            assert_eq!(decompress(random, &input).ok(), expected);
            input[at] = sound;
        }
        input.pop();
        assert_eq!(decompress(random, &input), Err(DamagedPage));
    }
}

#[test]
fn the_library_decompresses_compressed_rows() {
    let random = &mut StdRng::seed_from_u64(1);
    let mut compressed = Vec::new();
    let mut smaller = 0;
    for _ in 0..1000 {
        let stride = random.random_range(1..=MAX_SNAPPY_STRIDE);
        let start = random.random_range(0..70);
        let page = [vec![7; start], rows(random, stride)].concat();
        compress_rows(&page, start, stride, &mut compressed);
        smaller += usize::from(compressed.len() < page.len() / 2);
        let restored = snap::raw::Decoder::new().decompress_vec(&compressed);
        assert_eq!(restored.unwrap(), page);
        assert_eq!(decompress(random, &compressed), Ok(page));
    }
    assert!(smaller > 100);
}

#[test]
fn runs_decode_to_the_values_that_were_packed() {
    let random = &mut StdRng::seed_from_u64(2);
    for width in (0..=32).cycle().take(330) {
        let mut bytes = vec![0xff];
        let mut values: Vec<u32> = Vec::new();
        for _ in 0..20 {
            let count = random.random_range(0..20);
            let is_packed = random.random();
            let mut value = || random.random_range(0..1_u64 << width) as u32;
            push_varint(count << 1 | usize::from(is_packed), &mut bytes);
            if is_packed {
                let packed: Vec<u32> = (0..8 * count).map(|_| value()).collect();
                let bit = |at: usize| (packed[at / width] >> (at % width) & 1) as u8;
                let byte = |at: usize| (0..8).map(|low| bit(8 * at + low) << low).sum::<u8>();
                bytes.extend((0..count * width).map(byte));
                values.extend(packed);
            } else {
                let value = value();
                bytes.extend(&value.to_le_bytes()[..width.div_ceil(8)]);
                values.extend(vec![value; count]);
            }
        }
        let mut decoder = RunDecoder::new(1, width as u8).unwrap();
        for expected in values.chunks(random.random_range(1..100)) {
            if decoder.skip_repeats(&bytes, expected.len(), 1) {
                assert!(expected.iter().all(|value| *value == 1));
            } else if random.random_bool(0.2) {
                decoder.skip(&bytes, expected.len()).unwrap();
            } else {
                let mut found = vec![0; expected.len()];
                decoder.read(&bytes, &mut found).unwrap();
                assert_eq!(found, expected);
            }
        }
        assert_eq!(decoder.read(&bytes, &mut [0]), Err(DamagedPage));
    }
}

#[test]
fn plain_texts_are_cut_as_they_were_pushed() {
    let random = &mut StdRng::seed_from_u64(3);
    for (pieces, max) in [
        (&["é", "abcdefghijklmnopq"][..], 4),
        (&["ab"], 1),
        (&[""], 0),
    ] {
        let texts = texts(random, pieces, max, 3000);
        let values = (0..texts.offsets().len() - 1).map(|row| texts.value(row).as_bytes());
        let encoded = |text: &[u8]| [&(text.len() as u32).to_le_bytes(), text].concat();
        let mut bytes = Vec::new();
        push_plain_texts(&texts, &mut bytes);
        assert_eq!(bytes, Vec::from_iter(values.clone().flat_map(encoded)));

        let mut cells = Vec::new();
        let mut at = 0;
        for end in (0..bytes.len()).step_by(999).chain([bytes.len()]) {
            at = cut_plain_texts(&bytes[..end], at, values.len(), &mut cells).unwrap();
        }
        assert!(cells.iter().map(|cell| cell.text(&bytes)).eq(values));
    }
}
