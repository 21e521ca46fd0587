package extend

import (
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"syscall"

	"github.com/toolgate/toolgate/host/extension"
	"github.com/toolgate/toolgate/host/extension/httpsink"
	"github.com/toolgate/toolgate/host/extension/sqlfacts"
	"github.com/toolgate/toolgate/host/extension/vault"
	"github.com/toolgate/toolgate/host/internal/config"
	"github.com/toolgate/toolgate/host/internal/dsn"
)

// shippedVariable names the extension that a copy of this program is to be.
const shippedVariable = "TOOLGATE_SHIPPED_EXTENSION"

type shippedConfig interface {
	Check() error
	Files() []string
}

type shipment struct {
	kind      Kind
	serve     func()
	newConfig func() shippedConfig
	// credentials are the paths in its config that take only a secret.
	credentials [][]string
}

var shipped = map[string]shipment{
	"vault": ship(SecretProvider, vault.Open, []string{"token"}, []string{"approle", "secret_id"}),
	"sql":   ship(FactResolver, sqlfacts.Open),
	"http":  ship(LedgerSink, httpsink.Open, []string{"token"}),
}

func ship[Config shippedConfig](kind Kind, open func(context.Context, Config) (extension.Extension, error), credentials ...[]string) shipment {
	return shipment{kind, func() { extension.Serve(open) }, func() shippedConfig { return any(new(Config)).(shippedConfig) }, credentials}
}

// init turns the copy into the extension, before the main function of whatever program this is.
func init() {
	if s, ok := shipped[os.Getenv(shippedVariable)]; ok {
		s.serve()
		syscall.Exit(0)
	}
}

func (p *Program) checkShipped(report *config.Report) {
	s, ok := shipped[p.Use]
	if !ok {
		report.Errorf(p.Place.At("use"), "use cannot be %q%s", p.Use, config.Choices(p.Use, slices.Sorted(maps.Keys(shipped))))
		return
	}
	if p.SHA256 != "" || p.Types != nil {
		report.Errorf(p.Place, "sha256 and types go with path, and not with use")
	}
	at, c := p.Place.At("config"), s.newConfig()
	if err := json.Unmarshal(p.Config.With(func(string) string { return "a secret" }), c, json.RejectUnknownMembers(true)); err != nil {
		reportMisfit(at, err, report)
		return
	}
	reportFaults(at, c.Check(), report)
	for _, path := range s.credentials {
		if at.At(path...).IsText() {
			report.Errorf(at.At(path...), "a credential is not written here; write {secret: NAME}")
		}
	}
	if at.At("ca").IsSecret() {
		report.Errorf(at.At("ca"), "write the file's path here, so that no plugin can be given its folder")
	}
	p.Files = slices.DeleteFunc(c.Files(), func(file string) bool { return file == "" })
	if c, ok := c.(*sqlfacts.Config); ok {
		p.Types = slices.Sorted(maps.Keys(c.Types))
		for _, name := range p.Types {
			for parent := range c.Types[name].Parents {
				p.Mentions = append(p.Mentions, Mention{parent, at.At("types", name, "parents", parent), nil})
			}
			for attribute, as := range c.Types[name].As {
				p.Mentions = append(p.Mentions, Mention{as, at.At("types", name, "as", attribute), sqlfacts.ValueTypes()})
			}
		}
		if err := dsn.CheckPublic(c.DSN); err != nil {
			report.Errorf(at.At("dsn"), "%v", err)
		}
	}
}

// checkSecret refuses a file that is named in a secret, where the guard of mounts cannot see it.
func (p *Program) checkSecret(name, value string) error {
	if p.Use == "sql" && strings.HasPrefix(value, "sqlite:") {
		return fmt.Errorf("secret %s names a SQLite file; write that in the settings, so that no plugin can be given its folder", name)
	}
	return nil
}

// CheckKey refuses a secret's key that a shipped provider could not look up.
func (p *Program) CheckKey(key string) (err error) {
	if p.Use == "vault" {
		_, _, err = vault.SplitKey(key)
	}
	return err
}

func reportMisfit(at config.Place, err error, report *config.Report) {
	misfit, ok := errors.AsType[*json.SemanticError](err)
	if !ok {
		report.Errorf(at, "%v", err)
		return
	}
	at = at.At(slices.Collect(misfit.JSONPointer.Tokens())...)
	switch kind := misfit.GoType.Kind(); {
	case errors.Is(err, json.ErrUnknownName):
		var keys []string
		for field := range misfit.GoType.Fields() {
			keys = append(keys, field.Tag.Get("json"))
		}
		key := misfit.JSONPointer.LastToken()
		report.Errorf(at, "unknown key %q%s", key, config.Choices(key, keys))
	case kind == reflect.String:
		report.Errorf(at, "this takes text, or {secret: NAME}; put a number in quotes")
	case kind == reflect.Int:
		report.Errorf(at, "this takes a whole number")
	default:
		report.Errorf(at, "this takes keys with values, as in {key: value}")
	}
}

// reportFaults passes over those of a secret, whose value is checked when the extension starts.
func reportFaults(at config.Place, err error, report *config.Report) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, err := range joined.Unwrap() {
			reportFaults(at, err, report)
		}
	} else if fault, ok := errors.AsType[*extension.ConfigError](err); ok && !at.At(fault.Path...).IsSecret() {
		report.Errorf(at.At(fault.Path...), "%v", fault)
	}
}
