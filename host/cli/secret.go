package cli

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/toolgate/toolgate/host/internal/config"
	"github.com/toolgate/toolgate/host/internal/node"
	"github.com/toolgate/toolgate/host/internal/secret"
)

func (a *app) secretVerb() *cobra.Command {
	return group("secret", "Keep secrets in the encrypted store",
		verb("set NAME [< FILE]", "Store a secret from standard input, never from an argument", 1, 1, a.secretSet),
		verb("list", "List the stored secrets, which cannot be read back", 0, 0, a.secretList),
		verb("remove NAME", "Remove a stored secret", 1, 1, a.secretRemove))
}

func (a *app) secretSet(ctx context.Context, args []string) error {
	name := args[0]
	if err := secret.CheckName(name); err != nil {
		return err
	}
	return a.withState(func(s *node.State) error {
		value, err := readSecret(ctx, "Value of "+name)
		if err == nil {
			err = s.Stored.Set(name, string(value))
		}
		if err != nil {
			return err
		}
		if source := config.ReadSettings(a.dir, &config.Report{}).Secrets[name]; source.Sources() > 0 {
			tell("warning: %v gives %s another source, so this value is not used until that is removed", source.Place, name)
		}
		if len(bytes.TrimSpace(value)) < secret.Short {
			tell("warning: this value is so short that ordinary text may have it, and the host refuses any input that does")
		}
		return a.secretDone(name, "stored")
	})
}

// readSecret does not echo what a person types, and gives the terminal back if they interrupt.
func readSecret(ctx context.Context, prompt string) ([]byte, error) {
	fd := int(os.Stdin.Fd())
	before, notTerminal := term.GetState(fd)
	type answer struct {
		value []byte
		err   error
	}
	read := make(chan answer, 1)
	go func() {
		var got answer
		if notTerminal != nil {
			got.value, got.err = config.Text("standard input", os.Stdin, 1<<20)
		} else {
			got.value, got.err = askSecret(fd, prompt)
		}
		read <- got
	}()
	select {
	case got := <-read:
		return got.value, got.err
	case <-ctx.Done():
		if notTerminal == nil {
			_ = term.Restore(fd, before)
		}
		return nil, context.Cause(ctx)
	}
}

// askSecret edits the line itself, since a terminal would cut a long one and leave a second one for the shell.
func askSecret(fd int, prompt string) ([]byte, error) {
	before, err := term.MakeRaw(fd)
	if err != nil {
		return nil, err
	}
	defer func() { _ = term.Restore(fd, before) }()
	var typed bytes.Buffer
	value, err := term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{io.TeeReader(os.Stdin, &typed), os.Stderr}, "").ReadPassword(prompt + ": ")
	typed.Write(restOfPaste())
	const longestLine = 4096
	switch {
	case err != nil:
		return nil, errors.New("no value was given, and nothing was stored")
	case len(value) >= longestLine || bytes.ContainsAny(bytes.TrimRight(typed.Bytes(), " \r\n"), "\r\n"):
		return nil, fmt.Errorf("nothing was stored: a secret is one line, and one of over %d characters must come from a file or a pipe", longestLine-1)
	}
	return []byte(value), nil
}

// restOfPaste reads standard input until it has been quiet for a moment.
func restOfPaste() (rest []byte) {
	arrived := make(chan byte)
	go func() {
		keys := bufio.NewReader(os.Stdin)
		for key, err := keys.ReadByte(); err == nil; key, err = keys.ReadByte() {
			arrived <- key
		}
	}()
	for {
		select {
		case key := <-arrived:
			rest = append(rest, key)
		case <-time.After(150 * time.Millisecond):
			return rest
		}
	}
}

func (a *app) secretList(context.Context, []string) error {
	return a.withState(func(s *node.State) error {
		entries, err := s.Stored.List()
		if err != nil {
			return err
		}
		return list(a, entries, "NAME UPDATED", func(e secret.Entry) []string { return []string{e.Name, moment(e.Updated)} })
	})
}

func (a *app) secretRemove(_ context.Context, args []string) error {
	return a.withState(func(s *node.State) error {
		if err := s.Stored.Remove(args[0]); err != nil {
			return err
		}
		return a.secretDone(args[0], "removed")
	})
}

func (a *app) secretDone(name, state string) error {
	if a.json {
		return a.emit(struct {
			Name  string `json:"name"`
			State string `json:"state"`
		}{name, state})
	}
	a.say("%s is %s", name, state)
	return nil
}
