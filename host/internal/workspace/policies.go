package workspace

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"

	"github.com/toolgate/toolgate/host/internal/config"
	"github.com/toolgate/toolgate/host/internal/policy"
)

const (
	maxPolicyBytes = 16 << 20
	maxFactsBytes  = 256 << 20
	maxFolderDepth = 8
)

// A policyFolder is the security team's files.
type policyFolder struct {
	policy.Source
	// seen has the name of every file and folder that was come to.
	seen, suites []string
}

// readPolicies takes facts and schemas from the workspace's own folder, if the candidates have none.
func readPolicies(dir, candidates string, report *config.Report) *policyFolder {
	f := &policyFolder{}
	if strings.HasPrefix(candidates, PoliciesDir+"/") {
		report.Errorf(config.Place{File: candidates}, "all that is in %s is part of the workspace's own policies; keep candidates beside that folder", PoliciesDir)
	}
	f.read(dir, cmp.Or(candidates, PoliciesDir), 0, report)
	if candidates != "" && f.Policies == nil {
		report.Errorf(config.Place{File: candidates}, "this is not a folder with a .cedar file")
	} else if candidates != "" && f.Entities == nil {
		own := readPolicies(dir, "", report)
		if f.Entities = own.Entities; f.Schemas == nil {
			f.Schemas = own.Schemas
		}
	}
	return f
}

var (
	// One that is named nearly right is run too, or it would pass by not running.
	suiteName = regexp.MustCompile(`(^|[ _.-])tests?([ _.-].*)?\.ya?ml(\.txt)?$`)
	yamlName  = regexp.MustCompile(`\.ya?ml(\.txt)?$`)
)

// read follows links and enters subfolders: a forbid that is passed over in silence is a hole.
func (f *policyFolder) read(dir, folder string, depth int, report *config.Report) {
	f.seen = append(f.seen, folder)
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
			f.seen = append(f.seen, name)
			*into = append(*into, policy.File{Name: name, Content: content})
		}
		info, err := os.Stat(config.Path(dir, name))
		switch {
		case isLitter(lower) || depth == 0 && folder != PoliciesDir && entry.Name() == config.SettingsFile:
		case err != nil:
			report.Add(err)
		case info.IsDir() && depth >= maxFolderDepth:
			report.Errorf(at, "folders are nested more than %d deep here; is there a loop of links?", maxFolderDepth)
		case info.IsDir():
			f.read(dir, name, depth+1, report)
		case path.Ext(lower) == ".cedar":
			read(&f.Policies, maxPolicyBytes)
		case path.Ext(lower) == ".cedarschema":
			read(&f.Schemas, maxPolicyBytes)
		case lower == "entities.json":
			read(&f.Entities, maxFactsBytes)
		case suiteName.MatchString(lower):
			f.suites = append(f.suites, name)
		case strings.HasSuffix(lower, ".cedar.txt") || lower == "entities.json.txt":
			report.Errorf(at, "this file is not read; remove the .txt from its name")
		case strings.Contains(lower, ".cedar") || strings.Contains(lower, ".ceder") || path.Ext(lower) == ".json" || yamlName.MatchString(lower):
			report.Warnf(at, "this file is not read; policies end in .cedar, tests in _test.yaml, and facts are in entities.json")
		}
	}
}

// isLitter knows the names that editors and file systems leave.
func isLitter(name string) bool {
	return strings.HasPrefix(name, ".") || strings.HasPrefix(name, "#") || strings.HasSuffix(name, "~")
}

// settingsFile lets candidates bring settings of their own, as for a new budget.
func settingsFile(dir, candidates string) string {
	name := path.Join(candidates, config.SettingsFile)
	if _, err := os.Stat(config.Path(dir, name)); err != nil {
		return config.SettingsFile
	}
	return name
}
