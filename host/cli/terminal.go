package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/toolgate/toolgate/host/internal/registry"
)

func onTerminal() bool { return term.IsTerminal(int(os.Stdin.Fd())) }

func progressBar(name string, size int64) io.Writer {
	if !term.IsTerminal(int(os.Stderr.Fd())) || size <= 0 {
		return io.Discard
	}
	return progressbar.NewOptions64(size, progressbar.OptionSetDescription(visible(fmt.Sprintf("%.40s", name), "")), progressbar.OptionSetWriter(os.Stderr),
		progressbar.OptionShowBytes(true), progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionOnCompletion(func() { tell("") }))
}

// inputLines reads standard input apart from whoever waits for it, who may be interrupted.
func inputLines() <-chan string {
	lines := make(chan string)
	go func() {
		defer close(lines)
		input := bufio.NewScanner(os.Stdin)
		for input.Buffer(nil, 2*registry.MaxInputBytes); input.Scan(); {
			lines <- strings.TrimSpace(input.Text())
		}
	}()
	return lines
}

// A conversation is with the person at the terminal. After err, each answer is empty.
type conversation struct {
	ctx   context.Context
	lines <-chan string
	err   error
}

func (a *app) converse(ctx context.Context) *conversation {
	return &conversation{ctx, inputLines(), a.out.Flush()}
}

func (c *conversation) answers(question string) string {
	if c.err != nil {
		return ""
	}
	fmt.Fprint(os.Stderr, visible(question, ""), " ")
	select {
	case line, open := <-c.lines:
		if open {
			return line
		}
	case <-c.ctx.Done():
	}
	tell("")
	c.err = errors.New("no answer was given, so nothing was changed")
	return ""
}

// chooses takes any start of a choice.
func (c *conversation) chooses(question, usual string, choices ...string) string {
	for {
		answer := strings.ToLower(c.answers(fmt.Sprintf("%s %s [%s]:", question, strings.Join(choices, "/"), usual)))
		if answer == "" {
			return usual
		} else if i := slices.IndexFunc(choices, func(choice string) bool { return strings.HasPrefix(choice, answer) }); i >= 0 {
			return choices[i]
		}
	}
}

func (c *conversation) agrees(question string) bool {
	return c.chooses(question, "no", "yes", "no") == "yes"
}
