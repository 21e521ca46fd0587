package worker

import (
	"bytes"
	"errors"
	"io"
	"log/slog"
	"math"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/toolgate/toolgate/host/internal/sandbox"
)

func startIdle(t *testing.T) *Worker {
	plugin := sandbox.Plugin{Name: "idle", Limits: sandbox.Limits{Timeout: time.Millisecond, Memory: 1 << 20}}
	started, err := Starter(slog.New(slog.DiscardHandler))(plugin, sandbox.DefaultBudget, func(int) bool { return true })
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(started.Close)
	return started.(*Worker)
}

func TestAWorkerCannotUpsetTheBudget(t *testing.T) {
	var lent []int
	said := encode(report{Holds: new(-1)}, report{}, report{Holds: new(math.MaxInt)}, report{Holds: new(7)}, report{Log: &logLine{Text: strings.Repeat("x", 64)}})
	err := serveControl(newLane(&recording{said: bytes.NewReader(said)}, 64), new(atomic.Int64), 100, func(bytes int) bool {
		lent = append(lent, bytes)
		return true
	})
	if !errors.Is(err, errRogue) || !slices.Equal(lent, []int{7}) {
		t.Errorf("it was lent %v, and then %v", lent, err)
	}
}

// Native code that never returns to the meter leaves the rest of its worker alive.
func TestACallThatNeverEndsIsStoppedFromOutside(t *testing.T) {
	t.Parallel()
	w := startIdle(t)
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
	_, err := w.Run(t.Context(), "run", nil, sandbox.Inert{})
	if stop, _ := errors.AsType[*sandbox.Error](err); stop == nil || stop.Kind != sandbox.TimedOut || !strings.Contains(stop.Message, "did not stop") || !w.Ended() {
		t.Errorf("got %v", err)
	}
}
