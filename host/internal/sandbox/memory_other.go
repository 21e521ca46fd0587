//go:build !linux

package sandbox

import "os"

// newMappedImage returns nil: only Linux can list the pages that a call changed.
func newMappedImage([]byte, func() *os.File) (image, error) { return nil, nil }

func newImageFile() *os.File { return nil }

// RestoresByPage reports whether only the pages that a call changed are copied back.
func RestoresByPage() bool { return false }

// reserve returns nil, and so buffers stay on the heap.
func reserve(int) []byte { return nil }

func release([]byte) {}
