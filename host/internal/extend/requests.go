package extend

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/cedar-policy/cedar-go/types"
	"google.golang.org/grpc"

	"github.com/toolgate/toolgate/host/extension"
	"github.com/toolgate/toolgate/host/internal/wire"
)

const (
	maxMessageBytes = 4 << 20
	// uidsPerRequest of the longest that a call can name fit in a message.
	uidsPerRequest = 1000
)

// Check starts the program, unless it is running.
func (s *Supervisor) Check(ctx context.Context) error {
	_, err := request(ctx, s, func(context.Context, wire.ExtensionClient) (struct{}, error) { return struct{}{}, nil })
	return err
}

// Secret is an extension.Secrets.
func (s *Supervisor) Secret(ctx context.Context, key string) (string, error) {
	return request(ctx, s, func(ctx context.Context, client wire.ExtensionClient) (string, error) {
		response, err := client.GetSecret(ctx, &wire.GetSecretRequest{Key: key}, grpc.MaxCallRecvMsgSize(maxMessageBytes))
		return response.GetValue(), err
	})
}

// Facts is an extension.Facts.
func (s *Supervisor) Facts(ctx context.Context, uids []types.EntityUID) ([]types.Entity, error) {
	return request(ctx, s, func(ctx context.Context, client wire.ExtensionClient) (all []types.Entity, _ error) {
		for some := range slices.Chunk(uids, uidsPerRequest) {
			found, err := getFacts(ctx, client, some)
			if err != nil {
				return nil, err
			}
			all = append(all, found...)
		}
		return all, nil
	})
}

func getFacts(ctx context.Context, client wire.ExtensionClient, uids []types.EntityUID) (found []types.Entity, _ error) {
	wanted := &wire.GetFactsRequest{}
	for _, uid := range uids {
		wanted.Uids = append(wanted.Uids, &wire.EntityUID{Type: string(uid.Type), Id: string(uid.ID)})
	}
	stream, err := client.GetFacts(ctx, wanted, grpc.MaxCallRecvMsgSize(maxMessageBytes))
	if err != nil {
		return nil, err
	}
	for len(found) <= len(uids) {
		next, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return found, nil
		} else if err != nil {
			return nil, err
		}
		var entity types.Entity
		if err := entity.UnmarshalJSON(next.Entity); err != nil {
			return nil, fmt.Errorf("its answer is not a Cedar entity: %w", err)
		}
		found = append(found, entity)
	}
	return nil, errors.New("it gave more entities than were asked for")
}

// Deliver is an extension.Sink.
func (s *Supervisor) Deliver(ctx context.Context, records []extension.Record) error {
	_, err := request(ctx, s, func(ctx context.Context, client wire.ExtensionClient) (*wire.DeliverResponse, error) {
		stream, err := client.Deliver(ctx)
		for i := 0; err == nil && i < len(records); i++ {
			err = stream.Send(&wire.DeliverRequest{Seq: records[i].Seq, Record: records[i].JSON})
		}
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		}
		// After io.EOF, this has the cause.
		response, cause := stream.CloseAndRecv()
		if cause == nil && err != nil {
			cause = errors.New("it answered before it had every record")
		}
		return response, cause
	})
	return err
}
