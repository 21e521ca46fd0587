package oci_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	spec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2"
	"oras.land/oras-go/v2/registry/remote"

	"github.com/toolgate/toolgate/host/internal/install/oci"
	"github.com/toolgate/toolgate/host/internal/testkit"
)

// A shelf is one repository of a real registry.
type shelf struct {
	*remote.Repository
	t *testing.T
	// spoil, if set, changes each blob on its way out.
	spoil atomic.Pointer[func([]byte) []byte]
}

func newShelf(t *testing.T) *shelf {
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	s, registry := &shelf{t: t}, testkit.Registry()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if spoil := s.spoil.Load(); spoil != nil && strings.Contains(r.URL.Path, "/blobs/") {
			answer := httptest.NewRecorder()
			registry.ServeHTTP(answer, r)
			w.Header().Set("Content-Length", answer.Header().Get("Content-Length"))
			_, _ = w.Write((*spoil)(answer.Body.Bytes()))
			return
		}
		registry.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	var err error
	s.Repository, err = remote.NewRepository(server.Listener.Addr().String() + "/team/shout")
	testkit.Must(t, err)
	s.PlainHTTP = true
	return s
}

func (s *shelf) open(tag string) *oci.Repository {
	r, err := oci.Open(s.t.Context(), s.Reference.String()+":"+tag, func(string, int64) io.Writer { return io.Discard })
	testkit.Must(s.t, err)
	return r
}

func (s *shelf) resolve(tag string) oci.Artifact {
	artifact, err := s.open(tag).Resolve(s.t.Context())
	testkit.Must(s.t, err)
	return artifact
}

func (s *shelf) blob(mediaType, title string, content []byte) spec.Descriptor {
	what, err := oras.PushBytes(s.t.Context(), s, mediaType, content)
	if testkit.Must(s.t, err); title != "" {
		what.Annotations = map[string]string{spec.AnnotationTitle: title}
	}
	return what
}

func (s *shelf) tag(tag, mediaType string, document map[string]any) spec.Descriptor {
	document["schemaVersion"], document["mediaType"] = 2, mediaType
	encoded, _ := json.Marshal(document)
	what, err := oras.TagBytes(s.t.Context(), s, mediaType, encoded, tag)
	testkit.Must(s.t, err)
	return what
}

func (s *shelf) image(tag string, layers ...spec.Descriptor) spec.Descriptor {
	return s.tag(tag, "application/vnd.docker.distribution.manifest.v2+json", map[string]any{"config": s.blob(spec.MediaTypeImageConfig, "", []byte("{}")), "layers": layers})
}

// layer takes names and contents in turn.
func (s *shelf) layer(files ...string) spec.Descriptor {
	var packed bytes.Buffer
	zipped, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed)
	archive := tar.NewWriter(zipped)
	for i := 0; i < len(files); i += 2 {
		_ = archive.WriteHeader(&tar.Header{Name: files[i], Size: int64(len(files[i+1]))})
		_, _ = io.WriteString(archive, files[i+1])
	}
	_, _ = archive.Close(), zipped.Close()
	return s.blob("application/vnd.docker.image.rootfs.diff.tar.gzip", "", packed.Bytes())
}

func (s *shelf) want(tag, want string) {
	s.t.Helper()
	module, manifest, err := s.open(tag).Pull(s.t.Context(), s.resolve(tag))
	if got := string(module) + "|" + string(manifest); err == nil && got != want || err != nil && !strings.Contains(err.Error(), want) {
		s.t.Errorf("%s gives %.100q, %v; want %q", tag, got, err, want)
	}
}

func TestLayouts(t *testing.T) {
	s := newShelf(t)
	huge := s.blob("application/wasm", "", []byte("x"))
	huge.Size = 1 << 30
	for want, layers := range map[string][]spec.Descriptor{
		"from scratch|":         {s.layer("plugin.wasm", "from scratch")},
		"later|beside":          {s.layer("./plugin.wasm", "earlier", "other.wasm", "other"), s.layer("/plugin.wasm", "later", "plugin.yaml", "beside")},
		"deep|":                 {s.layer("../../app/time.wasm", "deep", "plugin.yaml", "elsewhere")},
		"artifact|":             {s.blob("application/vnd.wasm.content.layer.v1+wasm", "", []byte("artifact"))},
		"by oras|named":         {s.blob(spec.MediaTypeImageLayer, "time.wasm", []byte("by oras")), s.blob(spec.MediaTypeImageLayer, "plugin.yaml", []byte("named"))},
		"it has 2 .wasm files":  {s.layer("a.wasm", "a", "b.wasm", "b")},
		"it has 0 .wasm files":  {s.layer("bin/sh", "shell")},
		"a layer is corrupt":    {s.blob(spec.MediaTypeImageLayerGzip, "", []byte("not gzip"))},
		"push it with gzip":     {s.blob(spec.MediaTypeImageLayerZstd, "", []byte("zstd"))},
		"1073741824 bytes":      {huge},
		"unpacked, it is large": {s.layer("padding", strings.Repeat("0", 81<<20))},
	} {
		s.image("it", layers...)
		s.want("it", want)
	}

	attestation, image := s.image("a", s.layer("provenance", "{}")), s.image("b", s.layer("plugin.wasm", "in an index"))
	attestation.Platform, image.Platform = &spec.Platform{OS: "unknown", Architecture: "unknown"}, &spec.Platform{OS: "linux", Architecture: "amd64"}
	s.tag("index", spec.MediaTypeImageIndex, map[string]any{"manifests": []spec.Descriptor{attestation, image}})
	s.want("index", "in an index|")

	for _, spoil := range []func([]byte) []byte{bytes.ToUpper, func(b []byte) []byte { return b[:3] }} {
		s.image("it", s.blob("application/wasm", "", []byte("module")))
		s.spoil.Store(&spoil)
		s.want("it", "corrupt or cut short")
		s.spoil.Store(nil)
	}
}

func TestASignatureCoversBothFilesAndNoOthers(t *testing.T) {
	s := newShelf(t)
	curve, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	_, edwards, _ := ed25519.GenerateKey(nil)
	primes, _ := rsa.GenerateKey(rand.Reader, 2048)
	stranger, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	push := func(tag, module, manifest string, signer crypto.Signer) string {
		digest, err := s.open(tag).Push(t.Context(), []byte(module), []byte(manifest), signer)
		testkit.Must(t, err)
		return strings.Replace(digest, ":", "-", 1) + ".sig"
	}
	signatures := func(tag string) []oci.Signature {
		all, err := s.open(tag).Signatures(t.Context(), s.resolve(tag).Descriptor)
		testkit.Must(t, err)
		return all
	}
	var signed string
	for _, signer := range []crypto.Signer{curve, edwards, primes, curve} {
		if signed = push("1", "module", "manifest", signer); !oci.SignedBy(signatures("1"), signer.Public()) {
			t.Errorf("a %T does not verify", signer)
		}
	}
	if all := signatures("1"); len(all) != 3 || oci.SignedBy(all, stranger.Public()) {
		t.Errorf("there are %d signatures, or a stranger's verifies", len(all))
	}
	s.want("1", "module|manifest")

	// Whoever controls the registry copies the signatures to other content.
	for _, other := range [][2]string{{"changed", "manifest"}, {"module", "changed"}} {
		_, err := oras.Tag(t.Context(), s, signed, push("1", other[0], other[1], nil))
		if testkit.Must(t, err); signatures("1") != nil {
			t.Errorf("%v is signed", other)
		}
	}
}
