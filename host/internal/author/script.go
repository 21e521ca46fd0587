package author

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/evanw/esbuild/pkg/api"
	"github.com/go-sourcemap/sourcemap"

	"github.com/toolgate/toolgate/capabilities"
	"github.com/toolgate/toolgate/host/internal/config"
	"github.com/toolgate/toolgate/host/internal/discover"
	"github.com/toolgate/toolgate/host/internal/workspace"
)

var scriptEntries = []string{"index.ts", "index.js", "src/index.ts", "src/index.js"}

// The glue fits one release of the engine.
const (
	enginePackage = "quickjs-wasi"
	engineVersion = "3.12.0"
	engineDigest  = "sha256:c1241b248bfb581220b8876206020ca88a746cc64e705116bbdf5e4db800a689"
)

// scriptCompiler returns a compiler for the TypeScript or JavaScript in folder.
func scriptCompiler(ctx context.Context, folder string) (compiler, error) {
	engine, err := findEngine(ctx, folder)
	if err != nil {
		return nil, err
	}
	code, places, err := bundle(folder)
	return func(tools []discover.Tool) ([]byte, error) { return link(engine, code, places, tools) }, err
}

// findEngine has npm install the plugin's packages, if it has none yet.
func findEngine(ctx context.Context, folder string) ([]byte, error) {
	const file = "node_modules/" + enginePackage + "/quickjs.wasm"
	const remedy = `run "npm install --save-exact ` + enginePackage + "@" + engineVersion + ` core-js-pure" in its folder`
	if _, err := os.Stat(filepath.Join(folder, "node_modules")); err != nil && findEntry(folder, []string{"package.json"}) != "" {
		command := exec.CommandContext(ctx, "npm", "install", "--ignore-scripts", "--no-audit", "--no-fund", "--prefer-offline")
		command.Dir = folder
		if output, err := command.CombinedOutput(); errors.Is(err, exec.ErrNotFound) {
			return nil, errors.New("npm is not on the PATH, and the engine comes from its registry; install Node.js 26 or later")
		} else if err != nil {
			return nil, fmt.Errorf("npm install: %w\n%s", err, bytes.TrimSpace(output))
		}
	}
	engine, err := os.ReadFile(filepath.Join(folder, file))
	if err != nil || capabilities.Digest(engine) != engineDigest {
		return nil, fmt.Errorf("%s is missing, or is not that of version %s; %s", file, engineVersion, remedy)
	}
	return engine, nil
}

// bundle returns the plugin and its runtime as one text, and for each line that is the author's, where it was written.
func bundle(folder string) (code []byte, places map[int]string, _ error) {
	sdk := filepath.Join(folder, "..", "..", workspace.StateDir, sdkDir, "sdk", "js")
	result := api.Build(api.BuildOptions{
		Stdin: &api.StdinOptions{
			Contents:   fmt.Sprintf(`import { start } from "@toolgate/sdk/runtime"; start(() => import(%q));`, "./"+findEntry(folder, scriptEntries)),
			ResolveDir: folder,
		},
		Alias:         map[string]string{"@toolgate/sdk": filepath.Join(sdk, "index.ts"), "@toolgate/sdk/runtime": filepath.Join(sdk, "runtime", "start.ts")},
		AbsWorkingDir: folder, NodePaths: []string{filepath.Join(folder, "node_modules")}, Outfile: "plugin.js",
		// A package's build for browsers is the one that needs no Node.js.
		Bundle: true, Platform: api.PlatformBrowser, Format: api.FormatESModule, Target: api.ES2024,
		Define:    map[string]string{"process.env.NODE_ENV": `"production"`},
		Sourcemap: api.SourceMapExternal, SourcesContent: api.SourcesContentExclude,
	})
	for _, fault := range result.Errors {
		for i, note := range fault.Notes {
			if strings.Contains(note.Text, "built into node") {
				fault.Notes[i].Text = "A plugin does not run in Node.js. Use fetch, and what @toolgate/sdk offers."
			}
		}
	}
	if len(result.Errors) > 0 {
		return nil, nil, errors.New("\n" + strings.Join(api.FormatMessages(result.Errors, api.FormatMessagesOptions{Kind: api.ErrorMessage}), ""))
	}
	made := map[string][]byte{}
	for _, file := range result.OutputFiles {
		made[filepath.Base(file.Path)] = file.Contents
	}
	if code = made["plugin.js"]; len(code) > config.MaxModuleBytes/2 {
		return nil, nil, fmt.Errorf("its bundle is larger than the limit of %d bytes", config.MaxModuleBytes/2)
	}
	origins, err := sourcemap.Parse("", made["plugin.js.map"])
	if err != nil {
		return nil, nil, err
	}
	places = map[int]string{}
	for i, line := range bytes.Split(code, []byte("\n")) {
		file, _, written, _, ok := origins.Source(i+1, len(line)-len(bytes.TrimLeft(line, " ")))
		if ok && !strings.Contains(file, "node_modules/") && !strings.Contains(file, workspace.StateDir+"/") && file != "<stdin>" {
			places[i+1] = fmt.Sprint(file, ":", written)
		}
	}
	return code, places, nil
}
