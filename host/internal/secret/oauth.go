package secret

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/toolgate/toolgate/host/internal/config"
)

const (
	tokenTimeout = 5 * time.Second
	// unstatedLifetime is for a token that does not say when it expires.
	unstatedLifetime = 10 * time.Minute
)

// accessToken gets a token, to be used until shortly before it expires.
func (s *Secrets) accessToken(ctx context.Context, source *config.OAuth) (fetched, error) {
	ctx, cancel := context.WithTimeout(ctx, tokenTimeout)
	defer cancel()
	clientSecret, err := s.Get(ctx, source.ClientSecret)
	if err != nil {
		return fetched{}, err
	}
	request := clientcredentials.Config{
		ClientID: source.ClientID, ClientSecret: clientSecret, TokenURL: source.TokenURL, Scopes: source.Scopes, EndpointParams: url.Values{},
	}
	for name, value := range source.Params {
		request.EndpointParams.Set(name, value)
	}
	// A redirect would take the client secret with it.
	client := &http.Client{Transport: s.Transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	issued, err := request.Token(context.WithValue(ctx, oauth2.HTTPClient, client))
	if refused, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		// The rest of the answer may repeat the request.
		return fetched{}, fmt.Errorf("its provider answered with status %d and the error %.40q", refused.Response.StatusCode, s.ScrubText(refused.ErrorCode))
	} else if err != nil {
		return fetched{}, err
	}
	lifetime := unstatedLifetime
	if !issued.Expiry.IsZero() {
		lifetime = time.Until(issued.Expiry)
	}
	return fetched{issued.AccessToken, lifetime - min(lifetime/2, time.Minute), lifetime}, nil
}
