package capabilities

import (
	"bytes"
	"context"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"encoding/base64"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/lestrrat-go/jwx/v4/jwa"
	"github.com/lestrrat-go/jwx/v4/jwk"
	"github.com/lestrrat-go/jwx/v4/jws"
)

var update = flag.Bool("update", false, "write testdata/vectors.json anew")

const vectorsFile = "testdata/vectors.json"

type vectors struct {
	About    string          `json:"about"`
	Now      int64           `json:"now"`
	Issuer   string          `json:"issuer"`
	Audience string          `json:"audience"`
	JWKS     json.RawMessage `json:"jwks"`
	Requests []vector        `json:"requests"`
}

type vector struct {
	Name          string `json:"name"`
	Expect        string `json:"expect"`
	Method        string `json:"method"`
	Target        string `json:"target"`
	Body          string `json:"body"`
	Authorization string `json:"authorization"`
	DPoP          string `json:"dpop"`
}

const origin = "https://billing.example"

// A draft is a request's parts before they are signed.
type draft struct {
	vector
	claims               *Claims
	proof                proofClaims
	header, proofHeader  string
	signer, holder       ed25519.PrivateKey
	scheme, signedSuffix string
}

func makeVectors() []byte {
	seed := func(b byte) ed25519.PrivateKey {
		return ed25519.NewKeyFromSeed(bytes.Repeat([]byte{b}, ed25519.SeedSize))
	}
	issuer, prover, stranger := must(NewIssuer(key)), must(NewProver(seed(1))), must(NewProver(seed(2)))
	all := vectors{
		About: "Requests to a service that accepts Toolgate's capabilities. Check them in order, at the time now. Each expects ok, or a refusal with that code.",
		Now:   now.Unix(), Issuer: claims().Issuer, Audience: origin, JWKS: must(json.Marshal(issuer.Keys())),
	}
	add := func(name string, want *Error, change func(*draft)) {
		d := draft{
			Name: name, Expect: "ok", Method: "POST", Target: "/v1/refunds?order=7", Body: `{"amount":5}`,
			claims: claims(), proof: proofClaims{ID: name, Method: "POST", URL: origin + "/v1/refunds", Issued: float64(now.Unix())},
			header: string(issuer.header), proofHeader: string(prover.header), signer: key, holder: prover.key, scheme: "DPoP",
		}
		d.claims.ID, d.claims.Audience, d.claims.Holder, d.claims.Grants = name, origin, prover.Holder, Grants{}
		d.claims.Request, d.claims.Correlation, d.claims.Outcome = RequestDigest("order=7", []byte(d.Body)), "a-call", "allow"
		change(&d)
		token := must(sign(d.signer, []byte(d.header), d.claims))
		if strings.Contains(d.header, "none") {
			token = token[:strings.LastIndexByte(token, '.')+1]
		}
		d.proof.Hash = hashOf(token + d.signedSuffix)
		if d.Authorization, d.DPoP = d.scheme+" "+token, must(sign(d.holder, []byte(d.proofHeader), d.proof)); d.proofHeader == "" {
			d.DPoP = ""
		}
		if want != nil {
			d.Expect = want.Code
		}
		all.Requests = append(all.Requests, d.vector)
	}
	swap := func(text *string, old, with string) { *text = strings.Replace(*text, old, with, 1) }
	add("changed body, which spends nothing", ErrRequest, func(d *draft) { d.claims.ID, d.Body = "valid", `{"amount":5000}` })
	add("valid", nil, func(*draft) {})
	add("replayed with a new proof", ErrReplayed, func(d *draft) { d.claims.ID = "valid" })
	add("htu spelled another way", nil, func(d *draft) { d.proof.URL = "HTTPS://Billing.example:443/v1/refunds" })
	add("changed query", ErrRequest, func(d *draft) { d.Target = "/v1/refunds?order=8" })
	add("bearer scheme", ErrMalformed, func(d *draft) { d.scheme = "Bearer" })
	add("no jti", ErrMalformed, func(d *draft) { d.claims.ID = "" })
	add("no exp", ErrMalformed, func(d *draft) { d.claims.Expires = 0 })
	add("alg none", ErrSignature, func(d *draft) { swap(&d.header, "EdDSA", "none") })
	add("another typ", ErrSignature, func(d *draft) { swap(&d.header, Type, "JWT") })
	add("another key", ErrSignature, func(d *draft) { d.signer = stranger.key })
	add("expired", ErrExpired, func(d *draft) { d.claims.Expires = now.Unix() })
	add("not yet valid", ErrNotYetValid, func(d *draft) { d.claims.NotBefore++ })
	add("another issuer", ErrIssuer, func(d *draft) { d.claims.Issuer = "https://other.example" })
	add("for the sandbox", ErrAudience, func(d *draft) { d.claims.Audience = "toolgate:sandbox" })
	add("another holder", ErrHolder, func(d *draft) { d.holder, d.proofHeader = stranger.key, string(stranger.header) })
	add("no proof", ErrProof, func(d *draft) { d.proofHeader = "" })
	add("proof not signed by its jwk", ErrProof, func(d *draft) { d.holder = stranger.key })
	add("proof of another typ", ErrProof, func(d *draft) { swap(&d.proofHeader, proofType, "JWT") })
	add("proof with crit", ErrProof, func(d *draft) { swap(&d.proofHeader, "{", `{"crit":["x"],"x":1,`) })
	add("proof with a private key", ErrProof, func(d *draft) {
		swap(&d.proofHeader, `"kty"`, `"d":"`+base64.RawURLEncoding.EncodeToString(d.holder.Seed())+`","kty"`)
	})
	add("proof with no jti", ErrProof, func(d *draft) { d.proof.ID = "" })
	add("proof for another method", ErrProof, func(d *draft) { d.Method = "PUT" })
	add("proof for another path", ErrProof, func(d *draft) { d.Target = "/v1/payouts?order=7" })
	add("proof for another capability", ErrProof, func(d *draft) { d.signedSuffix = "x" })
	add("old proof", ErrProof, func(d *draft) { d.proof.Issued -= 61 })
	add("future proof", ErrProof, func(d *draft) { d.proof.Issued += 61 })
	return append(must(json.MarshalIndent(all, "", "  ")), '\n')
}

func TestVectors(t *testing.T) {
	if *update {
		must(0, os.WriteFile(vectorsFile, makeVectors(), 0o600))
	}
	published := must(os.ReadFile(vectorsFile))
	if !bytes.Equal(published, makeVectors()) {
		t.Error("the format has changed; if that is meant, run this test with -update")
	}
	var all vectors
	must(0, json.Unmarshal(published, &all))
	service := &Service{
		Issuer: all.Issuer, Audience: all.Audience, Now: func() time.Time { return time.Unix(all.Now, 0) },
		Keys: &RemoteKeys{Fetch: func(context.Context) (jwk.Set, error) { return jwk.Parse(all.JWKS) }},
	}
	for _, v := range all.Requests {
		request, answer := httptest.NewRequestWithContext(t.Context(), v.Method, v.Target, strings.NewReader(v.Body)), httptest.NewRecorder()
		if request.Header.Set("Authorization", v.Authorization); v.DPoP != "" {
			request.Header.Set(ProofHeader, v.DPoP)
		}
		service.Protect(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprint(w, "ok:") })).ServeHTTP(answer, request)
		if !strings.HasPrefix(answer.Body.String(), v.Expect+":") || (answer.Code == http.StatusOK) != (v.Expect == "ok") {
			t.Errorf("%s: got %d %s, want %s", v.Name, answer.Code, answer.Body, v.Expect)
		}
	}
}

func TestProofsFromAPlainJWSLibrary(t *testing.T) {
	curve, modulus := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)), must(rsa.GenerateKey(rand.Reader, 2048))
	for _, c := range []struct {
		algorithm       jwa.SignatureAlgorithm
		private, public any
		want            error
	}{
		{jwa.ES256(), curve, curve.Public(), nil}, {jwa.PS256(), modulus, modulus.Public(), nil}, {jwa.RS256(), modulus, modulus.Public(), nil},
		{jwa.EdDSAEd25519(), key, key.Public(), nil}, {jwa.HS256(), []byte(key), []byte(key), ErrProof},
	} {
		header := jws.NewHeaders()
		must(0, errors.Join(header.Set("typ", proofType), header.Set("jwk", must(jwk.Import[jwk.Key](c.public)))))
		payload := fmt.Appendf(nil, `{"jti":"1","htm":"GET","htu":%q,"iat":%d}`, origin, now.Unix())
		proof := must(jws.Sign(payload, jws.WithKey(c.algorithm, c.private, jws.WithProtectedHeaders(header))))
		holder, err := CheckProof(http.Header{"Dpop": {string(proof)}}, "GET", origin+"/", "", now)
		if !errors.Is(err, c.want) || err == nil && holder != must(HolderOf(c.public)) {
			t.Errorf("%v: got %v, %v", c.algorithm, holder, err)
		}
	}
}

func TestMadeUpKeyIDsDoNotFloodTheIssuer(t *testing.T) {
	issuer, _ := parties()
	fetches := 0
	keys := &RemoteKeys{Fetch: func(context.Context) (jwk.Set, error) { fetches++; return issuer.Keys(), nil }}
	for i := range 100 {
		at := now.Add(time.Duration(i) * 25 * time.Millisecond)
		must(keys.For(t.Context(), must(sign(key, headerFor(fmt.Sprint(i)), claims())), func() time.Time { return at }))
	}
	if fetches != 3 {
		t.Errorf("in 2.5 seconds, it fetched %d times", fetches)
	}
}

func FuzzProof(f *testing.F) {
	prover := must(NewProver(key))
	f.Add(must(sign(key, prover.header, proofClaims{"1", "GET", origin, float64(now.Unix()), hashOf("c")})))
	f.Fuzz(func(t *testing.T, proof string) {
		if holder, err := CheckProof(http.Header{"Dpop": {proof}}, "GET", origin, "c", now); err == nil && holder != prover.Holder {
			t.Errorf("it proves %v", holder)
		}
	})
}

func TestKeysOfUnknownKindsArePassedOver(t *testing.T) {
	const unknown, known = `{"kty":"AKP","kid":"a","pub":"AA"}`, `{"kty":"OKP","crv":"Ed25519","kid":"b","x":"O2onvM62pC1io6jQKm8Nc2UyFXcd4kOmOsBIoYtZ2ik"}`
	for keys, usable := range map[string]bool{unknown + "," + known: true, unknown: false} {
		issuer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte(`{"keys":[` + keys + `]}`)) }))
		if _, err := FetchKeys(t.Context(), issuer.Client(), issuer.URL); (err == nil) != usable {
			t.Errorf("%s: got %v", keys, err)
		}
		issuer.Close()
	}
}
