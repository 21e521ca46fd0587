//go:build !wasip1

package sdk

import "errors"

// Outside a host, as under "go test", a plugin has no config and no grants.

var errNoHost = errors.New("this works only in a built plugin")

func config(string) string                       { return "" }
func fetch(Request) (Response, error)            { return Response{}, errNoHost }
func sql(string, string, []byte) ([]byte, error) { return nil, errNoHost }
func stateGet(string) ([]byte, error)            { return nil, errNoHost }
func stateKeys(string) ([]byte, error)           { return nil, errNoHost }
func stateSet(string, []byte) error              { return errNoHost }
