//! The one error type: a cause, and the place where it was met.

use std::fmt;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Cause {
    /// The file breaks the rules of Avro or Iceberg.
    #[error("{0}")]
    Corrupt(String),
    /// The file may be sound, but uses something that is not implemented.
    #[error("{0}")]
    Unsupported(String),
    /// The file is past one of the [`limits`](crate::limits).
    #[error("{0}")]
    Limit(String),
    /// The caller's argument or value cannot be used.
    #[error("{0}")]
    Invalid(String),
    #[error(transparent)]
    Io(std::io::Error),
    /// An error of the embedding program, on its way back there.
    #[error(transparent)]
    Host(Box<dyn std::error::Error + Send + Sync>),
}

#[derive(Debug, Default)]
pub struct Place {
    pub file: Option<String>,
    /// The block's number, and its offset in the file.
    pub block: Option<(usize, usize)>,
    /// The offset in the block's decompressed bytes or, outside a block, in the file.
    pub offset: Option<usize>,
    pub field: Option<String>,
}

/// Boxed, so that a `Result` stays in registers in the decoding loops.
#[derive(Debug)]
pub struct Error(Box<(Cause, Place)>);

impl Error {
    #[cold]
    pub fn corrupt(message: impl fmt::Display) -> Self {
        Cause::Corrupt(message.to_string()).into()
    }

    #[cold]
    pub fn unsupported(message: impl fmt::Display) -> Self {
        Cause::Unsupported(message.to_string()).into()
    }

    #[cold]
    pub fn limit(what: &str, limit: impl fmt::Display) -> Self {
        Cause::Limit(format!("{what} is over the limit of {limit}")).into()
    }

    #[cold]
    pub fn invalid(message: impl fmt::Display) -> Self {
        Cause::Invalid(message.to_string()).into()
    }

    /// For what is wrong with the caller's own data.
    #[cold]
    pub fn as_invalid(mut self) -> Self {
        if let Cause::Corrupt(message) = &mut self.0.0 {
            self.0.0 = Cause::Invalid(std::mem::take(message));
        }
        self
    }

    pub fn cause(&self) -> &Cause {
        &self.0.0
    }

    pub fn into_parts(self) -> (Cause, Place) {
        *self.0
    }

    #[cold]
    pub fn in_file(mut self, file: &str) -> Self {
        self.0.1.file.get_or_insert_with(|| file.into());
        self
    }

    #[cold]
    pub fn in_block(mut self, number: usize, offset: usize) -> Self {
        self.0.1.block = Some((number, offset));
        self
    }

    #[cold]
    pub fn at(mut self, offset: usize) -> Self {
        self.0.1.offset = Some(offset);
        self
    }

    /// Called from the innermost field outwards, to give a dotted path.
    #[cold]
    pub fn in_field(mut self, name: &str) -> Self {
        let field = &mut self.0.1.field;
        *field = Some(field.take().map_or_else(|| name.into(), |inner| format!("{name}.{inner}")));
        self
    }
}

impl From<Cause> for Error {
    fn from(cause: Cause) -> Self {
        Self(Box::new((cause, Place::default())))
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Cause::Io(error).into()
    }
}

impl From<arrow_schema::ArrowError> for Error {
    fn from(error: arrow_schema::ArrowError) -> Self {
        Self::invalid(error)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (cause, place) = &*self.0;
        let mut text =
            place.file.as_ref().map_or_else(|| cause.to_string(), |f| format!("{f}: {cause}"));
        let within = if place.block.is_some() { " of its data" } else { "" };
        let details = [
            place.block.map(|(number, offset)| format!("block {number} at byte {offset}")),
            place.offset.map(|offset| format!("byte {offset}{within}")),
            place.field.as_ref().map(|field| format!("field {field}")),
        ];
        let details: Vec<_> = details.into_iter().flatten().collect();
        if !details.is_empty() {
            text = format!("{text} ({})", details.join(", "));
        }
        // Names come from the file, and the message goes to terminals and C strings.
        text.chars().try_for_each(|character| {
            if character.is_control() {
                write!(out, "{}", character.escape_default())
            } else {
                write!(out, "{character}")
            }
        })
    }
}

impl std::error::Error for Error {}
