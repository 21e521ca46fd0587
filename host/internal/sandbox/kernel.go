package sandbox

import (
	"cmp"
	"errors"
	"slices"
)

const (
	// blockGap precedes each block, so that no handle is 0.
	blockGap = 24
	// blockCost pays for a block's entry in the list, and for the list's growth.
	blockCost = 48
)

var errNoRoom = errors.New("out of memory")

// A kernel is Extism's memory between host and guest: one flat space of
// blocks, whose handles are byte addresses.
type kernel struct {
	// space never shrinks in a call: as in Extism, a freed block can be read until its place is reused.
	space buffer
	// top is where the last block ends.
	top int
	// peak is the most that this call has used, which freeing a block does not give back.
	peak int
	// blocks is in address order.
	blocks []kernelBlock

	inputAt, inputLength   uint64
	outputAt, outputLength uint64
	errorHandle            uint64
}

type kernelBlock struct {
	handle, length uint64
	freed          bool
}

// emptied returns a kernel with nothing in it, on the same buffers if they are small.
func (k *kernel) emptied() kernel {
	if k.peak > offHeapAbove/4 {
		k.space.free()
		return kernel{}
	}
	k.space.resize(0, 0)
	return kernel{space: k.space, blocks: k.blocks[:0]}
}

func (k *kernel) size() int { return k.peak }

// allocate returns the handle of length zeros. They are padded to whole words,
// as guests read and write the last one whole.
func (in *instance) allocate(length uint64) (uint64, error) {
	k, limit := &in.kernel, in.program.Limits.Memory
	if length == 0 {
		return 0, nil
	} else if length > uint64(limit) {
		return 0, errNoRoom
	}
	handle := k.top + blockGap
	end := handle + int(length+7)&^7
	peak := max(k.peak, end+blockCost*(len(k.blocks)+1))
	if peak-k.peak > in.room() {
		return 0, errNoRoom
	}
	in.afford(peak - k.peak)
	clear(k.space.content[k.top:min(end, len(k.space.content))])
	k.space.resize(max(end, len(k.space.content)), limit)
	k.blocks, k.top, k.peak = append(k.blocks, kernelBlock{handle: uint64(handle), length: length}), end, peak
	return uint64(handle), nil
}

// share copies content into a new block.
func (in *instance) share(content []byte) uint64 {
	handle := must(in.allocate(uint64(len(content))))
	copy(in.kernel.block(handle), content)
	return handle
}

func (k *kernel) find(handle uint64) *kernelBlock {
	i, ok := slices.BinarySearchFunc(k.blocks, handle, func(b kernelBlock, h uint64) int { return cmp.Compare(b.handle, h) })
	if !ok || k.blocks[i].freed {
		return nil
	}
	return &k.blocks[i]
}

// block returns the content of a block, or nothing if handle does not start one.
func (k *kernel) block(handle uint64) []byte {
	if b := k.find(handle); b != nil {
		return k.space.content[handle : handle+b.length]
	}
	return nil
}

// free releases a block. Some guests free their output or error before they
// return, and Extism still delivers it, so those two stay.
func (k *kernel) free(handle uint64) {
	b := k.find(handle)
	if b == nil || handle == k.errorHandle || handle == k.outputAt || handle == k.inputAt {
		return
	}
	b.freed = true
	for last := len(k.blocks) - 1; last >= 0 && k.blocks[last].freed; last-- {
		k.top, k.blocks = int(k.blocks[last].handle-blockGap), k.blocks[:last]
	}
}

func (k *kernel) output() ([]byte, error) { return span(k.space.content, k.outputAt, k.outputLength) }
