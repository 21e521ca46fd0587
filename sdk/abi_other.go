//go:build !wasip1

package sdk

import (
	"errors"

	"github.com/toolgate/toolgate/sdk/internal/native"
)

// Outside WebAssembly, a plugin has the host that package sdktest gives it, or none.
type fakeHost interface {
	Config(key string) string
	Fetch(Request) (Response, error)
	SQL(database, statement string, params []byte) ([]byte, error)
	StateGet(key string) ([]byte, error)
	StateKeys(prefix string) ([]byte, error)
	StateSet(key string, value []byte) error
	Capability() []byte
	Progress(report []byte)
}

func init() {
	native.Call = call
	native.Manifest = func() ([]byte, error) {
		m, err := manifest()
		if err != nil {
			return nil, err
		}
		return encode(m)
	}
}

var errNoHost = errors.New("this works only in a built plugin, or under package sdktest")

func withHost[T any](use func(fakeHost) (T, error)) (none T, _ error) {
	if host, ok := native.Host.(fakeHost); ok {
		return use(host)
	}
	return none, errNoHost
}

func config(key string) string {
	value, _ := withHost(func(h fakeHost) (string, error) { return h.Config(key), nil })
	return value
}

func fetch(request Request) (Response, error) {
	return withHost(func(h fakeHost) (Response, error) { return h.Fetch(request) })
}

func sql(database, statement string, params []byte) ([]byte, error) {
	return withHost(func(h fakeHost) ([]byte, error) { return h.SQL(database, statement, params) })
}

func stateGet(key string) ([]byte, error) {
	return withHost(func(h fakeHost) ([]byte, error) { return h.StateGet(key) })
}

func stateKeys(prefix string) ([]byte, error) {
	return withHost(func(h fakeHost) ([]byte, error) { return h.StateKeys(prefix) })
}

func stateSet(key string, value []byte) error {
	_, err := withHost(func(h fakeHost) (any, error) { return nil, h.StateSet(key, value) })
	return err
}

func capability() []byte {
	claims, _ := withHost(func(h fakeHost) ([]byte, error) { return h.Capability(), nil })
	return claims
}

func progress(report []byte) {
	if host, ok := native.Host.(fakeHost); ok {
		host.Progress(report)
	}
}
