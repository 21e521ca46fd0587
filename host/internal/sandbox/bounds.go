package sandbox

import (
	"slices"
	"time"
	"unicode/utf8"
)

// What follows is the most that the sandbox ever hands over. Effects may rely
// on it, so whatever comes from a worker is held to it.

const (
	// MaxLogged covers all that one call gives to Effects.Log.
	MaxLogged = maxKeptLog + 1<<10
	// MaxProgress bounds one report.
	MaxProgress = 4 << 10
	maxText     = 2 * maxRequestHead
)

// LongestContent is enough of a body, parameters or a value to show that it is over its limit.
func (l Limits) LongestContent() int { return max(l.Request, maxTransfer) + 1 }

// LongestWait is how long a job can take to begin, once it has a place to run.
func (l Limits) LongestWait() time.Duration { return 2*maxWait + l.startTimeout() }

// Valid reports whether a guest could make this request.
func (r *Request) Valid() bool {
	size := len(r.Method) + len(r.URL)
	for name, value := range r.Headers {
		size += len(name) + len(value) + len(`"":""`)
	}
	return size <= maxText
}

// Valid reports whether a guest could make this request.
func (r *FileRequest) Valid() bool {
	operations := []FileOp{FileOpen, FileStat, FileMakeDir, FileRemove, FileRemoveDir, FileRename, FileLink}
	if r.Handle != 0 {
		operations = []FileOp{FileRead, FileWrite, FileList, FileResize, FileDescribe, FileClose}
	}
	opens := r.Write || r.Create || r.Exclusive || r.Truncate || r.Directory
	return slices.Contains(operations, r.Op) && (!opens || r.Op == FileOpen) && r.Length >= 0 && max(r.Length, len(r.Data)) <= maxTransfer &&
		len(r.Path.Mount)+len(r.Path.Name)+len(r.To.Mount)+len(r.To.Name) <= maxText
}

// Valid reports whether a guest could make this query.
func (q *Query) Valid() bool { return max(len(q.Database), len(q.Statement)) <= maxName }

// Valid reports whether a guest could make this request.
func (r *StateRequest) Valid() bool {
	return len(r.Key) <= maxName && (r.Op == StateSet || (r.Op == StateGet || r.Op == StateKeys) && len(r.Value) == 0)
}

// Valid reports whether a job could end in this error.
func (e *Error) Valid() bool {
	return e.Kind >= Failed && e.Kind <= Busy && len(e.Message) <= 8*maxExcerpt && utf8.ValidString(e.Message)
}
