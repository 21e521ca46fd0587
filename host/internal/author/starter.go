package author

import (
	"bytes"
	"context"
	"database/sql"
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"

	_ "modernc.org/sqlite" // The sample database is SQLite.

	"github.com/toolgate/toolgate/host/internal/config"
	"github.com/toolgate/toolgate/host/internal/workspace"
	"github.com/toolgate/toolgate/plugins"
	"github.com/toolgate/toolgate/policies"
)

// The starter's settings grant these.
const (
	inventoryFile = "inventory.db"
	usersFolder   = "files"
)

//go:embed templates/toolgate.yaml
var starterSettings []byte

// Init writes the starter workspace, with its plugins as source.
func Init(ctx context.Context, dir string) error {
	// A folder that is there already was not meant for plugins to reach.
	if err := checkAbsent(dir, config.SettingsFile, usersFolder); err != nil {
		return err
	}
	// Git keeps the folder, which the settings need, and leaves out what users put there.
	starter := files{config.SettingsFile: starterSettings, usersFolder + "/.gitignore": []byte("*\n!/.gitignore\n")}
	if err := errors.Join(starter.add(workspace.PoliciesDir, policies.Starter), starter.add(config.PluginsDir, plugins.Source)); err != nil {
		return err
	}
	maps.Copy(starter, schemaFiles())
	names, err := fs.Glob(plugins.Source, "*")
	if err != nil {
		return err
	}
	for _, name := range names {
		starter[config.PluginsDir+"/"+name+"/go.mod"] = GoMod(name)
	}
	if starter[inventoryFile], err = databaseOf(ctx, starter[config.PluginsDir+"/inventory/seed.sql"]); err != nil {
		return fmt.Errorf("make %s: %w", inventoryFile, err)
	}
	return create(dir, starter)
}

func schemaFiles() files {
	all := files{}
	for name, schema := range config.Schemas() {
		all[config.SchemasDir+"/"+name] = schema
	}
	return all
}

// WriteSchemas puts this release's JSON Schemas in a folder, in place of any earlier ones.
func WriteSchemas(dir string) error { return schemaFiles().write(dir) }

// databaseOf returns the SQLite file that a script makes.
func databaseOf(ctx context.Context, script []byte) (file []byte, _ error) {
	db, err := sql.Open("sqlite", ":memory:")
	if err != nil {
		return nil, err
	}
	defer db.Close()
	conn, err := db.Conn(ctx)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	if _, err := conn.ExecContext(ctx, string(script)); err != nil {
		return nil, err
	}
	err = conn.Raw(func(driver any) (err error) {
		file, err = driver.(interface{ Serialize() ([]byte, error) }).Serialize()
		return err
	})
	return file, err
}

// CopyPrebuilt fills in the starter's plugins from a release's archive, where they are built and sit beside
// the program. It returns those that are left to build: all, unless what sits there has this release's source.
func CopyPrebuilt(dir string, report func(*Built) error) (left []string, _ error) {
	program, _ := os.Executable()
	program, _ = filepath.EvalSymlinks(program)
	for _, name := range Sources(dir) {
		folder, prebuilt := config.PluginsDir+"/"+name, files{}
		source, err := fs.ReadFile(plugins.Source, name+"/main.go")
		for _, file := range []string{"main.go", config.ModuleFile, config.ManifestFile} {
			content, absent := os.ReadFile(filepath.Join(filepath.Dir(program), folder, file))
			prebuilt[folder+"/"+file], err = content, errors.Join(err, absent)
		}
		if err != nil || !bytes.Equal(source, prebuilt[folder+"/main.go"]) {
			left = append(left, name)
			continue
		}
		built := &Built{Plugin: name, Bytes: len(prebuilt[folder+"/"+config.ModuleFile]), Snapshot: true}
		for _, tool := range config.ParseManifest(name, prebuilt[folder+"/"+config.ManifestFile], &config.Report{}).Tools {
			built.Tools = append(built.Tools, tool.Name)
		}
		if err := errors.Join(prebuilt.write(dir), report(built)); err != nil {
			return nil, err
		}
	}
	return left, nil
}
