package oci

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	spec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2"

	"github.com/toolgate/toolgate/host/internal/config"
)

// An Artifact is what a reference named at one moment: a manifest, or an index of them.
type Artifact struct {
	spec.Descriptor
	document
}

type document struct {
	Layers    []spec.Descriptor `json:"layers"`
	Manifests []spec.Descriptor `json:"manifests"`
}

// Resolve reads the reference once. All that follows goes by digest.
func (r *Repository) Resolve(ctx context.Context) (Artifact, error) {
	artifact, err := r.resolve(ctx, r.remote.Reference.ReferenceOrDefault())
	return artifact, r.explain(err)
}

func (r *Repository) resolve(ctx context.Context, reference string) (artifact Artifact, err error) {
	var encoded []byte
	if artifact.Descriptor, encoded, err = oras.FetchBytes(ctx, r.remote, reference, oras.FetchBytesOptions{MaxBytes: maxDocument}); err != nil {
		return artifact, err
	}
	return artifact, json.Unmarshal(encoded, &artifact.document)
}

const (
	maxLayers = 16
	// maxImage bounds all layers together, as they are sent and again as they are unpacked.
	maxImage = config.MaxModuleBytes + 16<<20
)

// Pull returns the module of a Wasm artifact or of an image, and its plugin.yaml if it has one.
func (r *Repository) Pull(ctx context.Context, artifact Artifact) (module, manifest []byte, err error) {
	defer func() { err = r.explain(err) }()
	if len(artifact.Manifests) > 0 {
		// A module is the same for each platform, and attestations are listed as an unknown one.
		chosen := max(slices.IndexFunc(artifact.Manifests, func(m spec.Descriptor) bool { return m.Platform == nil || m.Platform.OS != "unknown" }), 0)
		if artifact, err = r.resolve(ctx, artifact.Manifests[chosen].Digest.String()); err != nil {
			return nil, nil, err
		}
	}
	if len(artifact.Layers) > maxLayers {
		return nil, nil, fmt.Errorf("it has more than %d layers, so it is not a plugin", maxLayers)
	}
	found, left := image{files: map[string][]byte{}, room: maxImage}, int64(maxImage)
	for _, layer := range artifact.Layers {
		name := layer.Annotations[spec.AnnotationTitle]
		if strings.Contains(layer.MediaType, "wasm") && !isWanted(name) {
			name = config.ModuleFile
		}
		blob, err := r.fetch(ctx, layer, left, r.progress(cmp.Or(name, "layer"), layer.Size))
		if err == nil {
			err = found.add(name, layer.MediaType, blob)
		}
		if left -= layer.Size; err != nil {
			return nil, nil, err
		}
	}
	return found.plugin()
}

// An image is the files of interest in some layers. Their names never reach the disk.
type image struct {
	files map[string][]byte
	room  int64
}

func isWanted(name string) bool {
	name = path.Base(name)
	return name[0] != '.' && (name == config.ManifestFile || path.Ext(name) == ".wasm")
}

func (i *image) add(name, mediaType string, blob []byte) (err error) {
	var archive io.Reader = bytes.NewReader(blob)
	switch {
	case isWanted(name):
		i.files[path.Clean("/"+name)] = blob
		return nil
	case strings.HasSuffix(mediaType, "gzip"):
		archive, err = gzip.NewReader(archive)
	case name != "" || !strings.Contains(mediaType, "tar"):
		return nil
	case !strings.HasSuffix(mediaType, "tar"):
		return fmt.Errorf("it has a layer of type %.100q; push it with gzip", mediaType)
	}
	bounded := &io.LimitedReader{R: archive, N: i.room}
	if err == nil {
		err = i.unpack(tar.NewReader(bounded))
	}
	if i.room = min(i.room, bounded.N); i.room <= 0 {
		return fmt.Errorf("unpacked, it is larger than the limit of %d bytes", maxImage)
	} else if err != nil {
		return fmt.Errorf("a layer is corrupt: %w", err)
	}
	return nil
}

func (i *image) unpack(archive *tar.Reader) error {
	for {
		header, err := archive.Next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case header.Typeflag != tar.TypeReg || !isWanted(header.Name):
			continue
		}
		// A sparse file is larger than its part of the archive.
		if i.room -= header.Size; i.room < 0 {
			return fmt.Errorf("%.100q is larger than the limit of %d bytes", header.Name, config.MaxModuleBytes)
		}
		if i.files[path.Clean("/"+header.Name)], err = io.ReadAll(archive); err != nil {
			return err
		}
	}
}

func (i *image) plugin() (module, manifest []byte, _ error) {
	modules := slices.DeleteFunc(slices.Sorted(maps.Keys(i.files)), func(name string) bool { return path.Ext(name) != ".wasm" })
	if slices.Contains(modules, "/"+config.ModuleFile) {
		modules = []string{"/" + config.ModuleFile}
	}
	if len(modules) != 1 {
		return nil, nil, fmt.Errorf("it has %d .wasm files, and a plugin has one, or one called /%s", len(modules), config.ModuleFile)
	}
	return i.files[modules[0]], i.files[path.Join(path.Dir(modules[0]), config.ManifestFile)], nil
}
