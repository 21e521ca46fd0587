package worker

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"sync"

	"github.com/fxamacker/cbor/v2"

	"github.com/toolgate/toolgate/host/internal/sandbox"
)

// An order goes from the host to a worker. It has one of its parts.
type order struct {
	Job    *job   `cbor:",omitempty"`
	Cancel bool   `cbor:",omitempty"`
	Reply  *reply `cbor:",omitempty"`
	Shed   bool   `cbor:",omitempty"`
}

type job struct {
	Export string
	Input  []byte
}

// A reply answers a report that asks for something.
type reply struct {
	// Refused stops the guest, or denies the worker memory.
	Refused bool              `cbor:",omitempty"`
	HTTP    sandbox.Response  `cbor:",omitzero"`
	File    sandbox.FileReply `cbor:",omitzero"`
	Data    sandbox.Reply     `cbor:",omitzero"`
}

// A report goes from a worker to the host, which trusts nothing in it. It has
// one of its parts, or none to show that the worker is alive.
type report struct {
	Holds      *int                  `cbor:",omitempty"`
	Began      bool                  `cbor:",omitempty"`
	HTTP       *sandbox.Request      `cbor:",omitempty"`
	File       *sandbox.FileRequest  `cbor:",omitempty"`
	Query      *sandbox.Query        `cbor:",omitempty"`
	State      *sandbox.StateRequest `cbor:",omitempty"`
	Capability bool                  `cbor:",omitempty"`
	Progress   []byte                `cbor:",omitempty"`
	Log        *logLine              `cbor:",omitempty"`
	Done       *outcome              `cbor:",omitempty"`
}

type logLine struct {
	Level slog.Level
	Text  string
}

type outcome struct {
	Output []byte
	Error  *sandbox.Error `cbor:",omitempty"`
}

// A lane is a connection that carries one job at a time, as CBOR messages with
// their lengths before them. So a worker can say nothing out of turn, or at any
// length, as it could through go-plugin's multiplexer and gob.
type lane struct {
	net.Conn
	in *bufio.Reader
	// limit bounds a message that comes in.
	limit int
	// sending keeps a cancellation out of the middle of another message.
	sending sync.Mutex
}

func newLane(conn net.Conn, limit int) *lane {
	return &lane{Conn: conn, in: bufio.NewReader(conn), limit: limit}
}

const lengthSize = 8

func (l *lane) send(message any) error {
	frame := bytes.NewBuffer(make([]byte, lengthSize, 512))
	if err := cbor.MarshalToBuffer(message, frame); err != nil {
		return err
	}
	binary.BigEndian.PutUint64(frame.Bytes(), uint64(frame.Len()-lengthSize))
	l.sending.Lock()
	defer l.sending.Unlock()
	_, err := l.Write(frame.Bytes())
	return err
}

// A name that is not UTF-8 must arrive as the guest wrote it.
var decoder, _ = cbor.DecOptions{UTF8: cbor.UTF8DecodeInvalid, TagsMd: cbor.TagsForbidden}.DecMode()

// errRogue marks what no worker says unless its guest has taken it over.
var errRogue = errors.New("broke the protocol")

func (l *lane) receive(message any) error {
	var prefix [lengthSize]byte
	if _, err := io.ReadFull(l.in, prefix[:]); err != nil {
		return err
	}
	length := binary.BigEndian.Uint64(prefix[:])
	if length > uint64(l.limit) {
		return fmt.Errorf("%w with a message of %d bytes", errRogue, length)
	}
	encoded := make([]byte, length)
	if _, err := io.ReadFull(l.in, encoded); err != nil {
		return err
	}
	if decoder.Unmarshal(encoded, message) != nil {
		return fmt.Errorf("%w with a malformed message", errRogue)
	}
	return nil
}
