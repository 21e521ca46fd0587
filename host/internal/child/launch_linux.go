package child

import "syscall"

// attributes give the child a session of its own, so that it has no terminal,
// and an interrupt there lets the host finish its calls.
func attributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
}
