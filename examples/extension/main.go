// Command extension is a whole extension: a fact resolver that classifies mail
// domains by the list in its config. docs/extensions.md shows how to install it.
package main

import (
	"context"
	"errors"
	"slices"

	"github.com/cedar-policy/cedar-go"

	"github.com/toolgate/toolgate/host/extension"
)

type config struct {
	Internal []cedar.String `json:"internal"`
}

func (c config) facts(_ context.Context, uids []cedar.EntityUID) (found []cedar.Entity, _ error) {
	for _, uid := range uids {
		class := cedar.String("external")
		if slices.Contains(c.Internal, uid.ID) {
			class = "internal"
		}
		found = append(found, cedar.Entity{UID: uid, Attributes: cedar.NewRecord(cedar.RecordMap{"class": class})})
	}
	return found, nil
}

func main() {
	extension.Serve(func(_ context.Context, c config) (extension.Extension, error) {
		if len(c.Internal) == 0 {
			return extension.Extension{}, errors.New("list the company's domains under internal")
		}
		return extension.Extension{Facts: c.facts}, nil
	})
}
