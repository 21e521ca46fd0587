package server

import (
	"crypto/tls"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/toolgate/toolgate/host/internal/config"
)

// TLS returns the configuration for a certificate, which is read again when it is renewed.
// It offers only HTTP/1.1, so that a connection is at most one request.
func TLS(dir string, files *config.TLS, log *slog.Logger) (*tls.Config, error) {
	certificate, err := readCertificate(dir, files)
	if err != nil {
		return nil, err
	}
	var mu sync.Mutex
	readAt, failing := time.Now(), false
	return &tls.Config{MinVersion: tls.VersionTLS12, NextProtos: []string{"http/1.1"}, GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		mu.Lock()
		defer mu.Unlock()
		if time.Since(readAt) > time.Second {
			renewed, err := readCertificate(dir, files)
			if err == nil {
				certificate = renewed
			} else if !failing {
				log.Warn("the earlier certificate stays in use", "error", err)
			}
			readAt, failing = time.Now(), err != nil
		}
		return certificate, nil
	}}, nil
}

func readCertificate(dir string, files *config.TLS) (*tls.Certificate, error) {
	const limit = 1 << 20
	chain, chainErr := config.ReadText(dir, files.Cert, limit)
	key, keyErr := config.ReadText(dir, files.Key, limit)
	if err := errors.Join(chainErr, keyErr); err != nil {
		return nil, files.Place.Errorf("%v", err)
	}
	certificate, err := tls.X509KeyPair(chain, key)
	if err != nil {
		return nil, files.Place.Errorf("%s and %s must be a certificate and its key, in PEM with no password: %v", files.Cert, files.Key, err)
	}
	return &certificate, nil
}
