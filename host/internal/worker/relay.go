package worker

import (
	"context"
	"errors"
	"log/slog"

	"github.com/toolgate/toolgate/host/internal/sandbox"
)

// A relay is the worker's side of a lane. It runs jobs, and passes their effects to the host.
type relay struct {
	lane *lane
	solo *sandbox.Solo
	// longest is as much of an effect's content as the host needs, to perform it or to refuse it.
	longest int
	replies chan *reply
}

func (r *relay) serve() {
	r.replies = make(chan *reply)
	// One goroutine runs all of the lane's jobs, on a stack that has already grown.
	jobs, cancel := make(chan func()), func() {}
	go func() {
		for run := range jobs {
			run()
		}
	}()
	for {
		var o order
		switch orExit(r.lane.receive(&o)); {
		case o.Job != nil:
			ctx, end := context.WithCancel(context.Background())
			cancel = end
			jobs <- func() {
				defer end()
				r.run(ctx, o.Job)
			}
		case o.Cancel:
			cancel()
		default:
			r.replies <- o.Reply
		}
	}
}

func (r *relay) run(ctx context.Context, j *job) {
	output, err := r.solo.Run(ctx, j.Export, j.Input, r, func() { r.tell(report{Began: true}) })
	failure, _ := errors.AsType[*sandbox.Error](err)
	r.tell(report{Done: &outcome{output, failure}})
}

func (r *relay) tell(what report) { orExit(r.lane.send(what)) }

// errStopped stands for an error that the host has kept.
var errStopped = &sandbox.Error{Kind: sandbox.Cancelled, Message: "the host stopped the call"}

func (r *relay) ask(what report) (*reply, error) {
	r.tell(what)
	answer := <-r.replies
	if answer.Refused {
		return answer, errStopped
	}
	return answer, nil
}

func (r *relay) cut(content []byte) []byte { return content[:min(len(content), r.longest)] }

func (*relay) Module() ([]byte, error) { return nil, errors.New("its worker has lost its module") }

func (r *relay) HTTP(_ context.Context, request sandbox.Request) (sandbox.Response, error) {
	request.Body = r.cut(request.Body)
	answer, err := r.ask(report{HTTP: &request})
	return answer.HTTP, err
}

func (r *relay) File(_ context.Context, request sandbox.FileRequest) (sandbox.FileReply, error) {
	answer, err := r.ask(report{File: &request})
	return answer.File, err
}

func (r *relay) Query(_ context.Context, query sandbox.Query) (sandbox.Reply, error) {
	query.Params = r.cut(query.Params)
	answer, err := r.ask(report{Query: &query})
	return answer.Data, err
}

func (r *relay) State(_ context.Context, request sandbox.StateRequest) (sandbox.Reply, error) {
	request.Value = r.cut(request.Value)
	answer, err := r.ask(report{State: &request})
	return answer.Data, err
}

func (r *relay) Capability(context.Context) (sandbox.Reply, error) {
	answer, err := r.ask(report{Capability: true})
	return answer.Data, err
}

func (r *relay) Progress(_ context.Context, progress []byte) error {
	_, err := r.ask(report{Progress: progress})
	return err
}

func (r *relay) Log(level slog.Level, text string) { r.tell(report{Log: &logLine{level, text}}) }
