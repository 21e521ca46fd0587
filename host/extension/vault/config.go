package vault

import (
	"errors"
	"io/fs"
	"strings"

	"github.com/toolgate/toolgate/host/extension"
	"github.com/toolgate/toolgate/host/extension/internal/remote"
)

// Config says where the server is, and how to log in: with one of Token and AppRole.
type Config struct {
	Address   string   `json:"address"`
	Token     string   `json:"token"`
	AppRole   *AppRole `json:"approle"`
	Namespace string   `json:"namespace"`
	// Mount is the path of the KV engine, "secret" by default, and KV its version, 2 by default.
	Mount string `json:"mount"`
	KV    int    `json:"kv"`
	// CA is a file of certificates to trust besides the system's.
	CA string `json:"ca"`
}

// AppRole is a login that is made again whenever its token has ended.
type AppRole struct {
	RoleID   string `json:"role_id"`
	SecretID string `json:"secret_id"`
	// Mount is the path of the auth method, "approle" by default.
	Mount string `json:"mount"`
}

// Check returns every fault that shows without a connection.
func (c Config) Check() error {
	faults := []error{remote.CheckURL(c.Address, "address")}
	if (c.Token == "") == (c.AppRole == nil) {
		faults = append(faults, extension.Invalid("give one of token and approle"))
	}
	if c.AppRole != nil && (c.AppRole.RoleID == "" || c.AppRole.SecretID == "") {
		faults = append(faults, extension.Invalid("give both role_id and secret_id", "approle"))
	}
	if c.KV < 0 || c.KV > 2 {
		faults = append(faults, extension.Invalid("the engine's version is 1 or 2", "kv"))
	}
	return errors.Join(faults...)
}

// Files lists the files that the config names.
func (c Config) Files() []string { return []string{c.CA} }

// SplitKey parts a secret's key into its path in the engine, and its field.
func SplitKey(key string) (path, field string, err error) {
	if path, field, _ = strings.Cut(key, "#"); field == "" || !fs.ValidPath(path) {
		return "", "", errors.New(`write key as a path below the mount and a field, as in "toolgate/mail#token"`)
	}
	return path, field, nil
}
