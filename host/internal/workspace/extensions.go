package workspace

import (
	"maps"
	"os"
	"slices"

	"github.com/toolgate/toolgate/host/internal/config"
	"github.com/toolgate/toolgate/host/internal/extend"
)

// addExtensions checks each extension, and each use of one.
func (w *Workspace) addExtensions(dir string, report *config.Report) {
	s := w.Settings
	names := slices.Sorted(maps.Keys(s.Extensions))
	w.Extensions = map[string]*extend.Program{}
	for _, name := range names {
		w.Extensions[name] = extend.NewProgram(dir, name, s.Extensions[name], report)
	}
	for _, name := range slices.Sorted(maps.Keys(s.Secrets)) {
		w.checkProvided(s.Secrets[name], report)
	}
	w.useEach(s.Facts, s.Place.At("facts"), extend.FactResolver, report)
	w.useEach(s.Sinks, s.Place.At("sinks"), extend.LedgerSink, report)
	for _, name := range names {
		p := w.Extensions[name]
		switch resolves := slices.Contains(p.Kinds, extend.FactResolver); {
		case len(p.Kinds) == 0:
			report.Warnf(p.Place, "extension %s does nothing until a secret, facts or sinks names it", name)
		case resolves && p.Path != "" && len(p.Types) == 0:
			report.Errorf(p.Place, "say which entity types extension %s has the facts of, as in types: [Document]", name)
		case !resolves && p.Path != "" && len(p.Types) > 0:
			report.Errorf(p.Place.At("types"), "nothing asks for these types; add %s to facts", name)
		}
		for _, file := range p.Files {
			if _, err := os.Stat(config.Path(dir, file)); err != nil {
				report.Warnf(p.Place, "extension %s will fail: %v", name, err)
			}
		}
	}
}

// use returns nil after an error.
func (w *Workspace) use(name string, at config.Place, kind extend.Kind, report *config.Report) *extend.Program {
	p := w.Extensions[name]
	if p == nil {
		report.Errorf(at, "%q is not under extensions%s", name, config.Choices(name, slices.Sorted(maps.Keys(w.Extensions))))
	} else if err := p.UseAs(kind); err != nil {
		report.Errorf(at, "%v", err)
		return nil
	}
	return p
}

func (w *Workspace) useEach(names []string, at config.Place, kind extend.Kind, report *config.Report) {
	for i, name := range names {
		if slices.Contains(names[:i], name) {
			report.Errorf(at.Item(i), "%s is listed twice; remove one", name)
		}
		w.use(name, at.Item(i), kind, report)
	}
}

func (w *Workspace) checkProvided(source config.Secret, report *config.Report) {
	if source.Extension == "" {
		if source.Key != "" || source.Cache != 0 {
			report.Errorf(source.Place, "key and cache go with extension; name one")
		}
	} else if p := w.use(source.Extension, source.Place.At("extension"), extend.SecretProvider, report); p != nil {
		if err := p.CheckKey(source.Key); err != nil {
			report.Errorf(source.Place.At("key"), "%v", err)
		}
	}
}

// cedeFacts leaves each type that a resolver has to that resolver alone.
func (w *Workspace) cedeFacts(report *config.Report) {
	owners := map[string]string{}
	for _, name := range w.Settings.Facts {
		p := w.Extensions[name]
		for _, m := range p.Mentions {
			if known := append(w.Policy.EntityTypes(), m.Others...); !slices.Contains(known, m.Type) {
				report.Errorf(m.Place, "there is no type %q%s", m.Type, config.Choices(m.Type, known))
			}
		}
		for i, entityType := range p.Types {
			at := p.Place.At("types").Item(i)
			if p.Use != "" {
				at = p.Place.At("config", "types", entityType)
			}
			ignored, err := w.Policy.Cede(entityType)
			switch {
			case err != nil:
				report.Errorf(at, "%v", err)
			case owners[entityType] != "":
				report.Errorf(at, "extension %s already has the facts of %s; a type has one resolver", owners[entityType], entityType)
			case ignored > 0:
				report.Warnf(at, "extension %s has the facts of %s, so the %d in entities.json are ignored; remove them", name, entityType, ignored)
			}
			owners[entityType] = name
		}
	}
}
