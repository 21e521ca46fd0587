package oci

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/secure-systems-lab/go-securesystemslib/encrypted"

	"github.com/toolgate/toolgate/host/internal/config"
)

const encryptedKey = "ENCRYPTED SIGSTORE PRIVATE KEY"

// NewKey returns the two files that "cosign generate-key-pair" would write.
func NewKey(password []byte) (private, public []byte, _ error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	private, privateErr := x509.MarshalPKCS8PrivateKey(key)
	public, publicErr := x509.MarshalPKIXPublicKey(key.Public())
	private, err = encrypted.Encrypt(private, password)
	return pem.EncodeToMemory(&pem.Block{Type: encryptedKey, Bytes: private}), pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: public}), errors.Join(privateErr, publicErr, err)
}

// readPEM returns the last block of a file, since OpenSSL may write a curve's name first.
func readPEM(dir, file string) (*pem.Block, error) {
	text, err := config.ReadText(dir, file, maxDocument)
	last := &pem.Block{}
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if last.Type != "" && last.Type != "EC PARAMETERS" {
			return nil, fmt.Errorf("%s: it has more than one key; give each a file of its own", file)
		}
		last = block
	}
	return last, err
}

// ReadPrivateKey reads one of cosign's keys, or one in PEM that is not encrypted.
func ReadPrivateKey(file string, password func() ([]byte, error)) (crypto.Signer, error) {
	block, err := readPEM("", file)
	if err != nil {
		return nil, err
	}
	if block.Type == encryptedKey || block.Type == "ENCRYPTED COSIGN PRIVATE KEY" {
		given, err := password()
		if err != nil {
			return nil, err
		} else if block.Bytes, err = encrypted.Decrypt(block.Bytes, given); err != nil {
			return nil, fmt.Errorf("%s: the password is wrong, or the file is damaged; type the password, or set COSIGN_PASSWORD", file)
		}
	}
	key, err := x509.ParsePKCS8PrivateKey(block.Bytes)
	if block.Type == "EC PRIVATE KEY" {
		key, err = x509.ParseECPrivateKey(block.Bytes)
	}
	if signer, ok := key.(crypto.Signer); ok && err == nil && algorithmOf(signer.Public()) != 0 {
		return signer, nil
	}
	return nil, fmt.Errorf(`%s: it is not a private key of ECDSA P-256, Ed25519 or RSA; make one with "toolgate keygen"`, file)
}

// ReadPublicKey reads a key in PEM. A relative name starts at dir.
func ReadPublicKey(dir, file string) (crypto.PublicKey, error) {
	block, err := readPEM(dir, file)
	if err != nil {
		return nil, err
	} else if strings.Contains(block.Type, "PRIVATE") {
		return nil, fmt.Errorf("%s: it is a private key; name the public one, which ends in .pub", file)
	} else if key, err := x509.ParsePKIXPublicKey(block.Bytes); err == nil && algorithmOf(key) != 0 {
		return key, nil
	}
	return nil, fmt.Errorf("%s: it is not a public key of ECDSA P-256, Ed25519 or RSA, in PEM", file)
}

func algorithmOf(key crypto.PublicKey) x509.SignatureAlgorithm {
	switch key := key.(type) {
	case *ecdsa.PublicKey:
		if key.Curve == elliptic.P256() {
			return x509.ECDSAWithSHA256
		}
	case *rsa.PublicKey:
		if key.Size() >= 2048/8 {
			return x509.SHA256WithRSA
		}
	case ed25519.PublicKey:
		return x509.PureEd25519
	}
	return x509.UnknownSignatureAlgorithm
}

func signMessage(signer crypto.Signer, message []byte) ([]byte, error) {
	if algorithmOf(signer.Public()) == x509.PureEd25519 {
		return crypto.SignMessage(signer, rand.Reader, message, crypto.Hash(0))
	}
	return crypto.SignMessage(signer, rand.Reader, message, crypto.SHA256)
}

// SignedBy reports whether a key made one of the signatures.
func SignedBy(signatures []Signature, key crypto.PublicKey) bool {
	return slices.ContainsFunc(signatures, func(s Signature) bool {
		return (&x509.Certificate{PublicKey: key}).CheckSignature(algorithmOf(key), s.message, s.value) == nil
	})
}
