package egress

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"time"

	"code.dny.dev/ssrf"

	"github.com/toolgate/toolgate/host/internal/effect/grant"
)

// A Network finds and reaches hosts.
type Network struct {
	Lookup func(ctx context.Context, network, host string) ([]netip.Addr, error)
	Dial   func(ctx context.Context, network, address string) (net.Conn, error)
}

// SystemNetwork is this machine's.
var SystemNetwork = Network{net.DefaultResolver.LookupNetIP, (&net.Dialer{Timeout: 3 * time.Second}).DialContext}

var (
	public = ssrf.New()
	// Carrier-grade NAT space is private for this purpose.
	sharedSpace = netip.MustParsePrefix("100.64.0.0/10")
	// Clouds serve credentials at these addresses, as well as at link-local ones.
	metadata = []netip.Addr{
		netip.MustParseAddr("fd00:ec2::254"), netip.MustParseAddr("fd20:ce::254"),
		netip.MustParseAddr("100.100.100.200"), netip.MustParseAddr("168.63.129.16"),
	}
)

func reachable(address netip.Addr, private bool) bool {
	// Go's resolver may give any IPv4 address in its mapped form.
	address = address.Unmap()
	if slices.Contains(metadata, address.WithZone("")) {
		return false
	}
	return public.SafeAddr(address) == nil || private && (address.IsLoopback() || address.IsPrivate() || sharedSpace.Contains(address))
}

// connect dials the very addresses that it checked, so a second look-up cannot answer differently.
func (n Network) connect(ctx context.Context, network, address string, private bool) (net.Conn, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	addresses, err := n.allowed(ctx, host, private)
	if err != nil {
		return nil, err
	}
	err = errors.New("the host has no address")
	for _, address := range addresses {
		var conn net.Conn
		if conn, err = n.Dial(ctx, network, net.JoinHostPort(address.Unmap().String(), port)); err == nil {
			return conn, nil
		}
	}
	return nil, err
}

// allowed returns a host's addresses, unless one of them may not be reached.
func (n Network) allowed(ctx context.Context, host string, private bool) ([]netip.Addr, error) {
	addresses, err := n.addresses(ctx, host)
	for _, address := range addresses {
		if !reachable(address, private) {
			refusal := &grant.Refusal{Reason: "the host " + host + " has an address that may not be reached"}
			if reachable(address, true) {
				refusal.Remedy = "add private: true to the grant"
			}
			return nil, refusal
		}
	}
	return addresses, err
}

func (n Network) addresses(ctx context.Context, host string) ([]netip.Addr, error) {
	if address, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{address}, nil
	}
	if host == "localhost" {
		return []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}, nil
	}
	return n.Lookup(ctx, "ip", host)
}
