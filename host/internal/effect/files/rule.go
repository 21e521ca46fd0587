package files

import (
	"errors"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/toolgate/toolgate/capabilities"
	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/config"
	"github.com/toolgate/toolgate/host/internal/effect/grant"
	"github.com/toolgate/toolgate/host/internal/registry"
)

// A Rule is a files grant from the settings.
type Rule struct {
	source config.FileRule
	grant  capabilities.FileGrant
	// below is the path from the first folder that has a template in its name.
	below config.Template
}

// NewRule checks a rule by itself. Guard.Check holds it against the workspace.
func NewRule(source config.FileRule, report *config.Report) Rule {
	r := Rule{source: source, below: source.Path, grant: capabilities.FileGrant{Mount: path.Clean(source.Mount), Write: source.Write}}
	if !path.IsAbs(source.Mount) || strings.ContainsAny(source.Mount, "{}\\\x00") || slices.Contains(strings.Split(source.Mount, "/"), "..") {
		report.Errorf(source.Place.At("mount"), "mount is where the plugin sees the folder: a fixed path that starts with /, as in /reports")
	}
	if source.Path.String() == "" || strings.HasPrefix(source.Path.String(), "~") {
		report.Errorf(source.Place.At("path"), "path is a folder, from the workspace or from the root, as in ./reports; ~ is not expanded")
		return r
	}
	r.below.Texts = slices.Clone(r.below.Texts)
	for i, text := range r.below.Texts {
		r.below.Texts[i] = filepath.ToSlash(text)
	}
	if r.grant.Folder = r.below.Texts[0]; len(r.below.Names) > 0 {
		r.grant.Folder, r.below.Texts[0] = path.Split(r.grant.Folder)
		if slices.Contains(strings.Split(r.below.String(), "/"), "..") {
			report.Errorf(source.Path.Place, "a .. after a template would undo it; remove it")
		}
	}
	r.grant.Folder = path.Clean(r.grant.Folder)
	return r
}

// Mount is where the plugin sees the folder.
func (r Rule) Mount() string { return r.grant.Mount }

// For implements grant.Rule. A read tool only reads.
func (r Rule) For(tool *registry.Tool) grant.Rule {
	if !grant.Covers(r.source.Tools, tool) {
		return nil
	}
	r.grant.Write = r.grant.Write && tool.Effect != api.Read
	return r
}

// Reach implements grant.Rule.
func (r Rule) Reach() grant.Reach {
	if r.grant.Write {
		return grant.LetsOut
	}
	return grant.Reads
}

// Templates implements grant.Rule.
func (r Rule) Templates() []config.Template { return []config.Template{r.source.Path} }

// Grant implements grant.Rule. It grants nothing if the path needs an absent argument.
func (r Rule) Grant(values grant.Values, to *capabilities.Grants) error {
	if len(r.below.Names) > 0 {
		below, err := values.Fill(r.below, r.fit)
		if errors.Is(err, grant.ErrAbsent) {
			return nil
		} else if err != nil {
			return err
		}
		r.grant.Below = strings.Split(path.Clean(below), "/")
	}
	to.Files = append(to.Files, r.grant)
	return nil
}

// fit keeps a value within one folder's name. Windows drops a final dot or space from one.
func (r Rule) fit(i int, text string) (string, error) {
	if text == "" || len(text) > 255 || strings.TrimRight(text, ". ") != text || strings.ContainsAny(text, `/\`) ||
		strings.ContainsFunc(text, unicode.IsControl) || !filepath.IsLocal(text) {
		return "", grant.Misfit(r.below.Names[i], "the name of one folder: 1 to 255 bytes, with no slash, and no dot or space at its end")
	}
	return text, nil
}
