//! What a node sends ahead of an MQTT client that it relays, so that the leader knows the client's own address.
//!
//! It is a mark, the length of the address, the address as text, and a signature of those three.

use std::io;

use tokio::io::AsyncReadExt;
use tokio::time::timeout;
use tupled_server::MqttConnection;

use crate::peer::Secret;

/// The head of an empty CONNECT, which the port takes for MQTT and no client sends.
const MARK: [u8; 2] = [0x10, 0];
const HEAD: usize = MARK.len() + 1;
const SIGNATURE: usize = 32;

/// With what the client has sent so far.
pub(super) fn of(secret: &Secret, client: &MqttConnection) -> Vec<u8> {
    let address = client.peer.to_string();
    let signed = [&MARK[..], &[address.len() as u8], address.as_bytes()].concat();
    [&signed, &secret.sign(&signed)[..], &client.received].concat()
}

/// Takes one from the start of a connection, if it is there.
pub(super) async fn receive(secret: &Secret, client: &mut MqttConnection) -> io::Result<()> {
    read_up_to(client, HEAD).await?;
    if !client.received.starts_with(&MARK) {
        return Ok(());
    }
    let end = HEAD + usize::from(client.received[MARK.len()]);
    read_up_to(client, end + SIGNATURE).await?;
    let (signed, signature) = client.received[..end + SIGNATURE].split_at(end);
    let address = str::from_utf8(&signed[HEAD..]).ok().filter(|_| secret.has_signed(signed, signature));
    client.peer = address.and_then(|address| address.parse().ok()).ok_or(io::ErrorKind::PermissionDenied)?;
    client.received.drain(..end + SIGNATURE);
    Ok(())
}

async fn read_up_to(client: &mut MqttConnection, length: usize) -> io::Result<()> {
    let known = client.received.len();
    if known < length {
        client.received.resize(length, 0);
        timeout(client.patience, client.stream.read_exact(&mut client.received[known..])).await??;
    }
    Ok(())
}
