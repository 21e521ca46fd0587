package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/toolgate/toolgate/sdk"
)

// A step is one use of files, SQL, state or config. Its arguments are A, B and N.
type step struct {
	Do     string `json:"do"`
	A      string `json:"a,omitempty"`
	B      string `json:"b,omitempty"`
	N      int    `json:"n,omitempty"`
	Params []any  `json:"params,omitempty"`
	// Times repeats the step, with # in A standing for the count.
	Times int `json:"times,omitempty"`
}

var held []*os.File

func (s step) take() (result string, err error) {
	for i := 0; i < max(s.Times, 1) && err == nil; i++ {
		once := s
		once.A = spell(strings.ReplaceAll(s.A, "#", fmt.Sprint(i)))
		result, err = once.once()
	}
	return result, err
}

func asText(content []byte, err error) (string, error) { return string(content), err }

// spell drops each tilde, by which a test writes what the host would refuse as input.
func spell(text string) string { return strings.ReplaceAll(text, "~", "") }

// content is B, N times.
func (s step) content() []byte { return []byte(strings.Repeat(spell(s.B), max(s.N, 1))) }

// params has bytes for a text that starts with "bytes:".
func (s step) params() (params []any) {
	for _, param := range s.Params {
		if text, ok := param.(string); ok {
			param = spell(text)
			if content, ok := strings.CutPrefix(text, "bytes:"); ok {
				param = []byte(content)
			}
		}
		params = append(params, param)
	}
	return params
}

func (s step) once() (string, error) {
	switch s.Do {
	case "say":
		_, err := fmt.Println(s.A)
		return s.A, err
	case "fail":
		return "", errors.New(s.A)
	case "config":
		return sdk.Config(s.A), nil
	case "get":
		return asText(sdk.StateGet(s.A))
	case "set":
		return "", sdk.StateSet(s.A, s.content())
	case "keys":
		keys, err := sdk.StateKeys(s.A)
		return strings.Join(keys, " "), err
	case "query":
		rows, err := sdk.Query[json.RawMessage](s.A, s.B, s.params()...)
		return fmt.Sprintf("%s", rows), err
	case "exec":
		changed, err := sdk.Exec(s.A, s.B, s.params()...)
		return fmt.Sprint(changed), err
	case "post":
		_, err := sdk.Fetch(sdk.Request{Method: "POST", URL: s.A, Body: s.content()})
		return "", err
	}
	return s.onPath()
}

func (s step) onPath() (string, error) {
	switch s.Do {
	case "read":
		return asText(os.ReadFile(s.A))
	case "write":
		return "", os.WriteFile(s.A, s.content(), 0o600)
	case "list":
		entries, err := os.ReadDir(s.A)
		return fmt.Sprint(len(entries), entries[:min(len(entries), 10)]), err
	case "stat":
		info, err := os.Stat(s.A)
		if err != nil {
			return "", err
		}
		return fmt.Sprint(info.Size(), info.IsDir(), info.ModTime().Unix()), nil
	case "mkdir":
		return "", os.MkdirAll(s.A, 0o700)
	case "remove":
		return "", os.RemoveAll(s.A)
	case "rename":
		return "", os.Rename(s.A, s.B)
	case "symlink":
		return "", os.Symlink(s.B, s.A)
	case "link":
		return "", os.Link(s.B, s.A)
	case "truncate":
		return "", os.Truncate(s.A, int64(s.N))
	}
	return s.onOpen()
}

func (s step) onOpen() (string, error) {
	const appending = os.O_WRONLY | os.O_APPEND
	file, err := os.OpenFile(s.A, map[string]int{"append": appending, "rotate": appending, "poke": os.O_RDWR, "create": os.O_WRONLY | os.O_CREATE | os.O_EXCL}[s.Do], 0o600)
	if err != nil {
		return "", err
	}
	if s.Do == "hold" {
		held = append(held, file)
		return fmt.Sprint(file.Fd()), nil
	}
	defer file.Close()
	switch s.Do {
	case "append", "create":
		_, err = file.Write(s.content())
	case "rotate":
		if err = os.Rename(s.A, s.A+".1"); err == nil {
			_, err = file.Write(s.content())
		}
	case "poke":
		_, err = file.WriteAt([]byte(s.B), int64(s.N))
	case "peek":
		if _, err = file.Seek(int64(s.N), io.SeekStart); err == nil {
			return asText(io.ReadAll(io.LimitReader(file, 1)))
		}
	default:
		err = errors.New("there is no such step")
	}
	return "", err
}
