package extension

import (
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/cedar-policy/cedar-go"
	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/toolgate/toolgate/host/internal/child"
	"github.com/toolgate/toolgate/host/internal/wire"
)

// Serve is the whole of an extension's main function. It calls open once, with
// the config from toolgate.yaml decoded by its json tags, and then answers the
// host until that ends. A key that Config lacks is an error.
func Serve[Config any](open func(context.Context, Config) (Extension, error)) {
	if os.Getenv(wire.Handshake.MagicCookieKey) == "" {
		fmt.Fprintln(os.Stderr, "This is a Toolgate extension. Name it under extensions in toolgate.yaml, and the host will start it.")
		os.Exit(2)
	}
	child.EndWithParent()
	s := &server{open: func(ctx context.Context, encoded []byte) (Extension, error) {
		var config Config
		if err := json.Unmarshal(encoded, &config, json.RejectUnknownMembers(true)); err != nil {
			return Extension{}, fmt.Errorf("its config does not fit: %w", err)
		}
		return open(ctx, config)
	}}
	s.opened.Store(&Extension{})
	plugin.Serve(&plugin.ServeConfig{
		HandshakeConfig: wire.Handshake,
		Plugins:         wire.Plugins(s),
		Logger:          hclog.New(&hclog.LoggerOptions{Level: hclog.Error}),
		GRPCServer: func(options []grpc.ServerOption) *grpc.Server {
			// One record that was too large would hold up all that follow it, for ever.
			return grpc.NewServer(append(options, grpc.MaxRecvMsgSize(math.MaxInt32))...)
		},
	})
}

type server struct {
	wire.UnimplementedExtensionServer
	open   func(context.Context, []byte) (Extension, error)
	opened atomic.Pointer[Extension]
}

var errOtherKind = status.Error(codes.Unimplemented, "it is not that kind of extension")

// ask ends a function's context a little before the host's deadline. So one that
// waited in vain for its service gets to say so, and is not killed as hung.
func ask[In, Out any](ctx context.Context, f func(context.Context, In) (Out, error), in In) (out Out, err error) {
	// A caller chooses the ids, so one call must not be able to end the process for all.
	defer func() {
		if cause := recover(); cause != nil {
			debug.PrintStack()
			err = status.Errorf(codes.Unknown, "it panicked: %v", cause)
		}
	}()
	if deadline, ok := ctx.Deadline(); ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Until(deadline)*9/10)
		defer cancel()
	}
	if out, err = f(ctx, in); err != nil {
		// The error may have a code of its own, which the host would take to be about this process.
		err = status.Error(codes.Unknown, err.Error())
	}
	return out, err
}

func (s *server) Configure(ctx context.Context, request *wire.ConfigureRequest) (*wire.ConfigureResponse, error) {
	e, err := ask(ctx, s.open, request.Config)
	if err != nil {
		return nil, err
	}
	s.opened.Store(&e)
	return &wire.ConfigureResponse{Secrets: e.Secrets != nil, Facts: e.Facts != nil, Sink: e.Sink != nil}, nil
}

func (s *server) GetSecret(ctx context.Context, request *wire.GetSecretRequest) (*wire.GetSecretResponse, error) {
	secrets := s.opened.Load().Secrets
	if secrets == nil {
		return nil, errOtherKind
	}
	value, err := ask(ctx, secrets, request.Key)
	return &wire.GetSecretResponse{Value: value}, err
}

func (s *server) GetFacts(request *wire.GetFactsRequest, stream wire.Extension_GetFactsServer) error {
	facts := s.opened.Load().Facts
	if facts == nil {
		return errOtherKind
	}
	var uids []cedar.EntityUID
	for _, uid := range request.Uids {
		uids = append(uids, cedar.NewEntityUID(cedar.EntityType(uid.Type), cedar.String(uid.Id)))
	}
	found, err := ask(stream.Context(), facts, uids)
	if err != nil {
		return err
	}
	for _, entity := range found {
		encoded, err := json.Marshal(entity)
		if err == nil {
			err = stream.Send(&wire.GetFactsResponse{Entity: encoded})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *server) Deliver(stream wire.Extension_DeliverServer) error {
	sink := s.opened.Load().Sink
	if sink == nil {
		return errOtherKind
	}
	var records []Record
	for {
		next, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		records = append(records, Record{next.Seq, next.Record})
	}
	response, err := ask(stream.Context(), func(ctx context.Context, records []Record) (*wire.DeliverResponse, error) {
		return &wire.DeliverResponse{}, sink(ctx, records)
	}, records)
	if err != nil {
		return err
	}
	return stream.SendAndClose(response)
}
