package egress

import (
	"cmp"
	"crypto/x509"
	"net/url"
	"strings"
	"time"

	"golang.org/x/net/http/httpproxy"

	"github.com/toolgate/toolgate/host/internal/config"
)

// An Exit is how requests leave this machine. The zero value goes direct, trusts the system's authorities, and tries each request once.
type Exit struct {
	roots *x509.CertPool
	proxy *url.URL
	// password names a secret.
	password string
	choose   func(*url.URL) (*url.URL, error)

	retries, failures int
	pause             time.Duration
}

// NewExit checks the egress settings. Files are read from dir.
func NewExit(dir string, source config.Egress, report *config.Report) Exit {
	e := Exit{
		password: source.ProxySecret, retries: *cmp.Or(source.Retries, new(defaultRetries)),
		failures: cmp.Or(int(source.Breaker.Failures), defaultFailures), pause: cmp.Or(time.Duration(source.Breaker.Pause), defaultPause),
	}
	if e.retries > maxRetries {
		report.Errorf(source.Place.At("retries"), "a read is tried again at most %d times", maxRetries)
	}
	if source.CA != "" {
		var err error
		if e.roots, err = config.ReadRoots(dir, source.CA); err != nil {
			report.Errorf(source.Place.At("ca"), "%v", err)
		}
	}
	if source.Proxy == "" {
		if source.ProxySecret != "" || source.NoProxy != nil {
			report.Errorf(source.Place, "proxy_secret and no_proxy need a proxy; add one, as in proxy: http://proxy.corp.example:3128")
		}
		return e
	}
	at := source.Place.At("proxy")
	var err error
	if e.proxy, err = url.Parse(source.Proxy); err != nil || defaultPorts[e.proxy.Scheme] == "" || e.proxy.Hostname() == "" || strings.Trim(e.proxy.RequestURI(), "/") != "" {
		report.Errorf(at, "this is not a proxy's URL; write it as in http://proxy.corp.example:3128")
		return e
	}
	if _, inline := e.proxy.User.Password(); inline || (e.proxy.User == nil) != (source.ProxySecret == "") {
		report.Errorf(at, "for a proxy that needs a password, put only the user in its URL, as in http://gate@proxy.corp.example:3128, and name a secret in proxy_secret")
	}
	e.choose = (&httpproxy.Config{HTTPProxy: source.Proxy, HTTPSProxy: source.Proxy, NoProxy: strings.Join(source.NoProxy, ",")}).ProxyFunc()
	return e
}

// proxies is false for loopback, which would be another machine's at the proxy.
func (e Exit) proxies(u *url.URL) bool {
	if e.choose == nil {
		return false
	}
	proxy, _ := e.choose(u) // It fails only under CGI, which is not set.
	return proxy != nil
}

// Guarded reports whether a URL is one on whose way nobody can read or change a request.
func Guarded(text string) bool {
	u, err := url.Parse(text)
	if err != nil {
		return false
	}
	t, err := parseTarget(u, false)
	return err == nil && !t.inTheClear()
}
