//! Pure judgements: nothing here opens a socket.

use std::net::{IpAddr, Ipv4Addr};

use crate::address::{is_public, literal};
use crate::fetch::Target;
use crate::http::Route;

fn public(host: &str) -> bool {
    is_public(literal(&Target::new(&format!("http://{host}/"), None).unwrap().url).unwrap())
}

#[test]
fn special_addresses_are_not_public() {
    let hosts = "0.0.0.0 0.1.2.3 10.0.0.1 100.64.0.0 100.127.255.255 127.255.0.1 168.63.129.16 169.254.169.254 \
        172.16.0.0 172.31.255.255 192.0.0.192 192.0.2.1 192.168.1.1 198.19.0.1 203.0.113.1 224.0.0.1 240.0.0.1 \
        255.255.255.255 0 127.1 2130706433 0x7f.1 0177.0.0.1 127.0.0.1. %31%32%37.0.0.1 １２７。０。０。１ \
        [::] [::1] [::127.0.0.1] [::ffff:10.0.0.1] [::ffff:0:a00:1] [64:ff9b::a00:1] [64:ff9b:1::1] [100::1] \
        [2001::1] [2001:db8::1] [2002:7f00:1::] [2600::5efe:a00:1] [3fff::1] [fd00::1] [fe80::1] [fec0::1] [ff02::1]";
    for host in hosts.split(' ') {
        assert!(!public(host), "{host}");
    }
}

#[test]
fn their_neighbours_are_public() {
    let hosts = "1.1.1.1 11.0.0.0 100.63.255.255 100.128.0.0 172.15.255.255 172.32.0.0 192.0.1.1 198.20.0.0 \
        223.255.255.255 [2606:4700::1111] [2001:4860::8888] [::ffff:8.8.8.8] [64:ff9b::808:808]";
    for host in hosts.split(' ') {
        assert!(public(host), "{host}");
    }
}

#[test]
fn spelling_never_changes_the_judgement() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..2000 {
        let bits = random.u32(..);
        let (address, high, low) = (Ipv4Addr::from(bits), bits >> 16, bits & 0xffff);
        let numbers = [format!("{bits}"), format!("{bits:#x}"), format!("0{bits:o}")];
        let carried =
            [format!("[::ffff:{address}]"), format!("[64:ff9b::{address}]"), format!("[2002:{high:x}:{low:x}::1]")];
        for host in numbers.iter().chain(&carried) {
            assert_eq!(public(host), is_public(IpAddr::V4(address)), "{host}");
        }
    }
}

#[test]
fn hosts_are_spelled_as_rules_name_them() {
    for (url, host, port) in [
        ("HTTPS://Docs.Example./a#b", "docs.example", 443),
        (" http://bücher.example:81 ", "xn--bcher-kva.example", 81),
        ("http://[0:0::1]/", "[::1]", 80),
    ] {
        let target = Target::new(url, None).unwrap();
        assert_eq!((target.host.as_str(), target.port), (host, port));
    }
}

#[test]
fn other_urls_are_refused() {
    for url in [
        "file:///a",
        "ftp://a.example",
        "a.example/b",
        "",
        "http://me:secret@a.example",
        "http://*.example",
        "http://a'b",
    ] {
        assert!(Target::new(url, None).is_err_and(|error| !error.contains("secret")), "{url}");
    }
}

#[test]
fn only_this_machine_skips_the_proxy_among_trusted_hosts() {
    let route = |host: &str| Route::trusted(&format!("http://{host}").parse().unwrap());
    assert_eq!(["localhost.", "app.localhost", "127.0.0.2", "[::1]"].map(route), [Route::Loopback; 4]);
    assert_eq!(["localhost.example", "10.0.0.1"].map(route), [Route::Trusted; 2]);
}
