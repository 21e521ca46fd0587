package install

import (
	"bytes"
	"context"
	"crypto"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/capabilities"
	"github.com/toolgate/toolgate/host/internal/config"
	"github.com/toolgate/toolgate/host/internal/install/oci"
)

// fromRegistry downloads nothing of a plugin until a key or a digest has vouched for it.
func (r Request) fromRegistry(ctx context.Context, trusted []config.TrustedKey) (*source, error) {
	repository, err := oci.Open(ctx, r.Source, r.Progress)
	if err != nil {
		return nil, err
	}
	artifact, err := repository.Resolve(ctx)
	if err != nil {
		return nil, err
	}
	s := &source{name: path.Base(repository.Name()), Source: repository.Name(), Digest: artifact.Digest.String(), Isolation: config.InWorker}
	if s.Signer, err = r.vouch(ctx, repository, artifact, trusted); err != nil {
		return nil, err
	}
	var manifest []byte
	if s.module, manifest, err = repository.Pull(ctx, artifact); err != nil || manifest == nil {
		return s, err
	}
	file := s.Source + ": " + config.ManifestFile
	if manifest, err = config.Text(file, bytes.NewReader(manifest), config.MaxYAMLBytes); err != nil {
		return nil, err
	}
	return s, s.parseManifest(file, manifest)
}

// vouch returns the key that signed an artifact, or "" if its digest must do.
func (r Request) vouch(ctx context.Context, repository *oci.Repository, artifact oci.Artifact, trusted []config.TrustedKey) (string, error) {
	dir, pinned := r.Dir, repository.Pinned()
	if r.Key != "" {
		dir, pinned, trusted = "", false, []config.TrustedKey{{Key: r.Key}}
	}
	trusted = slices.DeleteFunc(slices.Clone(trusted), func(k config.TrustedKey) bool {
		return k.For != nil && !slices.ContainsFunc(k.For, func(prefix string) bool {
			return strings.HasPrefix(repository.Name()+"/", strings.TrimRight(prefix, "/*")+"/")
		})
	})
	if pinned && len(trusted) == 0 {
		return "", nil
	}
	signatures, err := repository.Signatures(ctx, artifact.Descriptor)
	if err != nil {
		return "", err
	}
	for _, k := range trusted {
		if key, err := oci.ReadPublicKey(dir, k.Key); err != nil || oci.SignedBy(signatures, key) {
			return filepath.Base(k.Key), err
		}
	}
	fault := "is not signed"
	if signatures != nil {
		fault = "is signed, but not by a key that is trusted for it"
	}
	switch {
	case pinned:
		return "", nil
	case r.Key != "":
		return "", fmt.Errorf("%s has no signature by %s, so nothing was added", r.Source, r.Key)
	}
	return "", fmt.Errorf("%s %s, so nothing was added; put its publisher's public key under trusted_keys in %s, or, if you have checked this digest, add %s@%s",
		r.Source, fault, config.SettingsFile, repository.Name(), artifact.Digest)
}

// Push publishes a plugin of the workspace, and returns its reference by digest. signer may be nil.
func Push(ctx context.Context, dir, name, reference string, signer crypto.Signer, progress oci.Progress) (string, error) {
	var s source
	folder := filepath.Join(dir, config.PluginsDir, name)
	if err := s.readFolder(folder); err != nil {
		return "", err
	}
	if pin, pinned := config.ReadLock(dir, &config.Report{}).Plugins[name]; pinned && s.manifest != nil && pin.Files != (config.Files{Module: capabilities.Digest(s.module), Manifest: s.manifest.Digest}) {
		return "", fmt.Errorf("the files of %s are not those in %s, so it was not pushed", name, config.LockFile)
	}
	manifest, err := config.ReadYAMLText(folder, config.ManifestFile)
	if err != nil {
		return "", err
	} else if _, err := s.inspect(); err != nil {
		return "", fmt.Errorf("%s: %w", filepath.Join(folder, config.ModuleFile), err)
	}
	repository, err := oci.Open(ctx, reference, progress)
	if err != nil {
		return "", err
	}
	digest, err := repository.Push(ctx, s.module, manifest, signer)
	return repository.Name() + "@" + digest, err
}
