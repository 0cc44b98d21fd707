//! A connection is a preamble and then frames: a big-endian length, and that many bytes of
//! length-delimited messages.

use bytes::{Buf, BufMut, Bytes, BytesMut};
use prost::Message;

pub const MAGIC: &[u8; 4] = b"hrpc";
pub const VERSION: u8 = 9;
/// The magic, the version, a service class, and whether SASL follows.
pub const PREAMBLE_BYTES: usize = 7;
pub const AUTH_NONE: u8 = 0;
pub const AUTH_SASL: u8 = 0xDF;

/// `FrameHeader::encoding` for protocol buffers, the only one in use.
pub const PROTOBUF_ENCODING: u32 = 2;

pub const CALL_UNAUTHORIZED: i32 = -1;
pub const CALL_INVALID: i32 = -2;
pub const CALL_CONTEXT: i32 = -3;
pub const CALL_PING: i32 = -4;
pub const CALL_SASL: i32 = -33;

const LENGTH_BYTES: usize = 4;

#[derive(Debug, thiserror::Error)]
#[error("a frame of {length} bytes is over the limit of {bytes_max}")]
pub struct FrameTooLong {
    length: usize,
    bytes_max: usize,
}

/// Takes the first frame off `input`, if all of it has arrived.
pub fn split(input: &mut BytesMut, bytes_max: usize) -> Result<Option<Bytes>, FrameTooLong> {
    let Some(prefix) = input.first_chunk::<LENGTH_BYTES>() else { return Ok(None) };
    let length = u32::from_be_bytes(*prefix) as usize;
    if length > bytes_max {
        return Err(FrameTooLong { length, bytes_max });
    }
    if input.len() < LENGTH_BYTES + length {
        return Ok(None);
    }
    input.advance(LENGTH_BYTES);
    Ok(Some(input.split_to(length).freeze()))
}

/// Appends a frame holding whatever `contents` appends.
pub fn put(output: &mut Vec<u8>, contents: impl FnOnce(&mut Vec<u8>)) {
    let start = output.len();
    output.put_u32(0);
    contents(output);
    let length = (output.len() - start - LENGTH_BYTES) as u32;
    output[start..start + LENGTH_BYTES].copy_from_slice(&length.to_be_bytes());
}

/// Appends a message behind its length.
pub fn put_delimited(output: &mut Vec<u8>, message: &impl Message) {
    message.encode_length_delimited(output).expect("a Vec grows as needed");
}
