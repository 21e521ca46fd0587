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

// heapImage is the portable image: a reset copies all of it.
type heapImage []byte

func (i heapImage) newMemory(int) (memory, error) {
	return &heapMemory{image: i, content: make([]byte, 0, len(i))}, nil
}

func (heapImage) close() {}

type heapMemory struct{ image, content []byte }

func (m *heapMemory) bytes() []byte { return m.content }

func (m *heapMemory) resize(size int) []byte {
	m.content = append(m.content, make([]byte, size-len(m.content))...)
	return m.content
}

func (m *heapMemory) reset() error {
	if cap(m.content) > len(m.image)+maxResident {
		m.content = nil
	}
	m.content = append(m.content[:0], m.image...)
	return nil
}

func (m *heapMemory) free() { m.content = nil }

// maxResident is the most that an idle instance keeps of what its calls touched.
const maxResident = 16 << 20
