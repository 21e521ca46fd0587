// Package native joins package sdk to package sdktest, outside WebAssembly.
package native

// Package sdk sets these.
var (
	Call     func(tool string, input []byte) ([]byte, error)
	Manifest func() ([]byte, error)
)

// Host stands in for the host while it is set. Its methods are those that package sdk asks of it.
var Host any
