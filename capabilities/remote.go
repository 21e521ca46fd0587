package capabilities

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lestrrat-go/jwx/v4/jwk"
	"github.com/lestrrat-go/jwx/v4/jws"
)

const (
	// Keys are fetched again after keysFresh, and never used after keysStale.
	keysFresh, keysStale = time.Minute, 5 * time.Minute
	// fetchRest keeps tokens with made-up key ids from flooding the issuer.
	fetchRest    = time.Second
	fetchTimeout = 4 * time.Second
	maxKeysSize  = 1 << 20
)

// ErrKeysUnavailable is wrapped by the error for keys that cannot be fetched.
var ErrKeysUnavailable = errors.New("the issuer's keys are unavailable")

// RemoteKeys follows an issuer's JWKS through rotations: it learns a new key when that is first
// used, and drops one that was withdrawn within a minute, or five if the issuer does not answer.
type RemoteKeys struct {
	Fetch func(context.Context) (jwk.Set, error)

	fetching sync.Mutex
	last     atomic.Pointer[fetched]
}

type fetched struct {
	set        jwk.Set
	got, tried time.Time
	err        error
}

// KeysAt returns the keys at a URL.
func KeysAt(client *http.Client, url string) *RemoteKeys {
	return &RemoteKeys{Fetch: func(ctx context.Context) (jwk.Set, error) { return FetchKeys(ctx, client, url) }}
}

// FetchKeys gets a JWKS once. It passes over keys of kinds that it does not know (RFC 7517).
func FetchKeys(ctx context.Context, client *http.Client, url string) (jwk.Set, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answers %d", url, response.StatusCode)
	}
	// jwk.Fetch cannot be given this option.
	set, err := jwk.ParseReader(io.LimitReader(response.Body, maxKeysSize), jwk.WithIgnoreParseError(true))
	if err == nil && set.Len() == 0 {
		return nil, fmt.Errorf("%s has no key that can be used", url)
	}
	return set, err
}

// Succeed starts from the keys that an earlier follower of the same issuer has.
func (r *RemoteKeys) Succeed(earlier *RemoteKeys) { r.last.Store(earlier.last.Load()) }

func (f *fetched) has(keyID string, now time.Time, age time.Duration) bool {
	if f == nil || f.set == nil || now.Sub(f.got).Abs() >= age {
		return false
	}
	_, known := f.set.LookupKeyID(keyID)
	return known || keyID == ""
}

// For returns the keys by which to verify a compact JWS. They may lack the one that it names.
func (r *RemoteKeys) For(ctx context.Context, token string, now func() time.Time) (jwk.Set, error) {
	message, err := jws.Parse([]byte(token), jws.WithCompact())
	if err != nil {
		return nil, ErrMalformed
	}
	keyID, _ := message.Signatures()[0].ProtectedHeaders().KeyID()
	switch last := r.last.Load(); {
	case !last.has(keyID, now(), keysStale):
		r.fetching.Lock()
	case last.has(keyID, now(), keysFresh) || !r.fetching.TryLock():
		return last.set, nil
	}
	defer r.fetching.Unlock()
	last := r.last.Load()
	if last == nil || now().Sub(last.tried).Abs() >= fetchRest {
		last = r.refetch(ctx, last, now)
		r.last.Store(last)
	}
	if last.err != nil && !last.has(keyID, now(), keysStale) {
		return nil, fmt.Errorf("%w: %w", ErrKeysUnavailable, last.err)
	}
	return last.set, nil
}

func (r *RemoteKeys) refetch(ctx context.Context, last *fetched, now func() time.Time) *fetched {
	// Others wait for the same answer, so one caller's leaving must not end it.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), fetchTimeout)
	defer cancel()
	set, err := r.Fetch(ctx)
	if err != nil && last != nil {
		return &fetched{last.set, last.got, now(), err}
	} else if err != nil {
		set = nil
	}
	return &fetched{set, now(), now(), err}
}
