pub(crate) mod attachment;
pub(crate) mod change;
mod diff;
mod document;
pub(crate) mod grep;
pub(crate) mod list;
mod near;
mod notebook;
mod page;
mod pages;
#[cfg_attr(not(feature = "pdf"), path = "no_pdf.rs")]
mod pdf;
#[cfg(feature = "pdf")]
mod pdf_size;
pub(crate) mod read;
pub(crate) mod seen;
mod store;
mod text;
mod walk;

/// What other products call `file_path`.
const FILE_PATH_ALIASES: [(&str, &str); 5] = [
    ("path", "file_path"),
    ("filePath", "file_path"),
    ("file", "file_path"),
    ("absolute_path", "file_path"),
    ("target_file", "file_path"),
];

/// What they call the `path` to list or search.
const PATH_ALIASES: [(&str, &str); 4] =
    [("dir_path", "path"), ("directory", "path"), ("target_directory", "path"), ("file_path", "path")];
