package oci

import (
	"bytes"
	"context"
	"crypto"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"

	spec "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/secure-systems-lab/go-securesystemslib/dsse"
	"oras.land/oras-go/v2/errdef"
)

// Cosign has two forms. One is a payload under a tag that is made of the digest, which
// cosign 2 and 3 both read. The other is a Sigstore bundle that refers to the digest.
const (
	payloadType  = "application/vnd.dev.cosign.simplesigning.v1+json"
	signatureKey = "dev.cosignproject.cosign/signature"
	claimType    = "cosign container image signature"

	bundleType    = "application/vnd.dev.sigstore.bundle"
	statementType = "application/vnd.in-toto+json"
	predicateType = "https://sigstore.dev/cosign/sign/v1"
)

const maxSignatures = 100

type payload struct {
	Critical struct {
		Identity struct {
			Reference string `json:"docker-reference"`
		} `json:"identity"`
		Image struct {
			Digest string `json:"docker-manifest-digest"`
		} `json:"image"`
		Type string `json:"type"`
	} `json:"critical"`
	Optional any `json:"optional"`
}

// A Signature is one over a message that names an artifact's digest.
type Signature struct{ message, value []byte }

// Signatures returns those that are about the artifact, whoever made them.
func (r *Repository) Signatures(ctx context.Context, artifact spec.Descriptor) ([]Signature, error) {
	layers, err := r.tagged(ctx, artifact)
	if err == nil {
		layers, err = r.appendBundles(ctx, artifact, layers)
	}
	if err != nil {
		return nil, r.explain(err)
	}
	var all []Signature
	for _, layer := range layers[:min(len(layers), maxSignatures)] {
		if layer.Size > maxDocument || layer.MediaType != payloadType && !strings.HasPrefix(layer.MediaType, bundleType) {
			continue
		}
		blob, err := r.fetch(ctx, layer, maxDocument, io.Discard)
		if err != nil {
			return nil, r.explain(err)
		}
		if layer.MediaType == payloadType {
			all = append(all, inPayload(blob, layer.Annotations[signatureKey], artifact)...)
		} else {
			all = append(all, inBundle(blob, artifact)...)
		}
	}
	return all, nil
}

func signatureTag(artifact spec.Descriptor) string {
	return strings.Replace(artifact.Digest.String(), ":", "-", 1) + ".sig"
}

func (r *Repository) tagged(ctx context.Context, artifact spec.Descriptor) ([]spec.Descriptor, error) {
	signatures, err := r.resolve(ctx, signatureTag(artifact))
	if errors.Is(err, errdef.ErrNotFound) {
		return nil, nil
	}
	return signatures.Layers, err
}

var errEnough = errors.New("enough referrers were read")

func (r *Repository) appendBundles(ctx context.Context, artifact spec.Descriptor, layers []spec.Descriptor) ([]spec.Descriptor, error) {
	read := 0
	// Some registries list a bundle under another type, so none is asked for.
	err := r.remote.Referrers(ctx, artifact, "", func(referrers []spec.Descriptor) error {
		for _, referrer := range referrers {
			if read++; read > maxSignatures {
				return errEnough
			}
			found, err := r.resolve(ctx, referrer.Digest.String())
			if err != nil && !errors.Is(err, errdef.ErrNotFound) {
				return err
			}
			layers = append(layers, found.Layers...)
		}
		return nil
	})
	if errors.Is(err, errEnough) {
		err = nil
	}
	return layers, err
}

func inPayload(message []byte, signature string, artifact spec.Descriptor) []Signature {
	var p payload
	value, err := base64.StdEncoding.DecodeString(signature)
	if errors.Join(err, json.Unmarshal(message, &p)) != nil || p.Critical.Type != claimType || p.Critical.Image.Digest != artifact.Digest.String() {
		return nil
	}
	return []Signature{{message, value}}
}

func inBundle(blob []byte, artifact spec.Descriptor) (signatures []Signature) {
	var bundle struct {
		Envelope struct {
			Payload     []byte
			PayloadType string
			Signatures  []struct{ Sig []byte }
		} `json:"dsseEnvelope"`
	}
	type subject struct{ Digest map[string]string }
	var statement struct {
		PredicateType string
		Subject       []subject
	}
	envelope := &bundle.Envelope
	if json.Unmarshal(blob, &bundle) != nil || json.Unmarshal(envelope.Payload, &statement) != nil {
		return nil
	}
	// Any other attestation, such as a scan's report, is no word that the artifact should be trusted.
	if envelope.PayloadType != statementType || statement.PredicateType != predicateType || !slices.ContainsFunc(statement.Subject, func(s subject) bool {
		return s.Digest[artifact.Digest.Algorithm().String()] == artifact.Digest.Encoded()
	}) {
		return nil
	}
	message := dsse.PAE(envelope.PayloadType, envelope.Payload)
	for _, s := range envelope.Signatures[:min(len(envelope.Signatures), maxSignatures)] {
		signatures = append(signatures, Signature{message, s.Sig})
	}
	return signatures
}

// sign adds a signature to those that are there.
func (r *Repository) sign(ctx context.Context, artifact spec.Descriptor, signer crypto.Signer) error {
	var p payload
	p.Critical.Identity.Reference, p.Critical.Image.Digest, p.Critical.Type = r.Name(), artifact.Digest.String(), claimType
	message, err := json.Marshal(p)
	if err != nil {
		return err
	}
	layers, err := r.tagged(ctx, artifact)
	if err != nil || slices.ContainsFunc(layers, func(layer spec.Descriptor) bool {
		return SignedBy(inPayload(message, layer.Annotations[signatureKey], artifact), signer.Public())
	}) {
		return err
	}
	layer, err := r.put(ctx, payloadType, "", message)
	value, signErr := signMessage(signer, message)
	if err := errors.Join(err, signErr); err != nil {
		return err
	}
	layer.Annotations = map[string]string{signatureKey: base64.StdEncoding.EncodeToString(value)}
	layers = append(layers, layer)
	settings := spec.Image{RootFS: spec.RootFS{Type: "layers"}}
	for _, layer := range layers {
		settings.RootFS.DiffIDs = append(settings.RootFS.DiffIDs, layer.Digest)
	}
	what, encoded, err := r.pack(ctx, spec.MediaTypeImageConfig, settings, layers...)
	if err != nil {
		return err
	}
	return r.remote.PushReference(ctx, what, bytes.NewReader(encoded), signatureTag(artifact))
}
