package egress

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"time"

	"github.com/toolgate/toolgate/host/internal/effect/grant"
	"github.com/toolgate/toolgate/host/internal/secret"
)

// A Client holds the connections that all calls share. It keeps no cookies.
type Client struct {
	network    Network
	exit       Exit
	transports map[route]*http.Transport
	secrets    *secret.Secrets
	inbox      Inbox
	breakers   breakers
}

// A route is a kind of connection. Each has a pool of its own.
type route struct {
	private, proxied bool
	// single is a new HTTP/1 connection for one request, on which Go retries nothing.
	single bool
}

// NewClient returns a Client.
func NewClient(network Network, exit Exit, secrets *secret.Secrets, inbox Inbox) *Client {
	c := &Client{network, exit, map[route]*http.Transport{}, secrets, inbox, breakers{limit: exit.failures, pause: exit.pause, failing: map[upstream]*breaker{}}}
	for _, r := range []route{{}, {private: true}, {proxied: true}} {
		for _, r.single = range []bool{false, true} {
			c.transports[r] = c.newTransport(r)
		}
	}
	return c
}

// newTransport uses no proxy from the environment.
func (c *Client) newTransport(r route) *http.Transport {
	t := &http.Transport{
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			return c.network.connect(ctx, network, address, r.private)
		},
		TLSClientConfig:        &tls.Config{RootCAs: c.exit.roots},
		ForceAttemptHTTP2:      !r.single,
		DisableKeepAlives:      r.single,
		MaxIdleConns:           256,
		MaxIdleConnsPerHost:    32,
		IdleConnTimeout:        30 * time.Second,
		TLSHandshakeTimeout:    10 * time.Second,
		MaxResponseHeaderBytes: 64 << 10,
	}
	if r.proxied {
		// This one dials only the operator's own proxy, wherever that is.
		t.DialContext, t.Proxy = c.network.Dial, c.proxy
	}
	return t
}

func (c *Client) proxy(r *http.Request) (*url.URL, error) {
	proxy := *c.exit.proxy
	if c.exit.password == "" {
		return &proxy, nil
	}
	password, err := c.secrets.Get(r.Context(), c.exit.password)
	proxy.User = url.UserPassword(proxy.User.Username(), password)
	return &proxy, err
}

func (c *Client) roundTrip(r *http.Request, way route, trace *httptrace.ClientTrace) (*http.Response, error) {
	if c.exit.proxies(r.URL) {
		// The proxy makes the connection, so all that can be checked is what the name
		// means here. Where it means nothing, only a certificate can vouch for the host.
		_, err := c.network.allowed(r.Context(), r.URL.Hostname(), way.private)
		if _, refused := errors.AsType[*grant.Refusal](err); refused || err != nil && r.URL.Scheme != "https" {
			return nil, err
		}
		way.private, way.proxied = false, true
	}
	return c.transports[way].RoundTrip(r.WithContext(httptrace.WithClientTrace(r.Context(), trace)))
}

// RoundTrip makes a request of the host's own, to a URL that the operator wrote or that such a one leads to.
func (c *Client) RoundTrip(r *http.Request) (*http.Response, error) {
	if !Guarded(r.URL.String()) {
		return nil, errors.New("only loopback may be reached without https")
	}
	return c.roundTrip(r, route{private: true}, &httptrace.ClientTrace{})
}

// Close drops idle connections.
func (c *Client) Close() {
	for _, transport := range c.transports {
		transport.CloseIdleConnections()
	}
}
