package config

import (
	"crypto/x509"
	"fmt"
)

// ReadRoots returns the system's certificate authorities, and those in a file. A relative name starts at dir.
func ReadRoots(dir, name string) (*x509.CertPool, error) {
	certificates, err := ReadText(dir, name, 4<<20)
	if err != nil {
		return nil, err
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		return nil, fmt.Errorf("the system's certificates cannot be read: %w", err)
	}
	if !roots.AppendCertsFromPEM(certificates) {
		return nil, fmt.Errorf("%s has no certificate; it must be PEM, starting -----BEGIN CERTIFICATE-----", name)
	}
	return roots, nil
}
