package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Text reads what a person saved, of at most limit bytes. A byte order mark
// gives the encoding, and without one it must be UTF-8.
func Text(name string, from io.Reader, limit int) ([]byte, error) {
	text, err := io.ReadAll(io.LimitReader(Decoded(from), int64(limit)+1))
	switch {
	case err != nil:
		return nil, fileError(name, err)
	case len(text) > limit:
		return nil, fmt.Errorf("%s: it is larger than the limit of %d bytes", name, limit)
	case !utf8.Valid(text) || bytes.Contains(text, []byte{0}):
		at := bytes.IndexFunc(text, func(r rune) bool { return r == utf8.RuneError || r == 0 })
		return nil, PlaceAt(name, text, at).Errorf("this is not UTF-8 text; save the file as UTF-8")
	}
	return bytes.ReplaceAll(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n")), nil
}

// Decoded follows a byte order mark, if there is one.
func Decoded(from io.Reader) io.Reader {
	return transform.NewReader(from, unicode.BOMOverride(transform.Nop))
}

// ReadText reads a text file. A relative name starts at dir.
func ReadText(dir, name string, limit int) ([]byte, error) {
	file, err := os.Open(Path(dir, name))
	if err != nil {
		return nil, fileError(name, err)
	}
	defer file.Close()
	return Text(name, file, limit)
}

// Path resolves a name from a workspace file against the workspace.
func Path(dir, name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(dir, name)
}

// fileError names a file as the user wrote it.
func fileError(name string, err error) error {
	if withPath, ok := errors.AsType[*fs.PathError](err); ok {
		err = withPath.Err
	}
	return fmt.Errorf("%s: %w", name, err)
}
