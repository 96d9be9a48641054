//! Kubernetes' functions for IP addresses and ranges.

use std::net::{IpAddr, Ipv4Addr};

use cel::Value;
use ipnet::IpNet;

use super::{Args, Kind, Library};

pub(super) fn add(library: &mut Library) {
    library.ours("ip(string) -> ip", |args| ip(args, 0).map(ip_value));
    library.ours("isIP(string) -> bool", |args| Some(Value::Bool(ip(args, 0).is_some())));
    library.ours("ip.isCanonical(string) -> bool", |args| Some(Value::Bool(ip(args, 0)?.to_string() == args.text(0))));
    library.ours("string(ip) -> string", |args| Some(ip(args, 0)?.to_string().into()));
    library.ours(".family(ip) -> int", |args| Some(Value::Int(if ip(args, 0)?.is_ipv4() { 4 } else { 6 })));
    library.ours(".isUnspecified(ip) -> bool", |args| Some(Value::Bool(ip(args, 0)?.is_unspecified())));
    library.ours(".isLoopback(ip) -> bool", |args| Some(Value::Bool(ip(args, 0)?.is_loopback())));
    library.ours(".isLinkLocalUnicast(ip) -> bool", |args| Some(Value::Bool(is_link_local_unicast(ip(args, 0)?))));
    library.ours(".isLinkLocalMulticast(ip) -> bool", |args| Some(Value::Bool(is_link_local_multicast(ip(args, 0)?))));
    library.ours(".isGlobalUnicast(ip) -> bool", |args| Some(Value::Bool(is_global_unicast(ip(args, 0)?))));

    library.ours("cidr(string) -> cidr", |args| cidr(args, 0).map(cidr_value));
    library.ours("isCIDR(string) -> bool", |args| Some(Value::Bool(cidr(args, 0).is_some())));
    library.ours("string(cidr) -> string", |args| Some(cidr(args, 0)?.to_string().into()));
    library.ours(".ip(cidr) -> ip", |args| Some(ip_value(cidr(args, 0)?.addr())));
    library.ours(".masked(cidr) -> cidr", |args| Some(cidr_value(cidr(args, 0)?.trunc())));
    library.ours(".prefixLength(cidr) -> int", |args| Some(Value::Int(cidr(args, 0)?.prefix_len().into())));
    for signature in [".containsIP(cidr, ip) -> bool", ".containsIP(cidr, string) -> bool"] {
        library.ours(signature, |args| Some(Value::Bool(cidr(args, 0)?.contains(&ip(args, 1)?))));
    }
    for signature in [".containsCIDR(cidr, cidr) -> bool", ".containsCIDR(cidr, string) -> bool"] {
        library.ours(signature, |args| Some(Value::Bool(cidr(args, 0)?.contains(&cidr(args, 1)?))));
    }
}

/// An argument that is an address, or text that spells one.
fn ip(args: Args, place: usize) -> Option<IpAddr> {
    if let Some(Kind::Ip(address)) = args.parsed(place) { Some(*address) } else { parse_ip(args.text(place)) }
}

/// Kubernetes refuses an IPv4 address in IPv6's form, which programs read in different ways.
fn parse_ip(text: &str) -> Option<IpAddr> {
    text.parse().ok().filter(|address: &IpAddr| address.to_canonical() == *address)
}

/// An argument that is a range, or text that spells one.
fn cidr(args: Args, place: usize) -> Option<IpNet> {
    if let Some(Kind::Cidr(range)) = args.parsed(place) {
        return Some(*range);
    }
    // `IpNet` by itself would take leading zeros.
    let (address, written_length) = args.text(place).split_once('/')?;
    let length = written_length.parse().ok().filter(|length: &u8| length.to_string() == written_length)?;
    IpNet::new(parse_ip(address)?, length).ok()
}

fn ip_value(address: IpAddr) -> Value {
    Kind::Ip(address).written_as(address.to_string())
}

fn cidr_value(range: IpNet) -> Value {
    Kind::Cidr(range).written_as(range.to_string())
}

fn is_link_local_unicast(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    }
}

fn is_link_local_multicast(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => address.octets().starts_with(&[224, 0, 0]),
        IpAddr::V6(address) => address.segments()[0] & 0xff0f == 0xff02,
    }
}

/// As in Go, private addresses count.
fn is_global_unicast(address: IpAddr) -> bool {
    let is_special = address.is_unspecified() || address.is_loopback() || address == Ipv4Addr::BROADCAST;
    !is_special && !address.is_multicast() && !is_link_local_unicast(address)
}
