//! Bash opens no listeners or Unix sockets, so these tests use Perl, which comes with git.

use std::net::TcpListener;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};

use crate::kit::*;

fn perl(code: &str) -> String {
    format!("perl -MIO::Socket -e '{code} or die \"refused: $!\"'")
}

#[tokio::test]
async fn the_hosts_network_opens_only_on_request() {
    let (world, listener) = (World::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let connect = format!("echo > /dev/tcp/127.0.0.1/{}", listener.local_addr().unwrap().port());
    fails(&world.sandbox(), &connect, "Connection refused").await;
    passes(&world.sandbox().network(true), &connect).await;
}

#[tokio::test]
async fn the_private_loopback_is_up() {
    let listen = r#"$s = IO::Socket::INET->new(Listen => 1, LocalAddr => "127.0.0.1")"#;
    let script = perl(&format!(r#"{listen}; IO::Socket::INET->new("127.0.0.1:" . $s->sockport)"#));
    passes(&World::new().sandbox(), &script).await;
}

#[tokio::test]
async fn the_hosts_unix_sockets_are_out_of_reach() {
    let world = World::new();
    let name = world.root.path().display().to_string();
    let _by_path = UnixListener::bind(world.workspace.join("stream")).unwrap();
    let _by_name = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
    let _datagrams = UnixDatagram::bind(world.home.join("datagram")).unwrap();
    for attempt in [
        r#"IO::Socket::UNIX->new("stream")"#,
        &format!(r#"IO::Socket::UNIX->new("\0{name}")"#),
        r#"socketpair(A, B, AF_UNIX, SOCK_DGRAM, 0) and send(A, "x", 0, pack_sockaddr_un("../home/datagram"))"#,
    ] {
        world.host(&perl(attempt));
        fails(&world.sandbox(), &perl(attempt), "refused").await;
        fails(&world.sandbox().network(true), &perl(attempt), "refused").await;
    }
    passes(&world.sandbox(), &perl("socketpair(A, B, AF_UNIX, SOCK_STREAM, 0)")).await;
}
