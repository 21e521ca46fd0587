package sandbox

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/tetratelabs/wazero"

	"github.com/toolgate/toolgate/capabilities"
	"github.com/toolgate/toolgate/host/internal/sandbox/rewrite"
)

func (s *Sandbox) compile(digest string, source func() ([]byte, error)) (wazero.CompiledModule, error) {
	module, err := source()
	if err != nil {
		return nil, err
	}
	if capabilities.Digest(module) != digest {
		return nil, errors.New("its module changed after it was loaded; restart the host")
	}
	rewritten, err := rewrite.Module(module)
	if err != nil {
		return nil, err
	}
	if err := s.validateOnce(digest, module); err != nil {
		return nil, err
	}
	// With more workers, a panic in the compiler would be on a goroutine where nothing recovers it.
	return s.runtime.CompileModule(s.lifetime, rewritten)
}

// validateOnce has an empty file in the cache remember that a digest passed.
func (s *Sandbox) validateOnce(digest string, module []byte) error {
	if s.cacheDir == "" {
		return validate(module)
	}
	marker := filepath.Join(s.cacheDir, "valid-"+strings.TrimPrefix(digest, "sha256:"))
	if _, err := os.Stat(marker); err == nil {
		return nil
	}
	if err := validate(module); err != nil {
		return err
	}
	return os.WriteFile(marker, nil, 0o600)
}

// validate checks the module as its author wrote it, since invalid code might
// become valid among the rewrite's additions.
func validate(module []byte) error {
	ctx := context.Background()
	validator := wazero.NewRuntimeWithConfig(ctx, wazero.NewRuntimeConfigInterpreter().WithDebugInfoEnabled(false))
	_, err := validator.CompileModule(ctx, module)
	return errors.Join(err, validator.Close(ctx))
}
