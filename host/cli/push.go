package cli

import (
	"context"
	"crypto"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate/host/internal/config"
	"github.com/toolgate/toolgate/host/internal/install"
	"github.com/toolgate/toolgate/host/internal/install/oci"
	"github.com/toolgate/toolgate/host/internal/workspace"
)

func (a *app) pushVerb() *cobra.Command {
	var keyFile string
	var c *cobra.Command
	c = verb("push [NAME] REF [--key FILE]", "Publish a plugin to an OCI registry, and sign it", 1, 2, func(ctx context.Context, args []string) error {
		dir, err := workspace.Find(a.dir)
		if err != nil {
			return err
		}
		name, err := pluginToPush(workspace.PluginNames(dir), args)
		if err != nil {
			return err
		}
		var signer crypto.Signer
		if c.Flags().Changed("key") {
			if signer, err = oci.ReadPrivateKey(keyFile, func() ([]byte, error) { return keyPassword(ctx, "Password of "+keyFile) }); err != nil {
				return err
			}
		}
		reference, err := install.Push(ctx, dir, name, args[len(args)-1], signer, progressBar)
		if err != nil {
			return err
		}
		if signer == nil {
			tell(`warning: it is not signed, so it can be added only by its digest; make a key with "toolgate keygen", and give --key`)
		}
		return a.done(map[string]any{"plugin": name, "reference": reference, "signed": signer != nil}, "Pushed %s as %s", name, reference)
	})
	c.Flags().StringVar(&keyFile, "key", "", "the private key to sign with; its password is asked for, or is in "+passwordVariable)
	return a.takesPlugin(c)
}

// pluginToPush is the one that is named, or that the reference ends in, or the only one.
func pluginToPush(names, args []string) (string, error) {
	name, _, _ := strings.Cut(path.Base(args[0]), ":")
	switch {
	case len(args) == 2 && name != args[0]:
		return "", fmt.Errorf("%q is not a plugin's name; give the name, and then the reference", args[0])
	case slices.Contains(names, name):
		return name, nil
	case len(names) == 1 && len(args) == 1:
		return names[0], nil
	}
	return "", fmt.Errorf("there is no plugin %q, so name one before the reference%s", name, config.Choices(name, names))
}

const passwordVariable = "COSIGN_PASSWORD"

func keyPassword(ctx context.Context, prompt string) ([]byte, error) {
	if password, set := os.LookupEnv(passwordVariable); set || !onTerminal() {
		return []byte(password), nil
	}
	return readSecret(ctx, prompt)
}

func (a *app) keygenVerb() *cobra.Command {
	return verb("keygen [NAME]", "Write NAME.key and NAME.pub, for signing plugins; the default name is cosign", 0, 1, func(ctx context.Context, args []string) error {
		name := append(args, "cosign")[0]
		privateFile, publicFile := name+".key", name+".pub"
		for _, file := range []string{privateFile, publicFile} {
			if _, err := os.Lstat(file); err == nil {
				return fmt.Errorf("%s exists, so nothing was written; give another name", file)
			}
		}
		password, err := keyPassword(ctx, "Password for "+privateFile)
		if err != nil {
			return err
		}
		if again, err := keyPassword(ctx, "The same again"); err != nil || !slices.Equal(again, password) {
			return errors.New("the passwords differ, so nothing was written")
		}
		private, public, err := oci.NewKey(password)
		if err == nil {
			err = os.WriteFile(privateFile, private, 0o600)
		}
		if err == nil {
			err = os.WriteFile(publicFile, public, 0o644) //nolint:gosec // It is public.
		}
		if err != nil {
			return err
		}
		return a.done(map[string]string{"private": privateFile, "public": publicFile}, "Wrote %s, which is yours to keep, and %s, for the trusted_keys of whoever adds your plugins.", privateFile, publicFile)
	})
}
