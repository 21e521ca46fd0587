package egress

import (
	"crypto/tls"
	"crypto/x509"
)

// Trust makes the client accept a test server's certificate.
func (c *Client) Trust(certificate *x509.Certificate) {
	roots := x509.NewCertPool()
	roots.AddCert(certificate)
	for _, transport := range c.transports {
		transport.TLSClientConfig = &tls.Config{RootCAs: roots}
	}
}
