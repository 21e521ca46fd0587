package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

var peakMemory = regexp.MustCompile(`VmHWM:\s*(\d+)`)

// overload sends a new server more than it can take, under one token, and reports its peak memory. That needs Linux.
func (f *field) overload(ctx context.Context, length time.Duration) error {
	fmt.Println("\nOverload:")
	for i, load := range []struct {
		what, text, meta string
		clients          int
	}{
		{"100 bytes", strings.Repeat("x", 100), "0", 3000},
		{"1 MiB of text", strings.Repeat("x", 1<<20), "0", 200},
		{"280,000 values", "x", "[" + strings.Repeat(`{"a":1},`, 140_000) + "0]", 200},
	} {
		s, err := f.governed(ctx, fmt.Sprint("overload", i), "")
		if err == nil {
			err = f.start(s)
		}
		if err != nil {
			return err
		}
		body := fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":%q,"_meta":{"a":%s},"arguments":{"text":%q}}}`, tool, load.meta, load.text)
		answered, refused := flood(ctx, s, body, load.clients, length)
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.process.Process.Pid))
		if peak := peakMemory.FindSubmatch(status); peak != nil {
			fmt.Printf("%d clients, %s: %d answered, %d refused, at most %s KiB\n", load.clients, load.what, answered, refused, peak[1])
		}
		if answered == 0 || refused == 0 {
			return fmt.Errorf("with %s, the server did not both serve and shed", load.what)
		}
	}
	return nil
}

func flood(ctx context.Context, s *contender, body string, clients int, length time.Duration) (answered, refused int64) {
	transport := &bearer{token: s.token}
	transport.MaxIdleConnsPerHost = clients
	defer transport.CloseIdleConnections()
	var good, all atomic.Int64
	var group sync.WaitGroup
	for start := time.Now(); clients > 0; clients-- {
		group.Go(func() {
			for time.Since(start) < length {
				request, _ := http.NewRequestWithContext(ctx, http.MethodPost, s.url, strings.NewReader(body))
				request.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
				all.Add(1)
				if response, err := transport.RoundTrip(request); err == nil {
					_, _ = io.Copy(io.Discard, response.Body)
					if _ = response.Body.Close(); response.StatusCode == http.StatusOK {
						good.Add(1)
						continue
					}
				}
				time.Sleep(100 * time.Millisecond)
			}
		})
	}
	group.Wait()
	return good.Load(), all.Load() - good.Load()
}
