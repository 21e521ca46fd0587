package sandbox

// offHeapAbove is the size at which a buffer leaves Go's heap, where the system
// allows. There it is never copied to grow, and is gone as soon as it is freed.
const offHeapAbove = 1 << 20

// A buffer is bytes that grow with zeros. No slice of it may be used after free.
type buffer struct {
	content []byte
	// touched is how much of its capacity may not be zero.
	touched int
	mapped  bool
}

// resize never has to go past limit.
func (b *buffer) resize(size, limit int) {
	if size > cap(b.content) {
		var larger []byte
		if size > offHeapAbove {
			larger = reserve(limit)
		}
		if b.mapped = larger != nil; !b.mapped {
			larger = make([]byte, max(size, min(2*size, limit)))
		}
		b.content, b.touched = append(larger[:0], b.content...), len(b.content)
	}
	if reused := min(size, b.touched); reused > len(b.content) {
		clear(b.content[len(b.content):reused])
	}
	b.content, b.touched = b.content[:size], max(b.touched, size)
}

func (b *buffer) free() {
	if b.mapped {
		release(b.content[:cap(b.content)])
	}
	*b = buffer{}
}
