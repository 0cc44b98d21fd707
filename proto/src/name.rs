//! Short text that is copied often.

use std::borrow::Borrow;
use std::fmt;
use std::ops::Deref;

use bytes::{Buf, BufMut};
use compact_str::CompactString;
use prost::DecodeError;
use prost::encoding::{self, DecodeContext, WireType};

/// The name of an entry, user, group, host or lease holder. Up to 24 bytes need no allocation.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name(CompactString);

impl Name {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<&str> for Name {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

impl From<String> for Name {
    fn from(text: String) -> Self {
        Self(text.into())
    }
}

impl From<Name> for String {
    fn from(name: Name) -> Self {
        name.0.into()
    }
}

impl Deref for Name {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl Borrow<str> for Name {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Debug for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The one field of the message.
pub(crate) const TEXT_FIELD: u32 = 1;

impl prost::Message for Name {
    fn encode_raw(&self, buf: &mut impl BufMut) {
        encoding::encode_key(TEXT_FIELD, WireType::LengthDelimited, buf);
        encoding::encode_varint(self.len() as u64, buf);
        buf.put_slice(self.as_bytes());
    }

    fn merge_field(
        &mut self,
        tag: u32,
        wire_type: WireType,
        buf: &mut impl Buf,
        context: DecodeContext,
    ) -> Result<(), DecodeError> {
        if tag != TEXT_FIELD {
            return encoding::skip_field(wire_type, tag, buf, context);
        }
        encoding::check_wire_type(WireType::LengthDelimited, wire_type)?;
        let length = encoding::decode_varint(buf)?;
        if length > buf.remaining() as u64 {
            return Err(undecodable("text runs past the end of its message".into()));
        }
        let length = length as usize;
        let text = if let Some(bytes) = buf.chunk().get(..length) {
            let text = CompactString::from_utf8(bytes);
            buf.advance(length);
            text
        } else {
            CompactString::from_utf8(buf.copy_to_bytes(length))
        };
        self.0 = text.map_err(|error| undecodable(error.to_string()))?;
        Ok(())
    }

    fn encoded_len(&self) -> usize {
        encoding::key_len(TEXT_FIELD) + encoding::encoded_len_varint(self.len() as u64) + self.len()
    }

    fn clear(&mut self) {
        self.0.clear();
    }
}

#[expect(deprecated, reason = "prost has no other way for a hand-written message to reject its input")]
pub(crate) fn undecodable(reason: String) -> DecodeError {
    DecodeError::new(reason)
}
