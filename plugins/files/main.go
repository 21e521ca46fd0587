// Command files is a plugin that lists, reads and writes text files in the
// folder that the operator mounts at /files.
package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"time"
	"unicode/utf8"

	"github.com/toolgate/toolgate/sdk"
)

const (
	mount          = "/files"
	entriesPerPage = 200
	defaultLength  = 64 << 10
)

type listInput struct {
	Path  string `json:"path" minLength:"1" maxLength:"1024" description:"A folder, such as /notes. The top one is /."`
	After string `json:"after,omitempty" maxLength:"1024" description:"To go on with a listing, the next_after of its last result."`
}

type entry struct {
	Name     string    `json:"name"`
	Type     string    `json:"type" enum:"file,folder,other"`
	Size     *int64    `json:"size,omitempty" description:"A file's length in bytes."`
	Modified time.Time `json:"modified"`
}

type listing struct {
	Path      string  `json:"path"`
	Entries   []entry `json:"entries"`
	NextAfter string  `json:"next_after,omitempty" description:"Present if there are more entries. Pass it as after."`
}

// The longest part fits the default output limit, even if JSON escapes every byte.
type readInput struct {
	Path   string `json:"path" minLength:"1" maxLength:"1024" description:"A file, such as /notes/plan.md."`
	Offset int64  `json:"offset,omitempty" minimum:"0" description:"The byte to start at: 0, or the next_offset of the last part."`
	Length int64  `json:"length,omitempty" minimum:"4" maximum:"524288" description:"The most bytes to return. Default: 65536."`
}

type part struct {
	Path       string `json:"path"`
	Content    string `json:"content"`
	Size       int64  `json:"size" description:"The whole file's length in bytes."`
	NextOffset int64  `json:"next_offset,omitempty" description:"Present if the file goes on. Pass it as offset."`
}

type writeInput struct {
	Path    string `json:"path" minLength:"1" maxLength:"1024" description:"A file, such as /notes/plan.md."`
	Content string `json:"content" description:"The file's whole text."`
}

type written struct {
	Path     string `json:"path"`
	Size     int    `json:"size" description:"The file's length in bytes."`
	Replaced bool   `json:"replaced" description:"True if the file was there before."`
}

func init() {
	sdk.Plugin(sdk.Info{Version: "1.0.0", Files: []sdk.Mount{{Path: mount, Write: true}}})
	sdk.Tool(sdk.Spec{Name: "files_list", Description: "List a folder of the user's files, in order of name.", Effect: sdk.Read}, list)
	sdk.Tool(sdk.Spec{
		Name:        "files_read",
		Description: "Read one of the user's text files. A large one comes in parts: it has ended when there is no next_offset.",
		Effect:      sdk.Read,
	}, read)
	sdk.Tool(sdk.Spec{
		Name:        "files_write",
		Description: "Create one of the user's text files, with any folders above it, or replace all of its text. If that fails, the file stays as it was.",
		Effect:      sdk.Write,
	}, write)
}

// locate returns a path as policy sees it under "as: path", and what is there,
// or nil. It refuses a link, which would lead to a file that policy did not see.
func locate(given string) (name string, info fs.FileInfo, err error) {
	name = path.Clean("/" + given)
	if name != "/" {
		if _, parent, err := locate(path.Dir(name)); parent == nil {
			return name, nil, err
		}
	}
	switch info, err = os.Lstat(path.Join(mount, name)); {
	case errors.Is(err, fs.ErrNotExist):
		return name, nil, nil
	case err != nil:
		return name, nil, about(name, err)
	case info.Mode().Type() == fs.ModeSymlink:
		return name, nil, fmt.Errorf("%s is a link, and links are not followed", name)
	}
	return name, info, nil
}

// about names a file as the caller knows it, without the mount.
func about(name string, err error) error {
	return fmt.Errorf("%s: %w", name, cmp.Or(errors.Unwrap(err), err))
}

func list(_ context.Context, in listInput) (listing, error) {
	name, info, err := locate(in.Path)
	out := listing{Path: name, Entries: []entry{}}
	switch {
	case err != nil:
		return out, err
	case info == nil && name == "/":
		// A user's folder is made by their first write.
		return out, nil
	case info == nil:
		return out, fmt.Errorf("there is no folder %s", name)
	case !info.IsDir():
		return out, fmt.Errorf("%s is a file; read it with files_read", name)
	}
	all, err := os.ReadDir(path.Join(mount, name))
	if err != nil {
		return out, about(name, err)
	}
	for _, found := range all {
		if found.Name() <= in.After {
			continue
		}
		if len(out.Entries) == entriesPerPage {
			out.NextAfter = out.Entries[entriesPerPage-1].Name
			break
		}
		if info, err := found.Info(); err == nil {
			out.Entries = append(out.Entries, describe(info))
		} else if !errors.Is(err, fs.ErrNotExist) {
			return out, about(path.Join(name, found.Name()), err)
		}
	}
	return out, nil
}

func describe(info fs.FileInfo) entry {
	e := entry{Name: info.Name(), Type: "other", Modified: info.ModTime().UTC().Truncate(time.Second)}
	if info.IsDir() {
		e.Type = "folder"
	} else if info.Mode().IsRegular() {
		e.Type, e.Size = "file", new(info.Size())
	}
	return e
}

func read(_ context.Context, in readInput) (part, error) {
	name, info, err := locate(in.Path)
	switch {
	case err != nil:
		return part{}, err
	case name == "/" || info != nil && info.IsDir():
		return part{}, fmt.Errorf("%s is a folder; list it with files_list", name)
	case info == nil:
		return part{}, fmt.Errorf("there is no file %s", name)
	case in.Offset > info.Size():
		return part{}, fmt.Errorf("%s has only %d bytes", name, info.Size())
	}
	length := int(cmp.Or(in.Length, defaultLength))
	// One byte beyond the part shows whether the file goes on, and whether a character does.
	content, err := readAt(path.Join(mount, name), in.Offset, length+1)
	if err != nil {
		return part{}, about(name, err)
	}
	out := part{Path: name, Size: info.Size()}
	if len(content) > length {
		end := length
		for end > length-(utf8.UTFMax-1) && !utf8.RuneStart(content[end]) {
			end--
		}
		content, out.NextOffset = content[:end], in.Offset+int64(end)
	}
	switch {
	case in.Offset > 0 && len(content) > 0 && !utf8.RuneStart(content[0]):
		return part{}, fmt.Errorf("no character of %s starts at byte %d; start at 0, or at a next_offset", name, in.Offset)
	case !utf8.Valid(content) || bytes.IndexByte(content, 0) >= 0:
		return part{}, fmt.Errorf("%s is not UTF-8 text, and only that can be read", name)
	}
	out.Content = string(content)
	return out, nil
}

func readAt(file string, offset int64, length int) ([]byte, error) {
	f, err := os.Open(file)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	content := make([]byte, length)
	n, err := f.ReadAt(content, offset)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return content[:n], err
}

func write(_ context.Context, in writeInput) (written, error) {
	name, info, err := locate(in.Path)
	switch {
	case err != nil:
		return written{}, err
	case name == "/" || info != nil && info.IsDir():
		return written{}, fmt.Errorf("%s is a folder; name a file in it", name)
	case info != nil && !info.Mode().IsRegular():
		return written{}, fmt.Errorf("%s is not a plain file", name)
	}
	if err := replace(path.Join(mount, name), in.Content); err != nil {
		return written{}, fmt.Errorf("could not write %w", about(name, err))
	}
	return written{name, len(in.Content), info != nil}, nil
}

// replace writes beside a file and then renames, so that the file is always whole.
func replace(file, content string) error {
	if err := os.MkdirAll(path.Dir(file), 0o750); err != nil {
		return err
	}
	draft, err := os.CreateTemp(path.Dir(file), ".draft-")
	if err != nil {
		return err
	}
	_, err = draft.WriteString(content)
	// The host puts a file on disk as it closes it.
	if err = cmp.Or(err, draft.Close()); err == nil {
		err = os.Rename(draft.Name(), file)
	}
	if err != nil {
		_ = os.Remove(draft.Name())
	}
	return err
}

func main() {}
