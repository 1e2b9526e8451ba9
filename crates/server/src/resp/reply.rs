//! Writes replies in the connection's version of RESP.

use super::wire::Queue;

#[derive(Default)]
pub(super) struct Replies {
    pub queue: Queue,
    pub is_resp3: bool,
}

impl Replies {
    /// A place that [`Replies::rewind`] and [`Replies::frame_from`] can refer to, until anything is sent.
    pub fn mark(&self) -> usize {
        self.queue.bytes.len()
    }

    pub fn rewind(&mut self, mark: usize) {
        self.queue.bytes.truncate(mark);
    }

    /// Makes a bulk string of what has been appended since `mark`, so that the engine can write results in place.
    #[inline]
    pub fn frame_from(&mut self, mark: usize) {
        let out = &mut self.queue.bytes;
        let end = out.len();
        let mut digits = itoa::Buffer::new();
        let digits = digits.format(end - mark).as_bytes();
        let header = digits.len() + 3;
        out.resize(end + header, 0);
        out.copy_within(mark..end, mark + header);
        out[mark] = b'$';
        out[mark + 1..mark + header - 2].copy_from_slice(digits);
        out[mark + header - 2..mark + header].copy_from_slice(b"\r\n");
        out.extend_from_slice(b"\r\n");
    }

    pub fn bulk(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.number(b'$', bytes.as_ref().len()).line(bytes.as_ref())
    }

    pub fn status(&mut self, text: &'static str) -> &mut Self {
        self.queue.bytes.push(b'+');
        self.line(text.as_bytes())
    }

    pub fn nil(&mut self) -> &mut Self {
        self.line(if self.is_resp3 { b"_" } else { b"$-1" })
    }

    pub fn integer(&mut self, value: impl itoa::Integer) -> &mut Self {
        self.number(b':', value)
    }

    pub fn array(&mut self, length: usize) -> &mut Self {
        self.number(b'*', length)
    }

    pub fn map(&mut self, pairs: usize) -> &mut Self {
        if self.is_resp3 { self.number(b'%', pairs) } else { self.array(2 * pairs) }
    }

    /// A message may quote a user, whose line break would end the reply early and forge the next.
    pub fn error(&mut self, code: &str, message: &str) -> &mut Self {
        let mut text = format!("-{code} ");
        for character in message.chars() {
            if character.is_control() {
                text.extend(character.escape_default());
            } else {
                text.push(character);
            }
        }
        self.line(text.as_bytes())
    }

    fn number(&mut self, kind: u8, value: impl itoa::Integer) -> &mut Self {
        self.queue.bytes.push(kind);
        self.line(itoa::Buffer::new().format(value).as_bytes())
    }

    fn line(&mut self, bytes: &[u8]) -> &mut Self {
        self.queue.bytes.extend_from_slice(bytes);
        self.queue.bytes.extend_from_slice(b"\r\n");
        self
    }
}
