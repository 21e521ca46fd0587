package install

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	extism "github.com/extism/go-sdk"

	"github.com/toolgate/toolgate/capabilities"
	"github.com/toolgate/toolgate/host/internal/config"
	"github.com/toolgate/toolgate/host/internal/install/oci"
)

const maxConfigKeys, maxConfigBytes = 100, 64 << 10

// readExtism takes what an Extism manifest allows as what the plugin asks for.
func (s *source) readExtism(ctx context.Context, file string, progress oci.Progress) error {
	text, err := config.ReadText("", file, 2*config.MaxModuleBytes)
	if err != nil {
		return err
	}
	var m extism.Manifest
	if err := json.Unmarshal(text, &m); err != nil {
		return fmt.Errorf("%s is not an Extism manifest: %w", file, err)
	} else if len(m.Wasm) != 1 {
		return fmt.Errorf("%s lists %d modules under wasm, and a plugin is one", file, len(m.Wasm))
	}
	if size := len(fmt.Sprint(m.Config)); len(m.Config) > maxConfigKeys || size > maxConfigBytes {
		return fmt.Errorf("%s: its config is over the limit of %d keys or %d bytes", file, maxConfigKeys, maxConfigBytes)
	}
	hash, err := s.readListed(ctx, filepath.Dir(file), m.Wasm[0], progress)
	if err != nil {
		return fmt.Errorf("%s: %w", file, err)
	} else if digest := capabilities.Digest(s.module); hash != "" && digest != "sha256:"+strings.ToLower(hash) {
		return fmt.Errorf("%s: the module is corrupt or has changed: it has %s, and not the hash given", file, digest)
	}

	needs := map[string][]any{}
	for _, host := range m.AllowedHosts {
		if name := strings.TrimPrefix(host, "*."); strings.ContainsAny(name, "*{}/") {
			s.notes = append(s.notes, fmt.Sprintf("No grant can allow the host %q; grant the URLs that it needs by hand.", host))
			continue
		}
		needs["http"] = append(needs["http"], map[string]any{"url": "https://" + host + "/**", "methods": []string{"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"}})
	}
	for _, path := range slices.Sorted(maps.Keys(m.AllowedPaths)) {
		needs["files"] = append(needs["files"], map[string]any{"mount": m.AllowedPaths[path], "write": !strings.HasPrefix(path, "ro:")})
	}
	if m.Timeout != 0 || m.Memory != nil && m.Memory.MaxPages != 0 {
		s.notes = append(s.notes, "The manifest's timeout and memory do not apply; set the plugin's limits in "+config.SettingsFile+".")
	}
	if s.config = m.Config; len(needs) > 0 {
		s.needs, err = json.Marshal(needs)
	}
	return err
}

// readListed reads a module, and returns the hash that it should have.
func (s *source) readListed(ctx context.Context, folder string, listed extism.Wasm, progress oci.Progress) (hash string, err error) {
	switch wasm := listed.(type) {
	case extism.WasmData:
		s.module, hash = wasm.Data, wasm.Hash
	case extism.WasmFile:
		s.module, err = readModule(config.Path(folder, wasm.Path))
		hash = wasm.Hash
	case extism.WasmUrl:
		if hash, s.Isolation = wasm.Hash, config.InWorker; hash == "" {
			return "", fmt.Errorf(`a module from a URL must be pinned; give its SHA-256 as "hash"`)
		}
		s.module, err = download(ctx, wasm, progress)
	}
	return hash, err
}

func download(ctx context.Context, wasm extism.WasmUrl, progress oci.Progress) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, wasm.Url, nil)
	if err != nil {
		return nil, err
	}
	for name, value := range wasm.Headers {
		request.Header.Set(name, value)
	}
	response, err := (&http.Client{Timeout: oci.Patience}).Do(request)
	if failed, ok := err.(*url.Error); ok { //nolint:errorlint // Do returns no other kind.
		return nil, fmt.Errorf("download the module: %w", failed.Err) // Its URL may hold a token.
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("download the module: %s answers %s", request.URL.Host, response.Status)
	}
	return io.ReadAll(io.TeeReader(boundModule(response.Body), progress(config.ModuleFile, response.ContentLength)))
}
