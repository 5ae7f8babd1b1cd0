//! A deletion vector, as it is and inside a sound frame, which lets it past the checksum.
#![no_main]

use floeberg::deletes::positions::{decode_vector, live_rows};

libfuzzer_sys::fuzz_target!(|bitmap: &[u8]| {
    let body = [&[0xd1, 0xd3, 0x39, 0x64], bitmap].concat();
    let (length, checksum) = (body.len() as u32, libdeflater::crc32(&body));
    let framed = [&length.to_be_bytes()[..], &body, &checksum.to_be_bytes()].concat();
    for deleted in [bitmap, &framed].into_iter().flat_map(decode_vector) {
        live_rows(std::iter::once(&deleted), 0..70_000);
    }
});
