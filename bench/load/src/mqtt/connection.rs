//! A bare MQTT 3.1.1 connection, which reads and writes many packets with one system call.

use anyhow::{Result, ensure};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

const CONNECT: u8 = 0x10;
const CONNACK: u8 = 0x20;
pub const PUBLISH: u8 = 0x30;
pub const PUBACK: u8 = 0x40;
const SUBSCRIBE: u8 = 0x82;
const SUBACK: u8 = 0x90;
const PINGREQ: u8 = 0xc0;
const PINGRESP: u8 = 0xd0;

pub struct Connection {
    stream: TcpStream,
    input: Vec<u8>,
    pub output: Output,
}

#[derive(Default)]
pub struct Output(Vec<u8>);

impl Output {
    pub fn packet(&mut self, header: u8, parts: &[&[u8]]) {
        let mut length: usize = parts.iter().map(|part| part.len()).sum();
        self.0.push(header);
        while length > 127 {
            self.0.push(length as u8 | 128);
            length >>= 7;
        }
        self.0.push(length as u8);
        parts.iter().for_each(|part| self.0.extend_from_slice(part));
    }
}

/// Text with its length in front.
pub fn string(text: &str) -> Vec<u8> {
    [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat()
}

impl Connection {
    pub async fn open(port: u16, id: &str, clean: bool) -> Result<Connection> {
        let stream = TcpStream::connect(("127.0.0.1", port)).await?;
        stream.set_nodelay(true)?;
        let mut connection = Connection { stream, input: Vec::new(), output: Output::default() };
        let (level, flags, keep_alive) = (4, u8::from(clean) << 1, 600u16.to_be_bytes());
        connection.output.packet(CONNECT, &[&string("MQTT"), &[level, flags], &keep_alive, &string(id)]);
        connection.exchange(CONNACK, &[0, 0]).await?;
        Ok(connection)
    }

    pub async fn subscribe(&mut self, filter: &str, qos: u8) -> Result<()> {
        self.output.packet(SUBSCRIBE, &[&[0, 1], &string(filter), &[qos]]);
        self.exchange(SUBACK, &[0, 1, qos]).await
    }

    pub async fn ping(&mut self) -> Result<()> {
        self.output.packet(PINGREQ, &[]);
        self.exchange(PINGRESP, &[]).await
    }

    async fn exchange(&mut self, header: u8, body: &[u8]) -> Result<()> {
        self.send().await?;
        let mut answered = false;
        while !answered {
            self.receive(|got, got_body, _| {
                ensure!((got, got_body) == (header, body), "the broker answered {got:#x} {got_body:?}");
                answered = true;
                Ok(())
            })
            .await?;
        }
        Ok(())
    }

    pub async fn send(&mut self) -> Result<()> {
        self.stream.write_all(&self.output.0).await?;
        self.output.0.clear();
        Ok(())
    }

    /// Reads once, and passes on each whole packet. Cancelling it loses nothing.
    pub async fn receive(&mut self, mut each: impl FnMut(u8, &[u8], &mut Output) -> Result<()>) -> Result<()> {
        self.input.reserve(16 << 10);
        ensure!(self.stream.read_buf(&mut self.input).await? > 0, "the broker hung up");
        let mut rest = &self.input[..];
        while let Some((body, after)) = split(rest) {
            each(rest[0], body, &mut self.output)?;
            rest = after;
        }
        self.input.drain(..self.input.len() - rest.len());
        Ok(())
    }
}

/// The body of the first packet, and what follows it.
fn split(input: &[u8]) -> Option<(&[u8], &[u8])> {
    let mut length = 0;
    for place in 0..4 {
        let byte = *input.get(1 + place)?;
        length |= usize::from(byte & 127) << (7 * place);
        if byte < 128 {
            return input[2 + place..].split_at_checked(length);
        }
    }
    None
}
