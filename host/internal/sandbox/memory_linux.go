package sandbox

import (
	"errors"
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// Up to copyWhole bytes, copying costs less than asking what changed.
	copyWhole = 256 << 10
	// A page that was written once stays private, and is copied back after every
	// call. Sharing them all again now and then keeps one large call from taxing
	// the small ones after it.
	reshareAbove = 512 << 10
	reshareEvery = 64
)

const access = unix.PROT_READ | unix.PROT_WRITE

// reserve returns zeros that take memory only once they are touched, or nil.
func reserve(size int) []byte {
	space, _ := unix.Mmap(-1, 0, size, access, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_NORESERVE)
	return space
}

func release(space []byte) { _ = unix.Munmap(space) }

// A mappedImage lives in a memfd that each instance maps privately, so
// instances share the pages that they only read.
type mappedImage struct {
	file    *os.File
	content []byte
}

// newMappedImage returns nil where the portable image is the better or the only choice.
func newMappedImage(content []byte, newFile func() *os.File) (image, error) {
	if len(content) <= copyWhole || pagemap() == nil {
		return nil, nil
	}
	mapped, err := mapImage(content, newFile())
	if err != nil {
		return nil, fmt.Errorf("map its snapshot: %w", err)
	}
	return mapped, nil
}

// newImageFile returns a file in memory, or nil, to which nothing can be written.
func newImageFile() *os.File {
	if fd, err := unix.MemfdCreate("toolgate-snapshot", unix.MFD_CLOEXEC); err == nil {
		return os.NewFile(uintptr(fd), "snapshot")
	}
	return nil
}

func mapImage(content []byte, file *os.File) (_ *mappedImage, err error) {
	i := &mappedImage{file: file}
	if _, err = file.Write(content); err == nil {
		i.content, err = unix.Mmap(int(file.Fd()), 0, len(content), unix.PROT_READ, unix.MAP_PRIVATE)
	}
	if err != nil {
		return nil, errors.Join(err, i.file.Close())
	}
	return i, nil
}

func (i *mappedImage) close() {
	_ = unix.Munmap(i.content)
	_ = i.file.Close()
}

func (i *mappedImage) newMemory(limit int) (memory, error) { return i.newMapping(limit) }

// newMapping reserves limit bytes of zeros, and lays the image over their start.
func (i *mappedImage) newMapping(limit int) (*mappedMemory, error) {
	space := reserve(limit)
	if space == nil {
		return nil, errors.New("the system has no address space for its memory")
	}
	// A huge page would be reported, and cleared, as two megabytes. Kernels without them refuse.
	_ = unix.Madvise(space, unix.MADV_NOHUGEPAGE)
	_, err := unix.MmapPtr(int(i.file.Fd()), 0, unsafe.Pointer(&space[0]), uintptr(len(i.content)), access, unix.MAP_PRIVATE|unix.MAP_FIXED)
	if err != nil {
		return nil, errors.Join(err, unix.Munmap(space))
	}
	return &mappedMemory{image: i.content, space: space}, nil
}

// A mappedMemory is reset by copying back only the pages that it no longer shares.
type mappedMemory struct {
	image  []byte
	space  []byte
	size   int
	resets int
	scan   pageScan
}

func (m *mappedMemory) bytes() []byte { return m.space[:m.size:m.size] }

func (m *mappedMemory) resize(size int) []byte {
	m.size = size
	return m.bytes()
}

func (m *mappedMemory) reset() error {
	used := m.bytes()
	m.size = len(m.image)
	// The first reset undoes instantiation, which wrote every data segment.
	if m.resets++; m.resets == 1 || len(used) > len(m.image)+maxResident {
		return m.reshare()
	}
	dirty, err := m.scan.privatePages(pagemap(), used)
	if err != nil {
		return err
	}
	total := 0
	for _, pages := range dirty {
		total += pages.end - pages.start
	}
	if total > maxResident || total > reshareAbove && m.resets%reshareEvery == 0 {
		return m.reshare()
	}
	for _, pages := range dirty {
		target := used[pages.start:pages.end]
		clear(target[copy(target, m.image[min(pages.start, len(m.image)):]):])
	}
	return nil
}

// reshare drops every private page. The next call pays in page faults.
func (m *mappedMemory) reshare() error { return unix.Madvise(m.space, unix.MADV_DONTNEED) }

func (m *mappedMemory) free() {
	if m.space != nil {
		release(m.space)
	}
	m.space, m.size = nil, 0
}
