//! The encoding of calls, log entries and stored records: CBOR with numbered fields.
//!
//! The numbers are the format. Never reuse or change one; a new field must be an `Option`, so
//! that old data reads as `None` and old readers skip it.

use minicbor::{Decode, Encode};

/// The version that leads every log entry and stored record.
pub const FORMAT: u8 = 1;

/// A type that can be sent and stored.
pub trait Wire: Encode<()> + for<'b> Decode<'b, ()> + Send + Sync + 'static {}
impl<T: Encode<()> + for<'b> Decode<'b, ()> + Send + Sync + 'static> Wire for T {}

#[derive(Debug, thiserror::Error)]
pub enum DecodeError {
    #[error("a record has format {0}, and this version of Marchland reads up to {FORMAT}")]
    Newer(u8),
    #[error("a record is damaged: {0}")]
    Damaged(#[from] minicbor::decode::Error),
}

pub fn encode(value: &impl Encode<()>) -> Vec<u8> {
    let mut bytes = Output(Vec::with_capacity(256));
    bytes.0.push(FORMAT);
    minicbor::encode(value, &mut bytes).expect("writing to a Vec cannot fail");
    bytes.0
}

/// minicbor's own for a `Vec` is not inlined, and so calls `memcpy` for each byte of a header.
struct Output(Vec<u8>);

impl minicbor::encode::Write for Output {
    type Error = std::convert::Infallible;

    #[inline]
    fn write_all(&mut self, bytes: &[u8]) -> Result<(), Self::Error> {
        self.0.extend_from_slice(bytes);
        Ok(())
    }
}

pub fn decode<'b, T: Decode<'b, ()>>(bytes: &'b [u8]) -> Result<T, DecodeError> {
    match bytes.split_first() {
        Some((&FORMAT, body)) => Ok(minicbor::decode(body)?),
        Some((&format, _)) if format > FORMAT => Err(DecodeError::Newer(format)),
        _ => Err(minicbor::decode::Error::message("no format version").into()),
    }
}

/// A value that is cheap to clone and encodes as itself.
#[derive(Debug, Default, PartialEq)]
pub struct Shared<T>(std::sync::Arc<T>);

impl<T> Shared<T> {
    pub fn new(value: T) -> Self {
        Self(value.into())
    }

    /// Whether two are clones of one value, which is quicker to tell than whether they are equal.
    pub fn is(&self, other: &Self) -> bool {
        std::sync::Arc::ptr_eq(&self.0, &other.0)
    }

    pub fn make_mut(&mut self) -> &mut T
    where
        T: Clone,
    {
        std::sync::Arc::make_mut(&mut self.0)
    }
}

impl<T> Clone for Shared<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> std::ops::Deref for Shared<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<C, T: Encode<C>> Encode<C> for Shared<T> {
    fn encode<W: minicbor::encode::Write>(
        &self,
        encoder: &mut minicbor::Encoder<W>,
        context: &mut C,
    ) -> Result<(), minicbor::encode::Error<W::Error>> {
        T::encode(self, encoder, context)
    }
}

impl<'b, C, T: Decode<'b, C>> Decode<'b, C> for Shared<T> {
    fn decode(decoder: &mut minicbor::Decoder<'b>, context: &mut C) -> Result<Self, minicbor::decode::Error> {
        T::decode(decoder, context).map(Self::new)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_of_a_newer_format_is_refused_by_name() {
        let mut bytes = encode(&7u32);
        assert_eq!(decode::<u32>(&bytes).unwrap(), 7);
        bytes[0] = FORMAT + 1;
        assert!(matches!(decode::<u32>(&bytes), Err(DecodeError::Newer(2))));
        assert!(matches!(decode::<u32>(&[]), Err(DecodeError::Damaged(_))));
    }
}
