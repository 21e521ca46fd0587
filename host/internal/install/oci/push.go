package oci

import (
	"bytes"
	"context"
	"crypto"
	"encoding/json"
	"errors"

	spec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"

	"github.com/toolgate/toolgate/host/internal/config"
)

// The first two are those of the CNCF's layout for Wasm artifacts.
const (
	configType   = "application/vnd.wasm.config.v0+json"
	moduleType   = "application/wasm"
	manifestType = "application/vnd.toolgate.plugin.v1+yaml"
)

// Push uploads a plugin, and returns the digest that covers both its files. The same files
// always have the same one. The tag moves last, so that it never names what is not signed yet.
func (r *Repository) Push(ctx context.Context, module, manifest []byte, signer crypto.Signer) (digest string, err error) {
	if r.Pinned() {
		return "", errors.New("a push goes to a tag, and not to a digest")
	}
	defer func() { err = r.explain(err) }()
	moduleLayer, err := r.put(ctx, moduleType, config.ModuleFile, module)
	if err != nil {
		return "", err
	}
	manifestLayer, err := r.put(ctx, manifestType, config.ManifestFile, manifest)
	if err != nil {
		return "", err
	}
	artifact, encoded, err := r.pack(ctx, configType, map[string]any{
		"architecture": "wasm", "os": "wasip1", "layerDigests": []any{moduleLayer.Digest, manifestLayer.Digest},
	}, moduleLayer, manifestLayer)
	if err == nil {
		err = r.remote.Push(ctx, artifact, bytes.NewReader(encoded))
	}
	if err == nil && signer != nil {
		err = r.sign(ctx, artifact, signer)
	}
	if err != nil {
		return "", err
	}
	return artifact.Digest.String(), r.remote.PushReference(ctx, artifact, bytes.NewReader(encoded), r.remote.Reference.ReferenceOrDefault())
}

// pack uploads a config, and returns the manifest of that and some layers.
func (r *Repository) pack(ctx context.Context, mediaType string, settings any, layers ...spec.Descriptor) (what spec.Descriptor, encoded []byte, err error) {
	manifest := spec.Manifest{SchemaVersion: 2, MediaType: spec.MediaTypeImageManifest, Layers: layers}
	if encoded, err = json.Marshal(settings); err == nil {
		manifest.Config, err = r.put(ctx, mediaType, "", encoded)
	}
	if err == nil {
		encoded, err = json.Marshal(manifest)
	}
	return content.NewDescriptorFromBytes(manifest.MediaType, encoded), encoded, err
}
