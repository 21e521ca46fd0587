package sdklog

import (
	"bytes"
	"context"
	"log/slog"
	"time"

	"github.com/toolgate/toolgate/sdk"
)

func init() {
	slog.SetDefault(slog.New(handler{slog.NewTextHandler(&line, &slog.HandlerOptions{Level: &Level, ReplaceAttr: brief})}))
}

// These need no lock, as a plugin has one thread.
var (
	line bytes.Buffer
	// builtIn counts the attributes that come before a record's own, which may have the same keys.
	builtIn int
)

// brief leaves only a record's own attributes, since the host adds the time and the level.
func brief(_ []string, attr slog.Attr) slog.Attr {
	if builtIn > 0 {
		builtIn--
		return slog.Attr{}
	}
	return attr
}

type handler struct{ slog.Handler }

func (h handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return handler{h.Handler.WithAttrs(attrs)}
}
func (h handler) WithGroup(name string) slog.Handler { return handler{h.Handler.WithGroup(name)} }

func (h handler) Handle(ctx context.Context, record slog.Record) error {
	line.Reset()
	record.Time, builtIn = time.Time{}, len([]string{slog.LevelKey, slog.MessageKey})
	line.WriteString(record.Message + " ")
	err := h.Handler.Handle(ctx, record)
	sdk.Log(int(record.Level), line.String())
	return err
}
