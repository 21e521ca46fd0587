// Package remote is the HTTP client of the extensions that send a credential.
package remote

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"time"

	"github.com/toolgate/toolgate/host/extension"
	"github.com/toolgate/toolgate/host/internal/config"
)

// CheckURL refuses an address, at a config's key, to which a credential would go in the clear.
func CheckURL(address, key string) error {
	if u, err := url.Parse(address); err == nil && u.Hostname() != "" && u.User == nil {
		ip, _ := netip.ParseAddr(u.Hostname())
		if u.Scheme == "https" || u.Scheme == "http" && (ip.IsLoopback() || u.Hostname() == "localhost") {
			return nil
		}
	}
	return extension.Invalid("write it as in https://service.corp.example, with no user or password; only loopback may use http", key)
}

// A Client uses no proxy and follows no redirect, since either would take the credential elsewhere.
type Client struct{ client http.Client }

// NewClient trusts the certificates in the file ca, if one is named, besides the system's.
func NewClient(ca string) (*Client, error) {
	transport := &http.Transport{ForceAttemptHTTP2: true, IdleConnTimeout: time.Minute}
	if ca != "" {
		roots, err := config.ReadRoots("", ca)
		if err != nil {
			return nil, extension.Invalid(err.Error(), "ca")
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: roots}
	}
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &Client{http.Client{Transport: transport, CheckRedirect: stay}}, nil
}

// Do sends a request. Its error leaves out the URL, whose path or query may be a credential.
func (c *Client) Do(request *http.Request) (*http.Response, error) {
	response, err := c.client.Do(request) //nolint:gosec // The operator names the address.
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return nil, fmt.Errorf("no answer from %s: %w", request.URL.Host, failed.Err)
	}
	return response, err
}
