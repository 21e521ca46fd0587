//go:build !linux

package workspace

import (
	"io/fs"
	"time"
)

func identityOf(fs.FileInfo) (changed time.Time, inode uint64) { return changed, 0 }

func isBeingWritten(string) bool { return false }
