package ledger

import (
	"crypto/sha256"
	"slices"

	"golang.org/x/mod/sumdb/tlog"
)

// A subtree is the hash of 2^Height records.
type subtree struct {
	Height int       `json:"height"`
	Hash   tlog.Hash `json:"hash"`
}

// A tree is a Merkle tree (RFC 6962), as the fewest subtrees that cover it.
type tree struct {
	size  int64
	parts []subtree
	// apart has earlier sizes that no part may span, so that their roots can still be found.
	apart map[int64]bool
	// mark is that of the last record, if that was read.
	mark []byte
}

func treeOf(parts []subtree, apart map[int64]bool) *tree {
	t := &tree{apart: apart}
	for _, s := range parts {
		t.grow(s)
	}
	return t
}

// grow adds a subtree, and reports whether that fits at the tree's end.
func (t *tree) grow(s subtree) bool {
	const tallest = 50
	if s.Height < 0 || s.Height > tallest || t.size>>tallest > 0 || t.size%(1<<s.Height) != 0 {
		return false
	}
	t.size += 1 << s.Height
	for len(t.parts) > 0 {
		left := t.parts[len(t.parts)-1]
		if left.Height != s.Height || t.size%(2<<s.Height) != 0 || t.apart[t.size-1<<s.Height] {
			break
		}
		t.parts, s = t.parts[:len(t.parts)-1], subtree{s.Height + 1, tlog.NodeHash(left.Hash, s.Hash)}
	}
	t.parts = append(t.parts, s)
	return true
}

// root is for a tree that keeps nothing apart.
func (t *tree) root() tlog.Hash {
	if len(t.parts) == 0 {
		return sha256.Sum256(nil)
	}
	root := t.parts[len(t.parts)-1].Hash
	for _, left := range slices.Backward(t.parts[:len(t.parts)-1]) {
		root = tlog.NodeHash(left.Hash, root)
	}
	return root
}
