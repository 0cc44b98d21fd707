//! Protocol buffers written straight into a reply, for the few messages whose speed sets a server's.

const VARINT: u32 = 0;
const DELIMITED: u32 = 2;

/// Appends the fields of one protocol buffer.
pub struct Fields<'a> {
    output: &'a mut Vec<u8>,
}

impl<'a> Fields<'a> {
    pub fn new(output: &'a mut Vec<u8>) -> Self {
        Self { output }
    }

    #[inline]
    fn varint(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.output.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.output.push(value as u8);
    }

    #[inline]
    pub fn number(&mut self, field: u32, value: impl Into<u64>) {
        self.varint((field << 3 | VARINT).into());
        self.varint(value.into());
    }

    #[inline]
    pub fn bytes(&mut self, field: u32, bytes: impl AsRef<[u8]>) {
        self.varint((field << 3 | DELIMITED).into());
        self.varint(bytes.as_ref().len() as u64);
        self.output.extend_from_slice(bytes.as_ref());
    }

    #[inline]
    pub fn message(&mut self, field: u32, contents: impl FnOnce(&mut Self)) {
        self.varint((field << 3 | DELIMITED).into());
        self.delimited(contents);
    }

    /// Leaves one byte for the length, and moves the contents up if it needs more.
    #[inline]
    pub fn delimited(&mut self, contents: impl FnOnce(&mut Self)) {
        let start = self.output.len();
        self.output.push(0);
        contents(self);
        match self.output.len() - start - 1 {
            length @ ..0x80 => self.output[start] = length as u8,
            length => {
                let (mut prefix, size) = ([0; 10], prost::length_delimiter_len(length));
                prost::encoding::encode_varint(length as u64, &mut &mut prefix[..]);
                self.output.splice(start..=start, prefix[..size].iter().copied());
            }
        }
    }
}
