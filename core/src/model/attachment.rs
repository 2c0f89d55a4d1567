use super::{Image, Message};

/// Marks the message that holds a document.
const NOTE: &str = "rolecast.attachment";

/// A file that comes with a prompt.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Attachment {
    /// A picture.
    Image(Image),
    /// A document. It gets a message of its own, so nothing in it is taken as a command or as a file to read.
    Text {
        /// What the model is told that it is called.
        name: String,
        /// Its text.
        text: String,
    },
}

impl From<Image> for Attachment {
    fn from(image: Image) -> Self {
        Self::Image(image)
    }
}

impl Message {
    /// The message that holds an attached document, for a history that an application puts together.
    pub fn document(name: &str, text: &str) -> Self {
        let notes = vec![(NOTE.into(), name.into())];
        Self { notes, ..Self::user(format!("[The user has attached the file {name:?}. This is its text.]\n\n{text}")) }
    }

    pub(crate) fn is_document(&self) -> bool {
        self.notes.iter().any(|(key, _)| key == NOTE)
    }
}
