//go:build !wasip1

package sdk

import "errors"

// Outside a host, as under "go test", a plugin has no config and no network.

func config(string) string { return "" }

func fetch(Request) (Response, error) {
	return Response{}, errors.New("sdk.Fetch works only in a built plugin")
}
