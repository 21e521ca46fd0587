// Package httpsink posts the ledger to a collector, as JSON Lines.
package httpsink

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/toolgate/toolgate/host/extension"
	"github.com/toolgate/toolgate/host/extension/internal/remote"
)

// Config says where the collector is.
type Config struct {
	URL string `json:"url"`
	// Token is sent as "Authorization: Bearer", or else alone in Header.
	Token  string `json:"token"`
	Header string `json:"header"`
	// Format is the header's value, with {secret} for the token.
	Format string `json:"format"`
	// CA is a file of certificates to trust besides the system's.
	CA string `json:"ca"`
}

const slot = "{secret}"

// Check returns every fault that shows without a connection.
func (c Config) Check() error {
	faults := []error{remote.CheckURL(c.URL, "url")}
	if c.Token == "" && c.Header+c.Format != "" {
		faults = append(faults, extension.Invalid("header and format need a token"))
	}
	if c.Header != "" && !httpguts.ValidHeaderFieldName(c.Header) {
		faults = append(faults, extension.Invalid("this is not a header's name; write it as in X-Api-Key", "header"))
	}
	if c.Format != "" && !strings.Contains(c.Format, slot) {
		faults = append(faults, extension.Invalid(`say where the token goes, as in "Token `+slot+`"`, "format"))
	}
	return errors.Join(faults...)
}

// Files lists the files that the config names.
func (c Config) Files() []string { return []string{c.CA} }

// Open returns a sink. It makes no request.
func Open(_ context.Context, c Config) (extension.Extension, error) {
	client, err := remote.NewClient(c.CA)
	if err := errors.Join(c.Check(), err); err != nil {
		return extension.Extension{}, err
	}
	if c.Header == "" {
		c.Header, c.Format = "Authorization", cmp.Or(c.Format, "Bearer "+slot)
	}
	return extension.Extension{Sink: collector{c, client}.post}, nil
}

type collector struct {
	Config
	client *remote.Client
}

func (c collector) post(ctx context.Context, records []extension.Record) error {
	var body []byte
	for _, record := range records {
		body = append(append(body, record.JSON...), '\n')
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.URL, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/x-ndjson")
	if c.Token != "" {
		request.Header.Set(c.Header, strings.ReplaceAll(cmp.Or(c.Format, slot), slot, c.Token))
	}
	response, err := c.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	// A connection is used again only once its answer has been read.
	_, _ = io.CopyN(io.Discard, response.Body, 64<<10)
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("the collector answered with status %d", response.StatusCode)
	}
	return nil
}
