package sandbox

import (
	"context"
	"errors"
	"log/slog"
)

// Effects is everything outside that a job can reach. An error from a method
// stops the guest, and Run returns it; what the guest may handle is in the
// answer. Bytes in a request are the guest's own, and last only until the method returns.
type Effects interface {
	// Module returns the plugin's bytes. It is asked only when they must be compiled.
	Module() ([]byte, error)
	HTTP(context.Context, Request) (Response, error)
	File(context.Context, FileRequest) (FileReply, error)
	Query(context.Context, Query) (Reply, error)
	State(context.Context, StateRequest) (Reply, error)
	// Capability returns the claims of the call's capability, as JSON.
	Capability(context.Context) (Reply, error)
	// Progress receives a report as the guest wrote it.
	Progress(ctx context.Context, report []byte) error
	// Log receives what the guest logs or prints.
	Log(slog.Level, string)
}

// A Request is an HTTP request as the guest wrote it.
type Request struct {
	Method  string            `json:"method"`
	URL     string            `json:"url"`
	Headers map[string]string `json:"headers"`
	Body    []byte            `json:"-" cbor:"body"`
}

// A Response is what the guest gets back.
type Response struct {
	Status  int
	Headers map[string]string
	Body    []byte
	// Failure says why there is no answer.
	Failure string
}

// A Query names one of the operator's statements. Params is a JSON list, or empty.
type Query struct {
	Database, Statement string
	Params              []byte
}

// StateOp is an operation on a plugin's state.
type StateOp string

// The operations. For StateKeys, the key is a prefix.
const (
	StateGet  StateOp = "get"
	StateSet  StateOp = "set"
	StateKeys StateOp = "keys"
)

// A StateRequest reads or changes a plugin's state. Setting an empty value removes the key.
type StateRequest struct {
	Op    StateOp
	Key   string
	Value []byte
}

// A Reply answers a Query or a StateRequest, or has the Failure that says why it does not.
type Reply struct {
	Data    []byte
	Failure string
}

// FileOp is an operation on a path or on an open file.
type FileOp string

// The operations on a path.
const (
	FileOpen      FileOp = "open"
	FileStat      FileOp = "stat"
	FileMakeDir   FileOp = "mkdir"
	FileRemove    FileOp = "remove"
	FileRemoveDir FileOp = "rmdir"
	FileRename    FileOp = "rename"
	FileLink      FileOp = "link"
)

// The operations on an open file.
const (
	FileRead     FileOp = "read"
	FileWrite    FileOp = "write"
	FileList     FileOp = "list"
	FileResize   FileOp = "resize"
	FileDescribe FileOp = "describe"
	FileClose    FileOp = "close"
)

// A Path is a name under a mount point. With no Mount, it is under none.
type Path struct{ Mount, Name string }

// A FileRequest is one of WASI's file operations.
type FileRequest struct {
	Op FileOp
	// To is where a rename leads.
	Path, To Path
	// These say how a path is opened. Follow is also for FileStat.
	Write, Create, Exclusive, Truncate, Directory, Follow bool

	Handle int
	// Offset is where to read or write, the new size, or how many entries of a list to pass over.
	Offset int64
	// Append writes at the end, whatever the Offset, or opens a file for that.
	Append bool
	Length int
	Data   []byte
}

// A FileReply answers a FileRequest, unless it has an Errno.
type FileReply struct {
	Errno Errno
	// Failure says why the host refused.
	Failure string
	Handle  int
	Info    FileInfo
	Data    []byte
	// End is the offset after a write.
	End int64
	// Entries are the next few of a list, with only Name and Type. There are none at its end.
	Entries []FileInfo
}

// FileInfo describes a file.
type FileInfo struct {
	Name string
	Type FileType
	Size int64
	// Modified is in nanoseconds since 1970.
	Modified int64
}

// FileType is WASI's number for a kind of file.
type FileType byte

// The kinds of file. TypeOther is a socket's, since runtimes take an unknown kind for a plain file.
const (
	typeStream    FileType = 2
	TypeDirectory FileType = 3
	TypeRegular   FileType = 4
	TypeOther     FileType = 6
	TypeLink      FileType = 7
)

// Errno is WASI's number for an error.
type Errno uint16

// The errors that the host gives.
const (
	ErrnoAccess       Errno = 2
	ErrnoBadFile      Errno = 8
	ErrnoQuota        Errno = 19
	ErrnoExists       Errno = 20
	ErrnoInvalid      Errno = 28
	ErrnoIO           Errno = 29
	ErrnoIsDirectory  Errno = 31
	ErrnoLoop         Errno = 32
	ErrnoTooManyOpen  Errno = 33
	ErrnoNameTooLong  Errno = 37
	ErrnoNotFound     Errno = 44
	ErrnoNoSpace      Errno = 51
	ErrnoNotDirectory Errno = 54
	ErrnoNotEmpty     Errno = 55
	ErrnoUnsupported  Errno = 58
	ErrnoCrossDevice  Errno = 75
)

// Inert is a module with no way out.
type Inert []byte

var errNoAuthority = errors.New("it reached outside while starting, when it has no authority")

// Module implements Effects.
func (i Inert) Module() ([]byte, error) { return i, nil }

// HTTP implements Effects.
func (Inert) HTTP(context.Context, Request) (Response, error) { return Response{}, errNoAuthority }

// File implements Effects. Runtimes look for files as they start, and do without them.
func (Inert) File(context.Context, FileRequest) (FileReply, error) {
	return FileReply{Errno: ErrnoAccess, Failure: errNoAuthority.Error()}, nil
}

// Query implements Effects.
func (Inert) Query(context.Context, Query) (Reply, error) { return Reply{}, errNoAuthority }

// State implements Effects.
func (Inert) State(context.Context, StateRequest) (Reply, error) { return Reply{}, errNoAuthority }

// Capability implements Effects.
func (Inert) Capability(context.Context) (Reply, error) { return Reply{}, errNoAuthority }

// Progress implements Effects.
func (Inert) Progress(context.Context, []byte) error { return nil }

// Log implements Effects.
func (Inert) Log(slog.Level, string) {}
