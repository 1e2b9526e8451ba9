//! A bare connection that speaks RESP, and the lines of beanstalkd's protocol.

use anyhow::{Context, Result, bail, ensure};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

pub struct Wire {
    stream: TcpStream,
    pub output: Vec<u8>,
    input: Vec<u8>,
    read: usize,
}

impl Wire {
    pub async fn open(port: u16) -> Result<Wire> {
        let stream = TcpStream::connect(("127.0.0.1", port)).await?;
        stream.set_nodelay(true)?;
        Ok(Wire { stream, output: Vec::new(), input: Vec::new(), read: 0 })
    }

    pub async fn open_many(port: u16, count: u64) -> Result<Vec<Wire>> {
        let mut wires = Vec::new();
        for _ in 0..count {
            wires.push(Wire::open(port).await?);
        }
        Ok(wires)
    }

    pub fn header(&mut self, kind: u8, length: usize) {
        self.output.push(kind);
        self.output.extend_from_slice(itoa::Buffer::new().format(length).as_bytes());
        self.output.extend_from_slice(b"\r\n");
    }

    pub fn queue(&mut self, words: &[&str]) {
        self.header(b'*', words.len());
        for word in words {
            self.header(b'$', word.len());
            self.output.extend_from_slice(word.as_bytes());
            self.output.extend_from_slice(b"\r\n");
        }
    }

    pub async fn send(&mut self) -> Result<()> {
        self.stream.write_all(&self.output).await?;
        self.output.clear();
        Ok(())
    }

    /// Sends a command, and gives the whole of its reply.
    pub async fn call(&mut self, words: &[&str]) -> Result<&[u8]> {
        self.queue(words);
        self.send().await?;
        self.reply().await
    }

    /// Fails on an error or a nil, which a benchmark must not count as work.
    pub async fn reply(&mut self) -> Result<&[u8]> {
        let reply = self.next(reply_length).await?;
        if reply.starts_with(b"-") || reply.starts_with(b"$-1") || reply.starts_with(b"*-1") {
            bail!("the server answered {}", reply.escape_ascii());
        }
        Ok(reply)
    }

    pub async fn line(&mut self) -> Result<&str> {
        Ok(str::from_utf8(self.next(line_length).await?)?.trim_end())
    }

    async fn next(&mut self, length: fn(&[u8]) -> Option<usize>) -> Result<&[u8]> {
        loop {
            if let Some(length) = length(&self.input[self.read..]) {
                self.read += length;
                return Ok(&self.input[self.read - length..self.read]);
            }
            self.input.drain(..std::mem::take(&mut self.read));
            self.input.reserve(16 << 10);
            ensure!(self.stream.read_buf(&mut self.input).await? > 0, "the server hung up");
        }
    }
}

fn line_length(input: &[u8]) -> Option<usize> {
    Some(memchr::memchr(b'\n', input)? + 1)
}

fn reply_length(input: &[u8]) -> Option<usize> {
    let header = line_length(input)?;
    let number = || str::from_utf8(&input[1..header - 2]).ok()?.parse::<usize>().ok();
    match input[0] {
        b'$' => number().map_or(Some(header), |length| Some(header + length + 2).filter(|end| *end <= input.len())),
        b'*' => (0..number().unwrap_or(0)).try_fold(header, |at, _| Some(at + reply_length(&input[at..])?)),
        _ => Some(header),
    }
}

/// The text in a reply from just after `before` up to `end`.
pub fn between<'a>(reply: &'a [u8], before: &str, end: u8) -> Result<&'a str> {
    let rest = &reply[memchr::memmem::find(reply, before.as_bytes())
        .with_context(|| format!("no {before} in a reply"))?
        + before.len()..];
    Ok(str::from_utf8(&rest[..memchr::memchr(end, rest).context("a reply is cut short")?])?)
}
