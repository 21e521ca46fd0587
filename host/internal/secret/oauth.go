package secret

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"sync"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
	"golang.org/x/sync/singleflight"

	"github.com/toolgate/toolgate/host/internal/config"
)

const (
	tokenTimeout = 5 * time.Second
	// unstatedLifetime is for a token that does not say when it expires.
	unstatedLifetime = 10 * time.Minute
	// A plugin can provoke a 401, and must not be able to flood the provider that way.
	minRejectInterval = 10 * time.Second
)

// A token is an access token, kept until shortly before it expires.
type token struct {
	source *config.OAuth
	flight singleflight.Group

	mu                  sync.Mutex
	value               string
	renewAt, rejectedAt time.Time
	// issued has the expiry of each value that may still be valid, and so must still be scrubbed.
	issued map[string]time.Time
}

func (s *Secrets) accessToken(ctx context.Context, t *token) (string, error) {
	t.mu.Lock()
	value, fresh := t.value, s.Now().Before(t.renewAt)
	t.mu.Unlock()
	if fresh {
		return value, nil
	}
	// All calls that wait share one request, so none of them may cancel it.
	select {
	case result := <-t.flight.DoChan("", func() (any, error) { return s.renew(context.WithoutCancel(ctx), t) }):
		value, _ = result.Val.(string)
		return value, result.Err
	case <-ctx.Done():
		return "", errors.New("its provider did not answer within the call's time")
	}
}

func (s *Secrets) renew(ctx context.Context, t *token) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, tokenTimeout)
	defer cancel()
	clientSecret, err := s.Get(ctx, t.source.ClientSecret)
	if err != nil {
		return "", err
	}
	request := clientcredentials.Config{
		ClientID: t.source.ClientID, ClientSecret: clientSecret, TokenURL: t.source.TokenURL, Scopes: t.source.Scopes, EndpointParams: url.Values{},
	}
	for name, value := range t.source.Params {
		request.EndpointParams.Set(name, value)
	}
	// A redirect would take the client secret with it.
	client := &http.Client{Transport: s.Transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	began := s.Now()
	issued, err := request.Token(context.WithValue(ctx, oauth2.HTTPClient, client))
	if refused, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		// The rest of the answer may repeat the request.
		return "", fmt.Errorf("its provider answered with status %d and the error %.40q", refused.Response.StatusCode, s.ScrubText(refused.ErrorCode))
	} else if err != nil {
		return "", err
	}
	lifetime := unstatedLifetime
	if !issued.Expiry.IsZero() {
		lifetime = time.Until(issued.Expiry)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.value, t.renewAt = issued.AccessToken, began.Add(lifetime-min(lifetime/2, time.Minute))
	maps.DeleteFunc(t.issued, func(_ string, expiry time.Time) bool { return began.After(expiry) })
	t.issued[t.value] = began.Add(lifetime)
	return t.value, nil
}

// Rejected says that a service refused a secret. If that is an access token, the next request gets a new one.
func (s *Secrets) Rejected(name string) {
	t := s.tokens[name]
	if t == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	// Waiting twice as long for each keeps their number small.
	if now := s.Now(); now.Sub(t.rejectedAt) > minRejectInterval<<min(max(len(t.issued)-1, 0), 20) {
		t.renewAt, t.rejectedAt = now, now
	}
}

func (t *token) mayBeValid(value string) bool {
	if t == nil {
		return false
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	_, found := t.issued[value]
	return found
}
