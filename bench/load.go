package main

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/sync/errgroup"
)

type sample struct {
	// calls includes those that warmed up, and the rest do not.
	calls       int
	rate        float64
	median, p99 time.Duration
}

type bearer struct {
	http.Transport
	token string
}

func (b *bearer) RoundTrip(r *http.Request) (*http.Response, error) {
	if b.token != "" {
		r = r.Clone(r.Context())
		r.Header.Set("Authorization", "Bearer "+b.token)
	}
	return b.Transport.RoundTrip(r)
}

// drive has official MCP clients call in a closed loop, and checks every answer.
func drive(ctx context.Context, s *contender, clients int, text string, length time.Duration) (sample, error) {
	transport := &bearer{token: s.token}
	transport.MaxIdleConnsPerHost = clients
	defer transport.CloseIdleConnections()
	params := mcp.CallToolParams{Name: tool, Arguments: map[string]string{"text": text}}
	want := `{"text":"` + strings.ToUpper(text) + `"}`
	call := func(session *mcp.ClientSession) error {
		own := params
		result, err := session.CallTool(ctx, &own)
		if err != nil {
			return err
		}
		if got, _ := result.Content[0].(*mcp.TextContent); result.IsError || got.Text != want {
			return fmt.Errorf("the answer is wrong: %.200s", got.Text)
		}
		return nil
	}

	sessions := make([]*mcp.ClientSession, clients)
	for i := range sessions {
		session, err := mcp.NewClient(&mcp.Implementation{Name: "bench", Version: "1"}, nil).Connect(ctx,
			&mcp.StreamableClientTransport{Endpoint: s.url, HTTPClient: &http.Client{Transport: transport}}, nil)
		if err != nil {
			return sample{}, err
		}
		defer session.Close()
		if err := call(session); err != nil {
			return sample{}, err
		}
		sessions[i] = session
	}

	var group errgroup.Group
	latencies, start := make([][]time.Duration, clients), time.Now()
	for i, session := range sessions {
		group.Go(func() error {
			for sent := time.Now(); sent.Sub(start) < length; sent = time.Now() {
				if err := call(session); err != nil {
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
