//! Keeps a small PDF from unpacking to more than memory holds. The PDF library itself has no limit.

use std::io::Read;

use flate2::read::DeflateDecoder;
use memchr::memmem;
use pdf_extract::{Dictionary, Document, Object, Stream};

pub(super) const MAX_UNPACKED_BYTES: usize = 256 << 20;
/// The most that LZW makes of one byte.
const LZW_GROWTH: usize = 2800;
const ZLIB_HEADER: usize = 2;

/// Whether the streams that the library unpacks while it loads a file are within the limit.
pub(super) fn tables_fit(file: &[u8]) -> bool {
    let mut room = MAX_UNPACKED_BYTES;
    let mut previous = 0;
    memmem::find_iter(file, b"stream").all(|at| {
        let dictionary = &file[std::mem::replace(&mut previous, at)..at];
        if ["XRef", "ObjStm"].iter().all(|kind| memmem::find(dictionary, kind.as_bytes()).is_none()) {
            return true;
        }
        // It may be packed several times over.
        let mut data = inflated(file[at + b"stream".len()..].trim_ascii_start(), &mut room);
        while let Some(packed) = data.take_if(|data| !data.is_empty()) {
            room = room.saturating_sub(1 << 10);
            data = inflated(&packed, &mut room);
        }
        data.is_some()
    })
}

/// Whether all the streams of a loaded file are.
pub(super) fn streams_fit(document: &Document) -> bool {
    let mut room = MAX_UNPACKED_BYTES;
    document.objects.values().flat_map(Object::as_stream).all(|stream| unpack(stream, &mut room).is_some())
}

fn unpack(stream: &Stream, room: &mut usize) -> Option<()> {
    let mut data = stream.content.clone();
    for filter in stream.filters().unwrap_or_default() {
        if filter == b"FlateDecode" {
            data = inflated(&data, room)?;
            continue;
        }
        (filter != b"LZWDecode" || data.len() <= 4 * MAX_UNPACKED_BYTES / LZW_GROWTH).then_some(())?;
        let only = Dictionary::from_iter([("Filter", Object::Name(filter.into()))]);
        data = Stream::new(only, data).decompressed_content().unwrap_or_default();
        *room = room.checked_sub(data.len())?;
    }
    Some(())
}

/// As much as can be unpacked, which is nothing for other data. None if there is no room for it.
fn inflated(packed: &[u8], room: &mut usize) -> Option<Vec<u8>> {
    let mut data = Vec::new();
    let decoder = DeflateDecoder::new(packed.get(ZLIB_HEADER..).unwrap_or_default());
    _ = decoder.take(*room as u64 + 1).read_to_end(&mut data);
    *room = room.checked_sub(data.len())?;
    Some(data)
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    fn packed(data: &[u8]) -> Vec<u8> {
        let mut encoder = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(data).unwrap();
        encoder.finish().unwrap()
    }

    #[test]
    fn what_is_packed_twice_counts_at_its_full_size() {
        let filters = Object::Array(vec![Object::Name(b"FlateDecode".into()); 2]);
        let stream = Stream::new(Dictionary::from_iter([("Filter", filters)]), packed(&packed(&[0; 100_000])));
        assert!(unpack(&stream, &mut 200_000).is_some());
        assert!(unpack(&stream, &mut 99_000).is_none());
    }
}
