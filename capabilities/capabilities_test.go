package capabilities

import (
	"crypto/ed25519"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lestrrat-go/jwx/v4/jwk"
	"github.com/lestrrat-go/jwx/v4/jws"
)

var (
	now = time.Unix(1_800_000_000, 0)
	key = ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func claims() *Claims {
	return &Claims{
		Issuer: "https://gate.example", Audience: "sandbox", User: "u-1", Actor: Actor{Agent: "a-1"}, Tool: "send", Scope: "mail:send",
		Resources: []string{`Domain::"corp.example"`}, Arguments: Digest([]byte("{}")), Module: Digest([]byte("m")), Policy: Digest([]byte("p")),
		Holder: must(HolderOf(key.Public())),
		ID:     "one", NotBefore: now.Unix(), Expires: now.Add(Lifetime).Unix(),
		Grants: Grants{HTTP: []HTTPGrant{{URL: "https://a.example/", Methods: []string{"POST"}, Fields: map[string]Field{}}}},
	}
}

func parties() (*Issuer, *Verifier) {
	issuer := must(NewIssuer(key))
	published := must(jwk.Parse(must(json.Marshal(issuer.Keys()))))
	return issuer, must(NewVerifier(published))
}

func TestRoundTrip(t *testing.T) {
	issuer, verifier := parties()
	token := must(issuer.Issue(claims()))
	// An empty list of fields allows none, and must not come back as no list, which allows all.
	if got := must(verifier.Verify(token, claims().Binding, now)); !reflect.DeepEqual(got, claims()) {
		t.Errorf("got %+v", got)
	}
	if _, err := jws.Verify([]byte(token), jws.WithKeySet(issuer.Keys())); err != nil {
		t.Errorf("a plain JWS library refuses it: %v", err)
	}
	if published := string(must(json.Marshal(issuer.Keys()))); strings.Contains(published, `"d"`) {
		t.Errorf("the JWKS has the private key: %s", published)
	}
}

func TestEveryBindingIsChecked(t *testing.T) {
	issuer, verifier := parties()
	token := must(issuer.Issue(claims()))
	changes := map[*Error]func(*Binding){
		ErrIssuer:              func(b *Binding) { b.Issuer += "/" },
		ErrAudience:            func(b *Binding) { b.Audience = "" },
		ErrSubject:             func(b *Binding) { b.User = "U-1" },
		ErrAgent:               func(b *Binding) { b.Actor.Agent = "a-2" },
		ErrTool:                func(b *Binding) { b.Tool = "sen" },
		ErrScope:               func(b *Binding) { b.Scope = "" },
		ErrResource:            func(b *Binding) { b.Resources = append(b.Resources, `Domain::"other.example"`) },
		ErrArguments:           func(b *Binding) { b.Arguments = Digest([]byte(`{"a":1}`)) },
		ErrModule:              func(b *Binding) { b.Module = Digest(nil) },
		ErrPolicy:              func(b *Binding) { b.Policy = Digest(nil) },
		ErrHolder:              func(b *Binding) { b.Holder = Holder{} },
		{Code: ErrPolicy.Code}: func(b *Binding) { b.Version = "2" },
	}
	if fields := reflect.TypeFor[Binding]().NumField(); len(changes) != fields {
		t.Fatalf("a binding has %d parts, and %d are tested", fields, len(changes))
	}
	for want, change := range changes {
		binding := claims().Binding
		change(&binding)
		if _, err := verifier.Verify(token, binding, now); err == nil || err.(*Error).Code != want.Code { //nolint:errorlint // It is not wrapped.
			t.Errorf("got %v, want %s", err, want.Code)
		}
	}
	for offset, want := range map[time.Duration]error{-time.Second: ErrNotYetValid, 0: nil, Lifetime - time.Second: nil, Lifetime: ErrExpired} {
		if _, err := verifier.Verify(token, claims().Binding, now.Add(offset)); !errors.Is(err, want) {
			t.Errorf("after %v: got %v, want %v", offset, err, want)
		}
	}
}

func TestForgeries(t *testing.T) {
	issuer, verifier := parties()
	encode := func(text string) string { return base64.RawURLEncoding.EncodeToString([]byte(text)) }
	parts := strings.Split(must(issuer.Issue(claims())), ".")
	header := string(must(base64.RawURLEncoding.DecodeString(parts[0])))
	signed := func(header string) string {
		text := encode(header) + "." + parts[1]
		return text + "." + encode(string(ed25519.Sign(key, []byte(text))))
	}
	issued := func(change func(*Claims)) string {
		c := claims()
		change(c)
		return must(issuer.Issue(c))
	}
	_, stranger, _ := ed25519.GenerateKey(nil)
	for name, c := range map[string]struct {
		token string
		want  error
	}{
		"control":       {signed(header), nil},
		"empty":         {"", ErrMalformed},
		"too long":      {strings.Repeat("a", MaxSize) + "..", ErrMalformed},
		"alg none":      {encode(strings.Replace(header, "EdDSA", "none", 1)) + "." + parts[1] + ".", ErrSignature},
		"no signature":  {parts[0] + "." + parts[1] + ".", ErrSignature},
		"another typ":   {signed(strings.Replace(header, Type, "JWT", 1)), ErrSignature},
		"crit":          {signed(strings.Replace(header, "{", `{"crit":["x"],"x":1,`, 1)), ErrSignature},
		"another key":   {must(must(NewIssuer(stranger)).Issue(claims())), ErrSignature},
		"other payload": {parts[0] + "." + strings.Split(issued(func(c *Claims) { c.ID = "two" }), ".")[1] + "." + parts[2], ErrSignature},
		"no exp":        {issued(func(c *Claims) { c.Expires = 0 }), ErrMalformed},
		"no jti":        {issued(func(c *Claims) { c.ID = "" }), ErrMalformed},
		"no holder":     {issued(func(c *Claims) { c.Holder = Holder{} }), ErrMalformed},
	} {
		if _, err := verifier.Verify(c.token, claims().Binding, now); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}

func TestSpentOnce(t *testing.T) {
	var spent Spent
	var wins atomic.Int32
	var group sync.WaitGroup
	for range 50 {
		group.Go(func() {
			if err := spent.Spend(claims(), now); err == nil {
				wins.Add(1)
			} else if !errors.Is(err, ErrReplayed) {
				t.Error(err)
			}
		})
	}
	if group.Wait(); wins.Load() != 1 {
		t.Errorf("it was spent %d times", wins.Load())
	}

	later := claims()
	later.ID, later.Expires = "two", now.Add(2*time.Hour).Unix()
	if err := spent.Spend(later, now.Add(time.Hour)); err != nil {
		t.Fatal(err)
	}
	if err := spent.Spend(claims(), now); !errors.Is(err, ErrExpired) {
		t.Errorf("turning the clock back gave %v", err)
	}
}

func FuzzVerify(f *testing.F) {
	issuer, verifier := parties()
	token := must(issuer.Issue(claims()))
	for _, seed := range []string{token, token + "==", token + "\n", "a.b.c"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, token string) {
		if got, err := verifier.Verify(token, claims().Binding, now); err == nil && !reflect.DeepEqual(got, claims()) {
			t.Errorf("claims that were never issued verify: %+v", got)
		}
	})
}

func ExampleVerifier_Verify() {
	issuer, verifier := parties()
	token, _ := issuer.Issue(claims())

	var spent Spent
	for range 2 {
		verified, err := verifier.Verify(token, claims().Binding, now)
		if err == nil {
			err = spent.Spend(verified, now)
		}
		fmt.Println(err)
	}
	// Output:
	// <nil>
	// the capability has been spent
}
