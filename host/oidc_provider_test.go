package host_test

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/rsa"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/zitadel/oidc/v3/example/server/storage"
	"github.com/zitadel/oidc/v3/pkg/crypto"
	"github.com/zitadel/oidc/v3/pkg/oidc"
	"github.com/zitadel/oidc/v3/pkg/op"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/toolgate/toolgate/host/internal/testkit"
)

// A provider is ZITADEL's OpenID provider on loopback, with its example's clients, and keys and users that a test chooses.
type provider struct {
	*storage.Storage
	*httptest.Server
	t       testing.TB
	down    atomic.Bool
	fetches atomic.Int64

	mu   sync.Mutex
	keys []*providerKey
	next login
}

// A login is what the next token says.
type login struct {
	user, audience string
	lifetime       time.Duration
	actor          *oidc.ActorClaims
	claims         map[string]any
}

func (l login) GetSubject() string          { return l.user }
func (l login) GetAudience() []string       { return []string{l.audience} }
func (l login) GetScopes() []string         { return nil }
func (l login) GetActor() *oidc.ActorClaims { return l.actor }

type providerKey struct {
	id  string
	key any
}

func (k *providerKey) ID() string                                { return k.id }
func (k *providerKey) Key() any                                  { return k.key }
func (*providerKey) Use() string                                 { return "sig" }
func (*providerKey) Algorithm() jose.SignatureAlgorithm          { return jose.RS256 }
func (*providerKey) SignatureAlgorithm() jose.SignatureAlgorithm { return jose.RS256 }

func newProvider(t testing.TB) *provider {
	p := &provider{t: t, Server: httptest.NewUnstartedServer(nil)}
	issuer := "http://" + p.Listener.Addr().String()
	p.Storage = storage.NewStorage(storage.NewUserStore(issuer))
	p.rotate(0)
	served, err := op.NewProvider(&op.Config{CryptoKey: [32]byte{1}}, p, op.StaticIssuer(issuer), op.WithAllowInsecure())
	testkit.Must(t, err)
	p.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet && p.down.Load() {
			http.Error(w, "down", http.StatusBadGateway)
		} else {
			served.ServeHTTP(w, r)
		}
	})
	p.Start()
	t.Cleanup(p.Close)
	return p
}

// rotate signs with a new key, and goes on publishing so many of the earlier ones.
func (p *provider) rotate(keep int) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	testkit.Must(p.t, err)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.keys = append([]*providerKey{{rand.Text(), key}}, p.keys[:keep]...)
}

func (p *provider) SigningKey(context.Context) (op.SigningKey, error) { return p.keys[0], nil }

func (p *provider) KeySet(context.Context) (keys []op.Key, _ error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.fetches.Add(1)
	for _, k := range p.keys {
		keys = append(keys, &providerKey{k.id, k.key.(*rsa.PrivateKey).Public()})
	}
	return keys, nil
}

type jwtClient struct{ op.Client }

func (jwtClient) AccessTokenType() op.AccessTokenType { return op.AccessTokenTypeJWT }

func (p *provider) ClientCredentials(ctx context.Context, id, secret string) (op.Client, error) {
	client, err := p.Storage.ClientCredentials(ctx, id, secret)
	return jwtClient{client}, err
}

func (p *provider) ClientCredentialsTokenRequest(context.Context, string, []string) (op.TokenRequest, error) {
	return p.next, nil
}

func (p *provider) CreateAccessToken(context.Context, op.TokenRequest) (string, time.Time, error) {
	return rand.Text(), time.Now().Add(p.next.lifetime), nil
}

func (p *provider) GetPrivateClaimsFromScopes(context.Context, string, string, []string) (map[string]any, error) {
	return p.next.claims, nil
}

const providerClient = "sid1"

// token gets one from the token endpoint.
func (p *provider) token(l login) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	l.audience, l.lifetime = cmp.Or(l.audience, "https://gate.example/mcp"), cmp.Or(l.lifetime, time.Hour)
	p.next = l
	token, err := (&clientcredentials.Config{ClientID: providerClient, ClientSecret: "verysecret", TokenURL: p.URL + "/oauth/token"}).Token(p.t.Context())
	testkit.Must(p.t, err)
	return token.AccessToken
}

// signed makes a token that the provider's endpoints do not give.
func (p *provider) signed(typ string, all map[string]any) string {
	all["iss"], all["aud"], all["exp"] = p.URL, "https://gate.example", time.Now().Add(time.Hour).Unix()
	key := jose.SigningKey{Algorithm: jose.RS256, Key: jose.JSONWebKey{Key: p.keys[0].key, KeyID: p.keys[0].id}}
	signer, err := jose.NewSigner(key, (&jose.SignerOptions{}).WithType(jose.ContentType(typ)))
	testkit.Must(p.t, err)
	token, err := crypto.Sign(all, signer)
	testkit.Must(p.t, err)
	return token
}
