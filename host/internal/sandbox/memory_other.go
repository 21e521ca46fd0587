//go:build !linux

package sandbox

// newMappedImage returns nil: only Linux can list the pages that a call changed.
func newMappedImage([]byte) (image, error) { return nil, nil }

// reserve returns nil, and so buffers stay on the heap.
func reserve(int) []byte { return nil }

func release([]byte) {}
