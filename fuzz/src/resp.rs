//! Where a connection's input is cut never changes the commands that are read.

// The server keeps these private, and they need nothing else of it.
#[path = "../../crates/server/src/resp/inline.rs"]
mod inline;
#[path = "../../crates/server/src/resp/parser.rs"]
#[allow(dead_code, reason = "only the reading of commands is fuzzed")]
mod parser;

use parser::{Fault, Parser};

pub fn run(input: &[u8]) {
    let whole = read(input, input.len());
    for piece in [1, 7] {
        assert_eq!(read(input, piece), whole);
    }
}

fn read(input: &[u8], piece: usize) -> (Vec<Vec<Vec<u8>>>, Option<Fault>) {
    let (mut parser, mut commands, mut start, mut end) = (Parser::default(), Vec::new(), 0, 0);
    loop {
        match parser.parse(&input[start..end], 2000) {
            Ok(Some(command)) => {
                commands.push(command.name().into_iter().chain(command.arguments()).map(<[u8]>::to_vec).collect());
                start += parser.advance();
            }
            Ok(None) if end == input.len() => return (commands, None),
            Ok(None) => {
                parser.rest();
                end = input.len().min(end + piece);
            }
            Err(fault) => return (commands, Some(fault)),
        }
    }
}

pub fn samples() -> Vec<Vec<u8>> {
    crate::texts::bytes([
        "*4\r\n$5\r\nWRITE\r\n$4\r\nmain\r\n$3\r\njob\r\n$7\r\n{\"n\":1}\r\n*0\r\n*1\r\n$4\r\nPING\r\n",
        "ECHO \"a\\r\\x0ab\" 'it\\'s'\r\n\r\nTAKE main job {}\n",
    ])
}
