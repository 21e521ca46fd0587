package worker

import (
	"errors"
	"io"
	"log/slog"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/toolgate/toolgate/host/internal/sandbox"
)

// Native code that never returns to the meter leaves the rest of its worker alive.
func TestACallThatNeverEndsIsStoppedFromOutside(t *testing.T) {
	t.Parallel()
	plugin := sandbox.Plugin{Name: "stuck", Limits: sandbox.Limits{Timeout: time.Millisecond}}
	started, err := Starter(slog.New(slog.DiscardHandler))(plugin, sandbox.DefaultBudget, func(int) bool { return true })
	if err != nil {
		t.Fatal(err)
	}
	defer started.Close()

	w := started.(*Worker)
	for len(w.free) > 0 {
		<-w.free
	}
	host, guest := net.Pipe()
	w.free <- newLane(host, envelope)
	go func() { _, _ = io.Copy(io.Discard, guest) }()
	go func() {
		_, _ = guest.Write(encode(began))
		<-w.process.Ended()
		_ = guest.Close()
	}()
	_, err = w.Run(t.Context(), "run", nil, sandbox.Inert{})
	if stop, _ := errors.AsType[*sandbox.Error](err); stop == nil || stop.Kind != sandbox.TimedOut || !strings.Contains(stop.Message, "did not stop") || !w.Ended() {
		t.Errorf("got %v", err)
	}
}
