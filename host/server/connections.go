package server

import (
	"cmp"
	"container/list"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/toolgate/toolgate/host/internal/config"
)

const (
	defaultConnections = 4096
	// A connection that has had no request for so long makes room for a new one.
	expendable = time.Second
)

// connections bounds those that are open. Silent ones, which need no token, keep nobody out.
type connections struct {
	most    int
	refused atomic.Int64

	mu sync.Mutex
	// open maps each to its place in silent, or to nil while it has a request.
	open   map[net.Conn]*list.Element
	silent list.List
}

type silence struct {
	net.Conn
	since time.Time
}

func newConnections(limits config.HostLimits) *connections {
	return &connections{most: cmp.Or(int(limits.Connections), defaultConnections), open: map[net.Conn]*list.Element{}}
}

func (c *connections) track(conn net.Conn, state http.ConnState) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if state == http.StateNew && len(c.open) >= c.most && !c.makeRoom() {
		c.refused.Add(1)
		// A handshake would cost what the limit is there to save.
		if _, secure := conn.(*tls.Conn); !secure {
			_, _ = io.WriteString(conn, "HTTP/1.1 503 Service Unavailable\r\nRetry-After: 1\r\nConnection: close\r\n\r\n"+
				"host.unavailable: the host has too many connections (limits.connections)\n")
		}
		drop(conn)
		return
	}
	if !c.forget(conn) && state != http.StateNew {
		return
	}
	switch state {
	case http.StateActive:
		c.open[conn] = nil
	case http.StateNew, http.StateIdle:
		c.open[conn] = c.silent.PushBack(silence{conn, time.Now()})
	}
}

func (c *connections) forget(conn net.Conn) bool {
	place, known := c.open[conn]
	if delete(c.open, conn); place != nil {
		c.silent.Remove(place)
	}
	return known
}

func (c *connections) makeRoom() bool {
	if c.silent.Len() == 0 {
		return false
	}
	oldest, _ := c.silent.Front().Value.(silence)
	if time.Since(oldest.since) < expendable {
		return false
	}
	drop(oldest.Conn)
	return c.forget(oldest.Conn)
}

// drop sends no farewell, which could block.
func drop(conn net.Conn) {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	_ = conn.Close()
}

func (c *connections) count() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.open)
}
