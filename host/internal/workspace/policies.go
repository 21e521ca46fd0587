package workspace

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"

	"github.com/toolgate/toolgate/host/internal/config"
	"github.com/toolgate/toolgate/host/internal/policy"
)

const (
	maxPolicyBytes = 16 << 20
	maxFactsBytes  = 256 << 20
	maxFolderDepth = 8
)

// readPolicies also returns the name of every file and folder that it came to.
func readPolicies(dir string, report *config.Report) (source policy.Source, seen []string) {
	seen = readPolicyFolder(dir, PoliciesDir, &source, report)
	return source, seen
}

// readPolicyFolder follows links and enters subfolders: a forbid that is
// passed over in silence is a hole.
func readPolicyFolder(dir, folder string, source *policy.Source, report *config.Report) []string {
	seen := []string{folder}
	entries, err := os.ReadDir(config.Path(dir, folder))
	if !errors.Is(err, fs.ErrNotExist) {
		report.Add(err)
	}
	for _, entry := range entries {
		name, lower := path.Join(folder, entry.Name()), strings.ToLower(entry.Name())
		at := config.Place{File: name}
		read := func(into *[]policy.File, limit int) {
			content, err := config.ReadText(dir, name, limit)
			report.Add(err)
			seen = append(seen, name)
			*into = append(*into, policy.File{Name: name, Content: content})
		}
		info, err := os.Stat(config.Path(dir, name))
		switch {
		case isLitter(lower):
		case err != nil:
			report.Add(err)
		case info.IsDir() && strings.Count(name, "/") > maxFolderDepth:
			report.Errorf(at, "folders are nested more than %d deep here; is there a loop of links?", maxFolderDepth)
		case info.IsDir():
			seen = append(seen, readPolicyFolder(dir, name, source, report)...)
		case path.Ext(lower) == ".cedar":
			read(&source.Policies, maxPolicyBytes)
		case path.Ext(lower) == ".cedarschema":
			read(&source.Schemas, maxPolicyBytes)
		case lower == "entities.json":
			read(&source.Entities, maxFactsBytes)
		case strings.HasSuffix(lower, ".cedar.txt") || lower == "entities.json.txt":
			report.Errorf(at, "this file is not read; remove the .txt from its name")
		case strings.Contains(lower, ".cedar") || strings.Contains(lower, ".ceder") || path.Ext(lower) == ".json":
			report.Warnf(at, "this file is not read; policies end in .cedar, and facts are in entities.json")
		}
	}
	return seen
}

// isLitter knows the names that editors and file systems leave.
func isLitter(name string) bool {
	return strings.HasPrefix(name, ".") || strings.HasPrefix(name, "#") || strings.HasSuffix(name, "~")
}
