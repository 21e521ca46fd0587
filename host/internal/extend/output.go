package extend

import (
	"bytes"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"

	"golang.org/x/time/rate"

	"github.com/toolgate/toolgate/host/internal/secret"
)

// Limits on what an extension puts in the operator's log.
const (
	maxLineBytes   = 4 << 10
	linesAtOnce    = 200
	linesPerSecond = 10
)

// An output carries what a program prints, over all its runs, to the log.
type output struct {
	name     string
	secrets  *secret.Secrets
	log      *slog.Logger
	limit    *rate.Limiter
	flooding atomic.Bool
}

func newOutput(name string, secrets *secret.Secrets, log *slog.Logger) *output {
	return &output{name: name, secrets: secrets, log: log, limit: rate.NewLimiter(linesPerSecond, linesAtOnce)}
}

// safe scrubs before it cuts, since a part of a secret would not be recognised.
func (o *output) safe(text string) string {
	text = o.secrets.ScrubText(text)
	return strings.ToValidUTF8(text[:min(len(text), maxLineBytes)], "?")
}

func (o *output) print(line string) {
	if o.limit.Tokens() > linesAtOnce/2 {
		o.flooding.Store(false)
	}
	if o.limit.Allow() {
		o.log.Info("an extension printed", "extension", o.name, "line", o.safe(line))
	} else if !o.flooding.Swap(true) {
		o.log.Warn("an extension prints too much, so lines are left out", "extension", o.name)
	}
}

// stream returns a writer for one goroutine. It logs whole lines, as a secret is never more than one.
func (o *output) stream() *lines { return &lines{output: o} }

type lines struct {
	*output
	line   []byte
	length int
	last   string
}

func (l *lines) Write(written []byte) (int, error) {
	for part := range bytes.Lines(written) {
		if l.length += len(part); l.length <= maxLineBytes {
			l.line = append(l.line, part...)
		}
		if !bytes.HasSuffix(part, []byte("\n")) {
			break
		}
		if l.length > maxLineBytes {
			l.print(fmt.Sprintf("(a line of %d bytes is left out)", l.length))
		} else if line := bytes.TrimSpace(l.line); len(line) > 0 {
			l.last = string(line)
			l.print(l.last)
		}
		l.line, l.length = l.line[:0], 0
	}
	return len(written), nil
}
