//! Writes replies in the connection's version of RESP.

use tupled_hub::TextReply;
use tupled_model::error::Error;

use super::wire::Queue;
use crate::metrics::Metrics;

const LONGEST_HEADER: usize = 24;

/// What a command that was pending comes to.
pub(super) enum Answer {
    One(TextReply),
    /// `known` has a place for each command, and `replies` fill the empty ones.
    Exec {
        known: Vec<Option<Vec<u8>>>,
        replies: Vec<TextReply>,
    },
}

#[derive(Default)]
pub(super) struct Replies {
    pub queue: Queue,
    pub is_resp3: bool,
    last_digits: usize,
}

impl Replies {
    /// A place that [`Replies::rewind`] can refer to, until anything is sent.
    pub fn mark(&self) -> usize {
        self.queue.bytes.len()
    }

    pub fn rewind(&mut self, mark: usize) {
        self.queue.bytes.truncate(mark);
    }

    /// A bulk string that `write` makes in place. It is moved only if its length has more or fewer digits than the last.
    #[inline]
    pub fn bulk_of(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        let out = &mut self.queue.bytes;
        let (mark, mut start) = (out.len(), out.len() + self.last_digits + 3);
        out.extend_from_slice(&[b'$'; LONGEST_HEADER]);
        out.truncate(start);
        write(out);
        let mut length = out.len() - start;
        let digits = (length | 1).ilog10() as usize + 1;
        if std::mem::replace(&mut self.last_digits, digits) != digits {
            out.splice(mark..start, std::iter::repeat_n(b'$', digits + 3));
            start = mark + digits + 3;
        }
        for digit in out[mark + 1..start - 2].iter_mut().rev() {
            (*digit, length) = (b'0' + (length % 10) as u8, length / 10);
        }
        out[start - 2..start].copy_from_slice(b"\r\n");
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

    pub fn answer(&mut self, answer: &Answer, metrics: &Metrics) {
        match answer {
            Answer::One(reply) => self.reply(reply, metrics),
            Answer::Exec { known, replies } => {
                self.array(known.len());
                let mut replies = replies.iter();
                for place in known {
                    match place {
                        Some(bytes) => self.queue.bytes.extend_from_slice(bytes),
                        None => self.reply(replies.next().expect("each call has a reply"), metrics),
                    }
                }
            }
        }
    }

    pub fn reply(&mut self, reply: &TextReply, metrics: &Metrics) {
        match reply {
            Ok(Some(json)) => _ = self.bulk(json),
            Ok(None) => _ = self.nil(),
            Err(error) => self.refuse(error, metrics),
        }
    }

    pub fn refuse(&mut self, error: &Error, metrics: &Metrics) {
        metrics.count_error(error.code);
        match error.exceeded {
            Some(exceeded) => self.error(&format!("{} [{}]", error.code, exceeded.name()), &error.message),
            None => self.error(error.code.name(), &error.message),
        };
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
