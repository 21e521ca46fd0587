package workbench

import (
	"cmp"
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/host/internal/config"
	"github.com/toolgate/toolgate/host/internal/workspace"
)

// The severities of a Finding.
const (
	// Error keeps the workspace from loading, or a suite from running.
	Error   = "error"
	Warning = "warning"
	Note    = "note"
)

// A Finding is one thing that is wrong with the files, or worth knowing.
type Finding struct {
	Severity string `json:"severity"`
	File     string `json:"file,omitzero"`
	Line     int    `json:"line,omitzero"`
	Column   int    `json:"column,omitzero"`
	Message  string `json:"message"`
	// Excerpt is a part of that line, in which Caret characters come before the column.
	Excerpt string `json:"excerpt,omitzero"`
	Caret   int    `json:"-"`
}

// Check returns all that is found in a workspace's files, worst first. The workspace is nil if it does not load.
func Check(dir, candidates string) (*workspace.Workspace, []Finding) {
	report := &config.Report{}
	w := workspace.Read(dir, candidates, report)
	if w != nil {
		w.Lint(report)
		names := namesIn(w)
		for _, file := range w.Suites {
			readSuite(dir, file, names, report)
		}
	}
	return w, Findings(dir, report)
}

// Findings adds to each problem the line that it is in.
func Findings(dir string, report *config.Report) (all []Finding) {
	lines := map[string][]string{}
	for rank, problems := range [][]error{report.Errors(), report.Warnings, report.Notes} {
		var some []Finding
		for _, err := range problems {
			f := Finding{Severity: []string{Error, Warning, Note}[rank], Message: err.Error()}
			if p, placed := errors.AsType[*config.Problem](err); placed && p.Error() == err.Error() {
				f.File, f.Line, f.Column, f.Message = p.Place.File, p.Place.Line, p.Place.Column, p.Text
			}
			if _, read := lines[f.File]; f.Line > 0 && !read {
				const largest = 256 << 20
				text, _ := config.ReadText(dir, f.File, largest) // Without it, there is only no excerpt.
				lines[f.File] = strings.Split(string(text), "\n")
			}
			if f.Line > 0 && f.Line <= len(lines[f.File]) {
				f.quote(lines[f.File][f.Line-1])
			}
			some = append(some, f)
		}
		slices.SortStableFunc(some, func(a, b Finding) int { return cmp.Or(cmp.Compare(a.File, b.File), a.Line-b.Line, a.Column-b.Column) })
		all = append(all, slices.Compact(some)...)
	}
	return all
}

func (f *Finding) quote(line string) {
	const around = 80
	// A setting may be a password that should not have been written there.
	if path.Base(f.File) == config.SettingsFile {
		return
	}
	letters := []rune(strings.ReplaceAll(line, "\t", " "))
	at := min(max(f.Column-1, 0), len(letters))
	from := max(at-around, 0)
	f.Excerpt, f.Caret = string(letters[from:min(at+around, len(letters))]), at-from
}
