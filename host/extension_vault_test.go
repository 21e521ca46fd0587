package host_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/toolgate/toolgate/host/internal/testkit"
)

const rootToken = "root-token-5c2e"

// A devVault is the real server, on a loopback port.
type devVault struct {
	*rig
	address string
	process *exec.Cmd
}

func vaultRig(t *testing.T) *devVault {
	onPath, _ := exec.LookPath("vault")
	program := cmp.Or(os.Getenv("TOOLGATE_TEST_VAULT"), onPath)
	if program == "" {
		t.Skip("there is no vault on the PATH; .ci/with-vault installs it")
	}
	r := newRig(t, nil)
	free, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	testkit.Must(t, err)
	testkit.Must(t, free.Close())
	// With no cluster port, it listens on nothing but the one that was free.
	r.write(files{"vault.hcl": "disable_clustering = true"})
	v := &devVault{r, "http://" + free.Addr().String(), exec.CommandContext(t.Context(), program, "server", "-dev", "-dev-no-store-token",
		"-dev-root-token-id="+rootToken, "-dev-listen-address="+free.Addr().String(), "-config="+r.path("vault.hcl"), "-log-level=error")}
	v.process.Env, v.process.Stderr = []string{"HOME=" + t.TempDir(), "VAULT_ADDR=" + v.address}, t.Output()
	testkit.Must(t, v.process.Start())
	t.Cleanup(v.kill)
	testkit.Eventually(r.t, "Vault is up", func() bool {
		_, err := v.try("secret/data/toolgate/mail", `{"data": {"token": "first-value", "number": 1}}`)
		return err == nil
	})
	return v
}

func (v *devVault) kill() {
	_ = v.process.Process.Kill()
	_ = v.process.Wait()
}

func (v *devVault) try(path, body string) (data map[string]any, _ error) {
	request, err := http.NewRequestWithContext(v.t.Context(), http.MethodPost, v.address+"/v1/"+path, strings.NewReader(body))
	testkit.Must(v.t, err)
	request.Header.Set("X-Vault-Token", rootToken)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode/100 != 2 {
		return nil, fmt.Errorf("%s: %d %s", path, response.StatusCode, text)
	}
	var answer struct{ Data map[string]any }
	_ = json.Unmarshal(text, &answer) // Some answers are empty.
	return answer.Data, nil
}

func (v *devVault) post(path, body string) map[string]any {
	data, err := v.try(path, body)
	testkit.Must(v.t, err)
	return data
}

func useVault(r *rig, login, key, config string) {
	r.restart(files{"login": login, "toolgate.yaml": withMailToken(`{extension: vault, key: "`+key+`", cache: 1m}`+"\n  login: {file: login}") +
		"extensions: {vault: {use: vault, config: {" + config + "}}}"})
}

func (v *devVault) use(login, key, config string) {
	useVault(v.rig, login, key, `address: "`+v.address+`", `+config)
}

func TestSecretsFromARealVault(t *testing.T) {
	v := vaultRig(t)
	const token = "token: {secret: login}"
	for key, want := range map[string]string{"toolgate/none#token": "nothing at that path", "toolgate/mail#number": `no text in the field "number"`} {
		v.use(rootToken, key, token)
		v.sendsNothing(want)
	}
	v.use("wrong-token", "toolgate/mail#token", token)
	v.sendsNothing("permission is denied")
	v.write(files{"login": rootToken})
	v.sentWith("first-value")

	v.post("sys/mounts/old", `{"type": "kv", "options": {"version": "1"}}`)
	v.post("old/mail", `{"token": "old-value"}`)
	v.use(rootToken, "mail#token", token+", mount: old, kv: 1")
	v.sentWith("old-value")

	v.post("sys/auth/approle", `{"type": "approle"}`)
	v.post("sys/policies/acl/mail", `{"policy": "path \"secret/data/toolgate/*\" { capabilities = [\"read\"] }"}`)
	v.post("auth/approle/role/gate", `{"token_policies": ["mail"], "secret_id_num_uses": 2}`)
	v.post("auth/approle/role/gate/role-id", `{"role_id": "gate"}`)
	newSecretID := func() string { return fmt.Sprint(v.post("auth/approle/role/gate/secret-id", "{}")["secret_id"]) }
	const approle = "approle: {role_id: gate, secret_id: {secret: login}}"
	// A login for each of these would use the secret id up.
	v.use(newSecretID(), "forbidden#token", approle)
	for range 3 {
		v.sendsNothing("forbidden: permission is denied")
	}
	// So many refused logins would lock the role.
	v.use("wrong-secret-id", "toolgate/mail#token", approle)
	for range 6 {
		v.sendsNothing("login was refused")
	}
	v.write(files{"login": newSecretID()})
	v.sentWith("first-value")

	v.post("secret/data/toolgate/mail", `{"data": {"token": "second-value"}}`)
	v.post("sys/leases/revoke-prefix/auth/approle", `{"sync": true}`)
	v.sentWith("first-value")
	v.clock.Advance(time.Minute)
	v.sentWith("second-value")

	v.kill()
	v.sentWith("second-value")
	v.clock.Advance(time.Minute)
	v.sendsNothing("no answer from")
	if got := v.node.Current().CheckExtensions(t.Context())[0]; !strings.Contains(fmt.Sprint(got.Err), "no answer from") {
		t.Errorf("got %+v", got)
	}
	if all := v.logged() + v.ledgerText(); strings.Contains(all, "-value") || strings.Contains(all, rootToken) {
		t.Errorf("a secret is in %s", all)
	}
}

// Only Vault's paid edition has namespaces, so a mock checks the header.
func TestVaultGetsItsNamespaceAndNoRedirectIsFollowed(t *testing.T) {
	r := newRig(t, nil)
	mock := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if request.Header.Get("X-Vault-Namespace") != "sales" {
			http.Redirect(w, request, r.upstream.URL, http.StatusTemporaryRedirect)
			return
		}
		fmt.Fprint(w, `{"data": {"data": {"token": "sales-value"}}}`)
	}))
	defer mock.Close()
	config := `address: "` + mock.URL + `", token: {secret: login}`
	useVault(r, rootToken, "mail#token", config)
	r.sendsNothing("redirects")
	useVault(r, rootToken, "mail#token", config+", namespace: sales")
	r.sentWith("sales-value")
}
