package sandbox

import "errors"

const pageSize = 64 << 10

// An image is the linear memory of a snapshot.
type image interface {
	// newMemory returns an empty memory that can grow to limit bytes and be reset to the image.
	newMemory(limit int) (memory, error)
	close()
}

// A memory backs the linear memory of one instance.
type memory interface {
	bytes() []byte
	// resize grows the memory with zeros.
	resize(size int) []byte
	// reset brings back the size and the content of the image.
	reset() error
	free()
}

var errOutOfBounds = errors.New("an address given to the host is out of bounds")

func span(b []byte, address, length uint64) ([]byte, error) {
	if size := uint64(len(b)); address > size || length > size-address {
		return nil, errOutOfBounds
	}
	return b[address : address+length], nil
}

// copiedImage is the portable image: a reset copies all of it.
type copiedImage []byte

func (i copiedImage) newMemory(limit int) (memory, error) {
	return &copiedMemory{image: i, limit: limit}, nil
}

func (copiedImage) close() {}

type copiedMemory struct {
	buffer
	image []byte
	limit int
}

func (m *copiedMemory) bytes() []byte { return m.content[:len(m.content):len(m.content)] }

func (m *copiedMemory) resize(size int) []byte {
	m.buffer.resize(size, m.limit)
	return m.bytes()
}

func (m *copiedMemory) reset() error {
	if len(m.content) > len(m.image)+maxResident {
		m.free()
	}
	copy(m.resize(len(m.image)), m.image)
	return nil
}

// maxResident is the most that an idle instance keeps of what its calls touched.
const maxResident = 16 << 20
