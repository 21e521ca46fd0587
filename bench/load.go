package main

import (
	"context"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

type sample struct {
	// calls includes those that warmed up, and the rest do not.
	calls       int
	rate        float64
	median, p99 time.Duration
}

// drive has clients call in a closed loop, and checks every answer.
func drive(ctx context.Context, s *contender, w workload, length time.Duration) (sample, error) {
	ctx, disconnect := context.WithCancel(ctx)
	defer disconnect()
	clients, text := w.clients, strings.Repeat("governed, ", w.bytes/10)
	calls := make([]func() error, clients)
	for i := range calls {
		var err error
		if calls[i], err = w.client.connect(ctx, s, text); err != nil {
			return sample{}, err
		}
		if err := calls[i](); err != nil {
			return sample{}, err
		}
	}

	var group errgroup.Group
	latencies, start := make([][]time.Duration, clients), time.Now()
	for i, call := range calls {
		group.Go(func() error {
			for sent := time.Now(); sent.Sub(start) < length; sent = time.Now() {
				if err := call(); err != nil {
					return err
				}
				latencies[i] = append(latencies[i], time.Since(sent))
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return sample{}, err
	}
	elapsed, all := time.Since(start), slices.Concat(latencies...)
	slices.Sort(all)
	return sample{len(all) + clients, float64(len(all)) / elapsed.Seconds(), all[len(all)/2], all[len(all)*99/100]}, nil
}
