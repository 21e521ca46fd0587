// Package vault reads secrets from the KV engine of Vault or OpenBao.
package vault

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/toolgate/toolgate/host/extension"
	"github.com/toolgate/toolgate/host/extension/internal/remote"
)

const (
	maxAnswerBytes = 4 << 20
	// By default Vault locks a role, for all of its users, after five refusals with under 15 minutes between them.
	loginPause = 16 * time.Minute
)

// Open returns a secret provider, whose keys are as SplitKey takes them. It makes no request, and caches no secret.
func Open(_ context.Context, c Config) (extension.Extension, error) {
	client, err := remote.NewClient(c.CA)
	if err := errors.Join(c.Check(), err); err != nil {
		return extension.Extension{}, err
	}
	return extension.Extension{Secrets: (&server{Config: c, client: client}).secret}, nil
}

type server struct {
	Config
	client *remote.Client

	mu sync.Mutex
	// issued is the token from the last AppRole login.
	issued string
	// refusedAt is when that login was last refused.
	refusedAt time.Time
}

// An answer has the parts of the server's answers that are used.
type answer struct {
	Data map[string]any `json:"data"`
	Auth struct {
		Token string `json:"client_token"`
	} `json:"auth"`
	Errors []string `json:"errors"`
	status int
}

var (
	errForbidden = errors.New("permission is denied; check the token and its policy")
	errLogin     = fmt.Errorf("the AppRole login was refused, and this secret_id is not tried again for %v; give a new one, or see whether Vault has locked the role", loginPause)
)

func (s *server) secret(ctx context.Context, key string) (string, error) {
	path, field, err := SplitKey(key)
	if err != nil {
		return "", err
	}
	if s.KV != 1 {
		path = "data/" + path
	}
	path = cmp.Or(strings.Trim(s.Mount, "/"), "secret") + "/" + path
	got, err := s.read(ctx, path)
	if err != nil {
		return "", fmt.Errorf("read %s: %w", path, err)
	}
	if s.KV != 1 {
		got.Data, _ = got.Data["data"].(map[string]any)
	}
	value, ok := got.Data[field].(string)
	if !ok {
		return "", fmt.Errorf("%s has no text in the field %q", path, field)
	}
	return value, nil
}

func (s *server) read(ctx context.Context, path string) (answer, error) {
	token, err := s.token(ctx, "")
	if err != nil {
		return answer{}, err
	}
	got, err := s.send(ctx, http.MethodGet, path, token, nil)
	if s.AppRole == nil || !errors.Is(err, errForbidden) {
		return got, err
	}
	// A token that has ended and a path that is forbidden look alike, and only the first is worth a login.
	if _, ended := s.send(ctx, http.MethodGet, "auth/token/lookup-self", token, nil); !errors.Is(ended, errForbidden) {
		return got, err
	}
	if token, err = s.token(ctx, token); err != nil {
		return answer{}, err
	}
	return s.send(ctx, http.MethodGet, path, token, nil)
}

// token logs in, unless there is a token other than the one that has ended.
func (s *server) token(ctx context.Context, ended string) (string, error) {
	if s.AppRole == nil {
		return s.Token, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.issued != ended {
		return s.issued, nil
	}
	if time.Since(s.refusedAt) < loginPause {
		return "", errLogin
	}
	body, _ := json.Marshal(map[string]string{"role_id": s.AppRole.RoleID, "secret_id": s.AppRole.SecretID})
	got, err := s.send(ctx, http.MethodPost, "auth/"+cmp.Or(strings.Trim(s.AppRole.Mount, "/"), "approle")+"/login", "", body)
	if got.status == http.StatusBadRequest || got.status == http.StatusForbidden {
		s.refusedAt = time.Now()
		return "", errLogin
	} else if err != nil {
		return "", fmt.Errorf("the AppRole login failed: %w", err)
	}
	s.issued = got.Auth.Token
	return s.issued, nil
}

func (s *server) send(ctx context.Context, method, path, token string, body []byte) (got answer, _ error) {
	address := strings.TrimRight(s.Address, "/") + (&url.URL{Path: "/v1/" + path}).EscapedPath()
	request, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err != nil {
		return got, err
	}
	for name, value := range map[string]string{"X-Vault-Token": token, "X-Vault-Namespace": s.Namespace, "X-Vault-Request": "true"} {
		if value != "" {
			request.Header.Set(name, value)
		}
	}
	response, err := s.client.Do(request)
	if err != nil {
		return got, err
	}
	defer response.Body.Close()
	unreadable := json.NewDecoder(io.LimitReader(response.Body, maxAnswerBytes)).Decode(&got)
	got.status = response.StatusCode
	switch code := got.status; {
	case code == http.StatusForbidden:
		return got, errForbidden
	case code == http.StatusNotFound:
		return got, errors.New("there is nothing at that path; check key, mount and kv")
	case code/100 == 3:
		return got, errors.New("the server redirects, which is not followed; give the address of the active node")
	case code != http.StatusOK:
		return got, fmt.Errorf("the server answered with status %d %q", code, got.Errors)
	case unreadable != nil:
		// The decoder's error may quote the answer.
		return got, errors.New("the server's answer is not Vault's JSON")
	}
	return got, nil
}
