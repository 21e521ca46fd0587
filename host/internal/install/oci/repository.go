// Package oci keeps plugins in OCI registries, with signatures in cosign's forms.
package oci

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	spec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/errdef"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/credentials"
	"oras.land/oras-go/v2/registry/remote/errcode"
	"oras.land/oras-go/v2/registry/remote/retry"
)

// Progress returns where to copy a file of some size as it travels.
type Progress func(name string, size int64) io.Writer

// Patience is how long one file may take to travel.
const Patience = 10 * time.Minute

// A Repository is one in a registry, with a tag or a digest.
type Repository struct {
	remote   *remote.Repository
	progress Progress
}

// IsReference reports whether a text starts with a registry's name.
func IsReference(text string) bool {
	host, _, hasPath := strings.Cut(text, "/")
	return hasPath && (host == "localhost" || strings.ContainsAny(host, ".:") && !strings.HasPrefix(host, "."))
}

// Open uses the credentials that "docker login" keeps.
func Open(ctx context.Context, reference string, progress Progress) (*Repository, error) {
	reference = strings.TrimPrefix(reference, "oci://")
	repository, err := remote.NewRepository(reference)
	if err != nil || !IsReference(reference) {
		return nil, fmt.Errorf("%q is not a reference; write it in lower case, as in registry.example/team/shout:1.0", reference)
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.ResponseHeaderTimeout = time.Minute
	client := &auth.Client{Client: &http.Client{Transport: retry.NewTransport(transport), Timeout: Patience}, Cache: auth.NewCache()}
	client.SetUserAgent("toolgate")
	client.Credential = func(ctx context.Context, host string) (auth.Credential, error) {
		store, err := credentials.NewStoreFromDocker(credentials.StoreOptions{})
		if err != nil {
			return auth.EmptyCredential, fmt.Errorf("read Docker's credentials: %w", err)
		}
		return credentials.Credential(store)(ctx, host)
	}
	repository.Client, repository.ReferrerListMaxPages = client, maxSignatures

	// As with Docker, a registry on this machine may do without TLS.
	host := (&url.URL{Host: repository.Reference.Registry}).Hostname()
	if address, _ := netip.ParseAddr(host); host == "localhost" || address.IsLoopback() {
		probe := &remote.Registry{Client: &http.Client{Transport: transport}, Reference: repository.Reference}
		repository.PlainHTTP = errors.Is(probe.Ping(ctx), http.ErrSchemeMismatch)
	}
	return &Repository{repository, progress}, nil
}

// Name is the registry and the path, with no tag or digest.
func (r *Repository) Name() string {
	return r.remote.Reference.Registry + "/" + r.remote.Reference.Repository
}

// Pinned reports whether the reference has a digest.
func (r *Repository) Pinned() bool { return r.remote.Reference.ValidateReferenceAsDigest() == nil }

// explain names the repository, and what to try.
func (r *Repository) explain(err error) error {
	refusal, _ := errors.AsType[*errcode.ErrorResponse](err)
	switch {
	case err == nil:
		return nil
	case errors.Is(err, auth.ErrBasicCredentialNotFound) || refusal != nil && (refusal.StatusCode == http.StatusUnauthorized || refusal.StatusCode == http.StatusForbidden):
		return fmt.Errorf(`%s: the registry refuses access; check the name, and run "docker login %s": %w`, r.Name(), r.remote.Reference.Registry, err)
	case errors.Is(err, errdef.ErrNotFound):
		return fmt.Errorf("%w; check the name and the tag", err)
	case errors.Is(err, content.ErrMismatchedDigest) || errors.Is(err, io.ErrUnexpectedEOF):
		return fmt.Errorf("%s: what the registry sent is corrupt or cut short: %w", r.Name(), err)
	}
	return fmt.Errorf("%s: %w", r.Name(), err)
}

// maxDocument bounds whatever is not a plugin's own file.
const maxDocument = 1 << 20

// fetch returns content that matches its digest.
func (r *Repository) fetch(ctx context.Context, what spec.Descriptor, limit int64, watcher io.Writer) ([]byte, error) {
	if what.Size > limit {
		return nil, fmt.Errorf("it has a part of %d bytes, which is larger than the limit of %d", what.Size, limit)
	}
	body, err := r.remote.Fetch(ctx, what)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	return content.ReadAll(io.TeeReader(body, watcher), what)
}

// put uploads a blob, unless it is there.
func (r *Repository) put(ctx context.Context, mediaType, name string, blob []byte) (spec.Descriptor, error) {
	what := content.NewDescriptorFromBytes(mediaType, blob)
	var body io.Reader = bytes.NewReader(blob)
	if name != "" {
		what.Annotations = map[string]string{spec.AnnotationTitle: name}
	}
	if there, err := r.remote.Exists(ctx, what); there || err != nil {
		return what, err
	}
	if name != "" {
		body = io.TeeReader(body, r.progress(name, what.Size))
	}
	return what, r.remote.Push(ctx, what, body)
}
