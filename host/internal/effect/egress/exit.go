package egress

import (
	"crypto/x509"
	"net/url"
	"strings"

	"golang.org/x/net/http/httpproxy"

	"github.com/toolgate/toolgate/host/internal/config"
)

// An Exit is how requests leave this machine. The zero value goes direct, and trusts the system's authorities.
type Exit struct {
	roots *x509.CertPool
	proxy *url.URL
	// password names a secret.
	password string
	choose   func(*url.URL) (*url.URL, error)
}

// NewExit checks the egress settings. Files are read from dir.
func NewExit(dir string, source config.Egress, report *config.Report) Exit {
	e := Exit{password: source.ProxySecret}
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

// CheckTokenURL reports a URL that a client secret must not be sent to.
func CheckTokenURL(oauth *config.OAuth, report *config.Report) {
	u, err := url.Parse(oauth.TokenURL)
	var t target
	if err == nil {
		t, err = parseTarget(u, false)
	}
	if err != nil || t.inTheClear() {
		report.Errorf(oauth.Place.At("token_url"), "write token_url as in https://login.example.com/oauth/token; only loopback may use http")
	}
}
