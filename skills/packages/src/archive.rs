//! The ZIP form of a package.

use std::collections::BTreeMap;
use std::io::{Cursor, Write};

use zip::read::{ArchiveOffset, Config};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, DateTime, System, ZipArchive, ZipWriter};

use crate::error::{At, Result, ensure, error};
use crate::files::{self, MAX_ARCHIVE_BYTES};
use crate::tree::{Kind, MAX_ENTRIES, Tree, TreeEntry};

pub const MANIFEST: &str = ".rolecast-package.json";
pub const SIGNATURE: &str = ".rolecast-package.json.sig";
const MAX_UNPACKED_BYTES: u128 = 256 << 20;
const DIRECTORY_RECORD: &[u8] = b"PK\x01\x02";

/// Nothing of the machine or the moment goes in, so equal entries give equal bytes.
pub fn write<'a>(folder: &str, entries: impl Iterator<Item = (&'a str, &'a [u8], u32)>) -> Result<Vec<u8>> {
    let options = SimpleFileOptions::default()
        .compression_method(CompressionMethod::Deflated)
        .last_modified_time(DateTime::DEFAULT)
        .system(System::Unix);
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (path, bytes, mode) in entries {
        zip.start_file(format!("{folder}/{path}"), options.unix_permissions(mode)).at(path)?;
        zip.write_all(bytes).at(path)?;
    }
    Ok(zip.finish().at(folder)?.into_inner())
}

pub fn read(bytes: &[u8], name: &str) -> Result<Tree> {
    ensure!(bytes.len() as u64 <= MAX_ARCHIVE_BYTES, "it is larger than the limit of {} MiB", MAX_ARCHIVE_BYTES >> 20);
    // Counted before they are parsed, which is where the time and the memory would go.
    let is_crowded = memchr::memmem::find_iter(bytes, DIRECTORY_RECORD).nth(MAX_ENTRIES).is_some();
    ensure!(!is_crowded, "it holds more than {MAX_ENTRIES} entries, which is the limit of an archive");
    let damaged = |problem| error!("it is cut short, damaged or no ZIP archive ({problem}): get it again");
    let config = Config { archive_offset: ArchiveOffset::Known(0) };
    let bytes = std::sync::Arc::<[u8]>::from(bytes);
    let mut zip = ZipArchive::with_config(config, Cursor::new(bytes)).map_err(damaged)?;
    let mut entries = BTreeMap::new();
    let mut unpacked = 0;
    ensure!(!zip.has_duplicate_names(), "two of its entries have one name: make the archive again");
    for index in 0..zip.len() {
        let file = zip.by_index_raw(index).map_err(damaged)?;
        // Windows' own tools have written backslashes, and some others start each name with `./`.
        let written = file.name().map_err(damaged)?.replace('\\', "/");
        let path = written.strip_prefix("./").unwrap_or(&written);
        unpacked += u128::from(file.size());
        ensure!(
            unpacked <= MAX_UNPACKED_BYTES,
            "it unpacks to more than the limit of {} MiB",
            MAX_UNPACKED_BYTES >> 20
        );
        if !written.ends_with('/') {
            files::check_inside(path)?;
            let entry = TreeEntry { kind: Kind::of_mode(file.unix_mode().unwrap_or(0)), size: file.size(), index };
            ensure!(
                entries.insert(path.to_owned(), entry).is_none(),
                "it holds {path:?} twice: make the archive again"
            );
        }
    }
    // An entry may understate its size, so reading stops at what it stated.
    let reader = move |entry: &TreeEntry| {
        let mut zip = zip.clone();
        let bytes = files::read_up_to(zip.by_index(entry.index).map_err(damaged)?, entry.size);
        bytes.map_err(|problem| error!("{problem}. The archive is damaged: get it again"))
    };
    Ok(Tree { name: name.into(), entries, reader: Box::new(reader) })
}
