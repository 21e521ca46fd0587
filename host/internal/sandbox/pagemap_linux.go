package sandbox

import (
	"os"
	"slices"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// PagemapScan is the PAGEMAP_SCAN request of Linux 6.7, from linux/fs.h.
const PagemapScan = 0xc0606610

const (
	pageIsFile    = 1 << 2
	pageIsPresent = 1 << 3
	pageIsSwapped = 1 << 4
)

type scanRequest struct {
	size, flags, start, end, walkEnd, regions, regionCount, maxPages uint64
	inverted, allOf, anyOf, reported                                 uint64
}

type scanRegion struct{ start, end, _ uint64 }

// A pageRange is a run of pages, as offsets.
type pageRange struct{ start, end int }

// A pageScan holds the buffers of a scan. It must live on the heap, where the
// address that the kernel is given stays put.
type pageScan struct {
	request scanRequest
	regions [128]scanRegion
	found   []pageRange
}

// privatePages lists the pages of b that have a copy of their own, in memory or
// swapped out. The list is valid until the next scan.
func (s *pageScan) privatePages(pagemap *os.File, b []byte) ([]pageRange, error) {
	base := uint64(uintptr(unsafe.Pointer(unsafe.SliceData(b))))
	s.found = s.found[:0]
	for next, end := base, base+uint64(len(b)); next < end; next = s.request.walkEnd {
		s.request = scanRequest{
			size: uint64(unsafe.Sizeof(s.request)), start: next, end: end,
			regions: uint64(uintptr(unsafe.Pointer(&s.regions))), regionCount: uint64(len(s.regions)),
			inverted: pageIsFile, allOf: pageIsFile, anyOf: pageIsPresent | pageIsSwapped,
		}
		n, _, errno := unix.RawSyscall(unix.SYS_IOCTL, pagemap.Fd(), PagemapScan, uintptr(unsafe.Pointer(&s.request)))
		if errno != 0 {
			return nil, errno
		}
		for _, region := range s.regions[:n] {
			s.found = append(s.found, pageRange{int(region.start - base), int(region.end - base)})
		}
	}
	return s.found, nil
}

// pagemap is nil unless this kernel has shown that it reports a written page
// and leaves out one that was only read.
var pagemap = sync.OnceValue(func() *os.File {
	file, err := os.Open("/proc/self/pagemap")
	if err != nil {
		return nil
	}
	if !reportsWrites(file) {
		_ = file.Close()
		return nil
	}
	return file
})

// RestoresByPage reports whether only the pages that a call changed are copied back. Its first call opens a file.
func RestoresByPage() bool { return pagemap() != nil }

func reportsWrites(pagemap *os.File) bool {
	page := os.Getpagesize()
	probe, err := mapImage(make([]byte, 2*page), newImageFile())
	if err != nil {
		return false
	}
	defer probe.close()
	m, err := probe.newMapping(2 * page)
	if err != nil {
		return false
	}
	defer m.free()
	m.space[page] = m.space[0] + 1
	dirty, err := m.scan.privatePages(pagemap, m.space)
	return err == nil && slices.Equal(dirty, []pageRange{{page, 2 * page}})
}
