package oci

import (
	"bytes"
	"testing"

	spec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"
)

// Whatever a registry serves, reading it must not panic, nor take more than its room.
func FuzzBlobs(f *testing.F) {
	f.Add([]byte(`{"dsseEnvelope":{"payload":"e30=","signatures":[{"sig":""}]},"critical":{}}`), "", "tar")
	f.Fuzz(func(t *testing.T, blob []byte, name, mediaType string) {
		artifact := content.NewDescriptorFromBytes(spec.MediaTypeImageManifest, nil)
		if inPayload(blob, name, artifact) != nil && !bytes.Contains(blob, []byte(artifact.Digest.Encoded()[:8])) {
			t.Error("a payload counts for a digest that it does not name")
		}
		inBundle(blob, artifact)
		const room = 4096
		found := image{files: map[string][]byte{}, room: room}
		if found.add(name, mediaType, blob) == nil {
			if module, _, _ := found.plugin(); len(module) > max(room, len(blob)) {
				t.Errorf("it gave %d bytes", len(module))
			}
		}
	})
}
