package sandbox

import (
	"cmp"
	"errors"
	"slices"
)

// blockGap precedes each block, so that no handle is 0. It also pays for the
// block's entry in the list.
const blockGap = 24

var errNoRoom = errors.New("out of memory")

// A kernel is Extism's memory between host and guest: one flat space of
// blocks, whose handles are byte addresses.
type kernel struct {
	space []byte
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
	if cap(k.space) > 1<<20 {
		return kernel{}
	}
	return kernel{space: k.space[:0], blocks: k.blocks[:0]}
}

func (k *kernel) size() int { return len(k.space) }

// allocate returns the handle of length zeros. They are padded to whole words,
// as guests read and write the last one whole.
func (k *kernel) allocate(length uint64, room int) (uint64, error) {
	if length == 0 {
		return 0, nil
	}
	padded := blockGap + (length+7)&^7
	if room < 0 || length > uint64(room) || padded > uint64(room) {
		return 0, errNoRoom
	}
	handle := uint64(len(k.space)) + blockGap
	k.space = append(k.space, make([]byte, padded)...)
	k.blocks = append(k.blocks, kernelBlock{handle: handle, length: length})
	return handle, nil
}

func (k *kernel) store(content []byte, room int) (uint64, error) {
	handle, err := k.allocate(uint64(len(content)), room)
	copy(k.block(handle), content)
	return handle, err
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
		return k.space[handle : handle+b.length]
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
		k.space, k.blocks = k.space[:k.blocks[last].handle-blockGap], k.blocks[:last]
	}
}

func (k *kernel) setInput(input []byte, room int) (err error) {
	k.inputAt, err = k.store(input, room)
	k.inputLength = uint64(len(input))
	return err
}

func (k *kernel) output() ([]byte, error) { return span(k.space, k.outputAt, k.outputLength) }
