//go:build !wasip1

package sdktest

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"time"
)

// intercept starts a proxy that leads every request to the Upstream, so that the plugin
// and its grants keep their real URLs. It returns its URL, and the authority of its certificates.
func (h *Host) intercept() (url string, authority []byte) {
	public, key, err := ed25519.GenerateKey(nil)
	h.must(err)
	root := &x509.Certificate{Subject: pkix.Name{CommonName: "sdktest"}, NotAfter: time.Now().AddDate(0, 0, 1), IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign}
	signed, err := x509.CreateCertificate(rand.Reader, root, root, public, key)
	h.must(err)

	secure := httptest.NewUnstartedServer(h.options.Upstream)
	secure.TLS = &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		leaf, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{DNSNames: []string{hello.ServerName}, NotAfter: root.NotAfter}, root, public, key)
		return &tls.Certificate{Certificate: [][]byte{leaf}, PrivateKey: key}, err
	}}
	secure.StartTLS()
	h.t.Cleanup(secure.Close)

	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodConnect {
			h.options.Upstream.ServeHTTP(w, r)
		} else if err := tunnel(w, r, secure.Listener.Addr().String()); err != nil {
			h.t.Errorf("reach the Upstream: %v", err)
		}
	}))
	h.t.Cleanup(proxy.Close)
	return proxy.URL, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed})
}

func tunnel(w http.ResponseWriter, r *http.Request, address string) error {
	server, err := (&net.Dialer{}).DialContext(r.Context(), "tcp", address)
	if err != nil {
		return err
	}
	defer server.Close()
	client, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return err
	}
	defer client.Close()
	_, err = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
	go func() { _, _ = io.Copy(client, server) }()
	_, _ = io.Copy(server, client)
	return err
}
