//! The PROXY protocol, in which a load balancer begins each connection with its client's address.

use std::net::IpAddr;

use ppp::{v1, v2};
use tokio::io::{AsyncRead, AsyncReadExt};

/// The shortest header of version 1, and one byte short of version 2's fixed part.
const LEAST_BYTES: usize = 15;
const V1_BYTES: usize = 107;

/// Reads a header of either version, and not a byte more. Returns the client's address, which is `proxy` itself for the
/// load balancer's own health checks, and `None` if there is no header.
pub async fn read_client(connection: &mut (impl AsyncRead + Unpin), proxy: IpAddr) -> Option<IpAddr> {
    let mut header = vec![0; LEAST_BYTES];
    connection.read_exact(&mut header).await.ok()?;
    if header.starts_with(v2::PROTOCOL_PREFIX) {
        header.push(connection.read_u8().await.ok()?);
        let length = u16::from_be_bytes(*header.last_chunk()?);
        connection.take(length.into()).read_to_end(&mut header).await.ok()?;
        let header = v2::Header::try_from(&header[..]).ok()?;
        return Some(match (header.command, header.addresses) {
            (v2::Command::Proxy, v2::Addresses::IPv4(addresses)) => addresses.source_address.into(),
            (v2::Command::Proxy, v2::Addresses::IPv6(addresses)) => addresses.source_address.into(),
            _ => proxy,
        });
    }
    while header.starts_with(v1::PROTOCOL_PREFIX.as_bytes())
        && !header.ends_with(b"\r\n")
        && header.len() < V1_BYTES
    {
        header.push(connection.read_u8().await.ok()?);
    }
    Some(match v1::Header::try_from(&header[..]).ok()?.addresses {
        v1::Addresses::Tcp4(addresses) => addresses.source_address.into(),
        v1::Addresses::Tcp6(addresses) => addresses.source_address.into(),
        v1::Addresses::Unknown => proxy,
    })
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn a_header_of_either_version_gives_the_client_and_leaves_what_follows() {
        let second = |rest: &[u8]| [v2::PROTOCOL_PREFIX, rest].concat();
        for (header, client) in [
            (b"PROXY TCP4 192.0.2.7 10.0.0.1 50000 7420\r\n".to_vec(), Some("192.0.2.7")),
            (b"PROXY TCP6 2001:db8::7 ::1 50000 7420\r\n".to_vec(), Some("2001:db8::7")),
            (b"PROXY UNKNOWN\r\n".to_vec(), Some("10.0.0.9")),
            // With a field of its own after the addresses, as cloud load balancers send.
            (
                second(&[0x21, 0x11, 0, 16, 192, 0, 2, 7, 10, 0, 0, 1, 1, 1, 1, 1, 0xea, 0, 1, 9]),
                Some("192.0.2.7"),
            ),
            (second(&[0x20, 0, 0, 0]), Some("10.0.0.9")),
            (second(&[0x21, 0x11, 0xff, 0xff]), None),
            (b"GET / HTTP/1.1\r\n".to_vec(), None),
            ([&b"PROXY TCP4 "[..], &[b'1'; 200]].concat(), None),
        ] {
            let sent = [&header[..], b"next"].concat();
            let mut rest = &sent[..];
            let read = read_client(&mut rest, [10, 0, 0, 9].into()).now_or_never().unwrap();
            assert_eq!(read.map(|address| address.to_string()).as_deref(), client);
            assert!(client.is_none() || rest == b"next");
        }
    }
}
