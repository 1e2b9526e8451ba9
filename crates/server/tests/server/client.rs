//! Just enough of a RESP and HTTP client to send exactly the bytes that a test means to.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use serde_json::Value;

pub struct Peer<S = TcpStream> {
    pub stream: BufReader<S>,
}

pub fn encode(words: &[&str]) -> String {
    let bulks: String = words.iter().map(|word| format!("${}\r\n{word}\r\n", word.len())).collect();
    format!("*{}\r\n{bulks}", words.len())
}

/// A command whose words are separated by spaces.
pub fn command(line: &str) -> String {
    encode(&line.split(' ').collect::<Vec<_>>())
}

#[track_caller]
pub fn parse(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|_| panic!("not JSON: {text}"))
}

#[track_caller]
pub fn assert_starts(text: impl AsRef<str>, start: &str) {
    assert!(text.as_ref().starts_with(start), "{:?} does not start with {start:?}", text.as_ref());
}

#[track_caller]
pub fn assert_contains(text: impl AsRef<str>, part: &str) {
    assert!(text.as_ref().contains(part), "{:?} lacks {part:?}", text.as_ref());
}

impl<S: Read + Write> Peer<S> {
    pub fn new(stream: S) -> Peer<S> {
        Peer { stream: BufReader::new(stream) }
    }

    pub fn send_raw(&mut self, bytes: impl AsRef<[u8]>) {
        self.stream.get_mut().write_all(bytes.as_ref()).unwrap();
        self.stream.get_mut().flush().unwrap();
    }

    /// Sends commands in one write.
    pub fn send(&mut self, lines: &[&str]) {
        self.send_raw(lines.iter().map(|line| command(line)).collect::<String>());
    }

    pub fn ask(&mut self, line: &str) -> String {
        self.send(&[line]);
        self.reply()
    }

    #[track_caller]
    pub fn json(&mut self, line: &str) -> Value {
        parse(&self.ask(line))
    }

    pub fn line(&mut self) -> String {
        let mut line = String::new();
        assert!(self.stream.read_line(&mut line).unwrap() > 0, "the server closed the connection");
        line.trim_end_matches(['\r', '\n']).to_owned()
    }

    fn bytes(&mut self, length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        self.stream.read_exact(&mut bytes).unwrap();
        bytes
    }

    /// A bulk string's text, `[…]` for an array, `{…}` for a map, and any other reply as it was sent.
    pub fn reply(&mut self) -> String {
        let line = self.line();
        let mut elements = |count| (0..count).map(|_| self.reply()).collect::<Vec<_>>().join(" ");
        match (&line[..1], line[1..].parse::<usize>()) {
            ("*", Ok(count)) => format!("[{}]", elements(count)),
            ("%", Ok(count)) => format!("{{{}}}", elements(2 * count)),
            ("$", Ok(length)) => {
                let text = String::from_utf8(self.bytes(length)).unwrap();
                assert_eq!(self.line(), "");
                text
            }
            _ => line,
        }
    }

    /// All that comes until the server closes the connection.
    pub fn rest(&mut self) -> String {
        let mut rest = Vec::new();
        self.stream.read_to_end(&mut rest).unwrap();
        String::from_utf8_lossy(&rest).into()
    }

    pub fn send_request(&mut self, line: &str, headers: &[&str], body: &str) {
        let host = if headers.iter().any(|header| header.starts_with("Host:")) { "" } else { "Host: localhost\r\n" };
        let headers: String = headers.iter().map(|header| format!("{header}\r\n")).collect();
        self.send_raw(format!("{line} HTTP/1.1\r\n{host}{headers}Content-Length: {}\r\n\r\n{body}", body.len()));
    }

    /// Reads the body too, unless it is a stream of events.
    pub fn response(&mut self) -> Response {
        let status = self.line().split(' ').nth(1).unwrap().parse().unwrap();
        let headers = std::iter::repeat_with(|| self.line()).take_while(|line| !line.is_empty()).collect();
        let mut response = Response { status, headers, body: Vec::new() };
        if let Some(length) = response.header("content-length") {
            response.body = self.bytes(length.parse().unwrap());
        } else if response.header("transfer-encoding").is_some()
            && response.header("content-type") != Some("text/event-stream")
        {
            response.body = std::iter::from_fn(|| self.chunk()).flatten().collect();
        }
        response
    }

    pub fn chunk(&mut self) -> Option<Vec<u8>> {
        let length = usize::from_str_radix(&self.line(), 16).unwrap();
        let chunk = self.bytes(length);
        self.line();
        (length > 0).then_some(chunk)
    }

    /// Reads a stream of events until it has held `mark`.
    pub fn events_until(&mut self, mark: &str) -> String {
        let mut text = String::new();
        while !text.contains(mark) {
            text += &String::from_utf8(self.chunk().expect("the stream ended")).unwrap();
        }
        text
    }
}

pub struct Response {
    pub status: u16,
    headers: Vec<String>,
    pub body: Vec<u8>,
}

impl Response {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        parse(&self.text())
    }

    #[track_caller]
    pub fn assert_refused(&self, status: u16, code: &str) {
        assert_eq!((self.status, self.json()["error"]["code"].as_str()), (status, Some(code)), "{}", self.text());
    }
}
