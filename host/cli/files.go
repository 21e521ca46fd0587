package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"

	"github.com/natefinch/atomic"
)

// save writes a new file whole or not at all, or standard output for "-".
func (a *app) save(ctx context.Context, file string, write func(io.Writer) error) error {
	if _, err := os.Lstat(file); err == nil && file != "-" {
		return fmt.Errorf("%s exists, and this replaces nothing; choose another name", file)
	}
	content, writer := io.Pipe()
	defer content.Close()
	defer context.AfterFunc(ctx, func() { writer.CloseWithError(context.Cause(ctx)) })()
	failed := make(chan error, 1)
	go func() {
		err := write(writer)
		failed <- err
		writer.CloseWithError(err)
	}()
	var err error
	if file == "-" {
		_, err = io.Copy(a.out, content)
	} else {
		err = atomic.WriteFile(file, content)
	}
	select {
	case cause := <-failed:
		return cmp.Or(cause, err) // The file's own error would hide what kind it is.
	default:
		return err
	}
}

// open opens a file, or standard input for "-".
func open(file string) (*os.File, error) {
	if file == "-" {
		return os.Stdin, nil
	}
	return os.Open(file)
}
