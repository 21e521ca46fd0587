package worker

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"log/slog"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/toolgate/toolgate/host/internal/sandbox"
)

// recording is a connection that plays what a worker said, and keeps what it is sent.
type recording struct {
	net.Conn
	said io.Reader
	sent bytes.Buffer
}

func (r *recording) Read(p []byte) (int, error)  { return r.said.Read(p) }
func (r *recording) Write(p []byte) (int, error) { return r.sent.Write(p) }

func encode(reports ...report) []byte {
	conn := &recording{}
	for _, r := range reports {
		_ = newLane(conn, 0).send(r)
	}
	return conn.sent.Bytes()
}

// counted allows file operations, and stops the guest at any other effect.
type counted struct {
	sandbox.Inert
	files []sandbox.FileRequest
}

func (c *counted) File(_ context.Context, r sandbox.FileRequest) (sandbox.FileReply, error) {
	c.files = append(c.files, r)
	return sandbox.FileReply{}, nil
}

func replay(said []byte, timeout time.Duration) (*call, *outcome, error) {
	c := &call{
		lane: newLane(&recording{said: bytes.NewReader(said)}, 2<<20), effects: &counted{},
		limits: sandbox.Limits{Timeout: timeout, Output: 100}, stuck: time.AfterFunc(time.Hour, func() {}),
	}
	defer c.stuck.Stop()
	done, fault := c.follow(context.Background(), job{Export: "run"})
	return c, done, fault
}

var (
	began   = report{Began: true}
	success = report{Done: &outcome{Output: []byte("done")}}
	stat    = report{File: &sandbox.FileRequest{Op: sandbox.FileStat, Path: sandbox.Path{Name: "not \xff UTF-8"}}}
	get     = report{State: &sandbox.StateRequest{Op: sandbox.StateGet}}
)

func failure(kind sandbox.Kind, message string) report {
	return report{Done: &outcome{Error: &sandbox.Error{Kind: kind, Message: message}}}
}

func file(r sandbox.FileRequest) report { return report{File: &r} }

func rogues() map[string][]byte {
	long, line := strings.Repeat("x", 1<<20), report{Log: &logLine{slog.LevelInfo, strings.Repeat("x", 40<<10)}}
	return map[string][]byte{
		"an effect before the call":  encode(stat),
		"an output before the call":  encode(success),
		"starting the clock again":   encode(began, began),
		"going on after a stop":      encode(began, get, stat),
		"saying that nothing ran":    encode(began, failure(sandbox.Busy, "")),
		"an unknown kind of error":   encode(began, failure(99, "")),
		"a huge error":               encode(began, failure(sandbox.Failed, long)),
		"a huge output":              encode(began, report{Done: &outcome{Output: make([]byte, 101)}}),
		"a flood of log lines":       encode(began, line, line),
		"empty messages":             encode(began, report{}),
		"a huge read":                encode(began, file(sandbox.FileRequest{Op: sandbox.FileRead, Handle: 1, Length: 1 << 40})),
		"a negative read":            encode(began, file(sandbox.FileRequest{Op: sandbox.FileRead, Handle: 1, Length: -1})),
		"an unknown operation":       encode(began, file(sandbox.FileRequest{Op: "chmod"})),
		"a read with no file":        encode(began, file(sandbox.FileRequest{Op: sandbox.FileRead})),
		"a look that creates":        encode(began, file(sandbox.FileRequest{Op: sandbox.FileStat, Create: true})),
		"an unknown use of state":    encode(began, report{State: &sandbox.StateRequest{Op: "drop"}}),
		"a huge URL":                 encode(began, report{HTTP: &sandbox.Request{URL: long}}),
		"a huge name of a statement": encode(began, report{Query: &sandbox.Query{Statement: long}}),
		"a message of a terabyte":    binary.BigEndian.AppendUint64(nil, 1<<40),
		"a list that is not there":   append(binary.BigEndian.AppendUint64(nil, 5), 0x9a, 0xff, 0xff, 0xff, 0xff),
	}
}

func TestAWorkerThatWasTakenOverIsHeldToTheProtocol(t *testing.T) {
	c, done, fault := replay(encode(began, stat, success), time.Minute)
	if files := c.effects.(*counted).files; fault != nil || string(done.Output) != "done" || len(files) != 1 || files[0].Path != stat.File.Path {
		t.Fatalf("an honest worker gave %+v, %v after %+v", done, fault, files)
	}
	for name, said := range rogues() {
		c, _, fault := replay(append(said, encode(success)...), time.Minute)
		if files := c.effects.(*counted).files; !errors.Is(fault, errRogue) || len(files) > 0 {
			t.Errorf("%s gave %v after %+v", name, fault, files)
		}
	}
}

func TestAWorkerGetsNoEffectAfterTheTimeout(t *testing.T) {
	c, _, _ := replay(encode(began, stat, success), 0)
	if stop, _ := errors.AsType[*sandbox.Error](c.stopped); stop == nil || stop.Kind != sandbox.TimedOut || len(c.effects.(*counted).files) > 0 {
		t.Errorf("got %v after %+v", c.stopped, c.effects)
	}
}

func FuzzReports(f *testing.F) {
	f.Add(encode(began, stat, get, failure(sandbox.Failed, "no")))
	for _, said := range rogues() {
		f.Add(said[:min(len(said), 200)])
	}
	f.Fuzz(func(t *testing.T, said []byte) {
		c, done, fault := replay(said, time.Minute)
		if (done == nil) == (fault == nil) {
			t.Errorf("got %+v and %v", done, fault)
		}
		for _, r := range c.effects.(*counted).files {
			if !r.Valid() || c.running == nil {
				t.Errorf("%+v got through", r)
			}
		}
	})
}
