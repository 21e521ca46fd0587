package server

import (
	"bytes"
	"cmp"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/registry"
)

const (
	// maxBody and maxValues leave room around the largest input, so that the host's own limits are those that speak.
	maxBody   = registry.MaxInputBytes + 1<<20
	maxValues = 300_000
	// valueBytes is how much text takes as much memory as one parsed value.
	valueBytes = 32
	// A client has writeTimeout to take an answer, or pressedTimeout if answers are piling up.
	writeTimeout, pressedTimeout = time.Minute, 2 * time.Second
)

var (
	errTooLarge = fmt.Errorf("a request has up to %d bytes and %d values", maxBody, maxValues)
	errOwnToken = fmt.Errorf("%s: the request's body holds its own token, which is never passed on; leave it out", api.InputInvalid)
	errNoRoom   = errors.New("there is no room for it")
)

// A holding counts a request's bytes, and its answer's while they are on their way.
type holding struct {
	http.ResponseWriter
	bodies *quota
	token  string
	bytes  int64
}

func (h *holding) hold(bytes int64) bool {
	h.bytes += bytes
	return h.bodies.add(h.token, bytes, h.bytes-bytes)
}

// take reads a request's body, if there is room for that and for what it will be parsed into.
func (h *holding) take(r *http.Request) error {
	var body []byte
	// A body of unknown length comes a part at a time.
	for part := cmp.Or(max(r.ContentLength, 0), 32<<10); int64(len(body)) != r.ContentLength; {
		if r.ContentLength > maxBody || len(body) > maxBody {
			return errTooLarge
		} else if !h.hold(part) {
			return errNoRoom
		}
		before := len(body)
		body = append(body, make([]byte, part)...)
		n, err := io.ReadFull(r.Body, body[before:])
		// What was cut short is not JSON.
		if body = body[:before+n]; err != nil {
			r.ContentLength = int64(len(body))
		}
	}
	// From a call's input it would go on to the plugin, its service and the ledger.
	if words := strings.Fields(r.Header.Get("Authorization")); bytes.Contains(body, []byte(words[len(words)-1])) {
		return errOwnToken
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	if values := countValues(body); values > maxValues {
		return errTooLarge
	} else if !h.hold(int64(values) * valueBytes) {
		return errNoRoom
	}
	return nil
}

// countValues may count too many, in a text that has few or is not JSON.
func countValues(text []byte) int {
	most := 1 + bytes.Count(text, []byte(",")) + bytes.Count(text, []byte("[")) + bytes.Count(text, []byte("{"))
	if most < 1000 {
		return most
	}
	tokens := jsontext.NewDecoder(bytes.NewBuffer(text), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	for values := 0; ; {
		within, earlier := tokens.StackIndex(tokens.StackDepth())
		switch token, err := tokens.ReadToken(); {
		case errors.Is(err, io.EOF) || values > maxValues:
			return values
		case err != nil:
			return most
		case token.Kind() != ']' && token.Kind() != '}' && (within != '{' || earlier%2 == 1):
			values++
		}
	}
}

func (h *holding) Write(answer []byte) (int, error) {
	patience := writeTimeout
	defer h.bodies.add(h.token, -int64(len(answer)), 0)
	if !h.bodies.add(h.token, int64(len(answer)), h.bytes) {
		patience = pressedTimeout
	}
	_ = http.NewResponseController(h.ResponseWriter).SetWriteDeadline(time.Now().Add(patience))
	return h.ResponseWriter.Write(answer)
}

func (h *holding) Unwrap() http.ResponseWriter { return h.ResponseWriter }
