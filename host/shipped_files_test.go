package host_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/testkit"
)

func pathInput(path string) string { return fmt.Sprintf(`{"path":%q}`, path) }

func contentInput(path, content string) string {
	return fmt.Sprintf(`{"path":%q,"content":%q}`, path, content)
}

func TestShippedFilesWrite(t *testing.T) {
	r := newShippedRig(t, files{"toolgate.yaml": shippedSettings(t, "\n  files:\n", "\n  files:\n    limits: {written: 64KiB}\n")})
	r.want(r.call("files_list", pathInput("/")), "", `"entries":[]`)
	r.want(r.call("files_list", pathInput("/notes")), api.ToolFailed, "there is no folder /notes")
	r.want(r.call("files_read", pathInput("plan.md")), api.ToolFailed, "there is no file /plan.md")

	r.want(r.call("files_write", contentInput("notes/2026/plan.md", "a longer first draft")), "", `{"path":"/notes/2026/plan.md","size":20,"replaced":false}`)
	r.want(r.call("files_write", contentInput("/notes/2026/plan.md", "café")), "", `"size":5,"replaced":true`)
	r.want(r.call("files_list", pathInput("/notes/")), "", `"name":"2026","type":"folder"`)
	r.want(r.call("files_write", contentInput("/notes", "x")), api.ToolFailed, "/notes is a folder")
	r.want(r.call("files_write", contentInput("/notes/2026/plan.md/x", "x")), api.ToolFailed, "Not a directory")
	r.want(r.call("files_read", pathInput("/notes")), api.ToolFailed, "files_list")
	r.want(r.call("files_list", pathInput("/notes/2026/plan.md")), api.ToolFailed, "files_read")

	r.want(r.call("files_write", contentInput("/notes/2026/plan.md", strings.Repeat("x", 100<<10))), api.ToolLimit, "could not write /notes/2026/plan.md")
	r.want(r.call("files_read", pathInput("/notes/2026/plan.md")), "", `"content":"café"`)
	if left, err := os.ReadDir(filepath.Join(r.dir, "files/u-1042/notes/2026")); err != nil || len(left) != 1 {
		t.Errorf("a failed write left %v, %v", left, err)
	}
}

func TestShippedFilesComeInParts(t *testing.T) {
	text := strings.Repeat("aé€😀", 15_000)
	stock := files{"files/u-1042/long.txt": text, "files/u-1042/short.txt": "😀😀", "files/u-1042/empty.txt": "",
		"files/u-1042/logo.png": "\x89PNG\r\n", "files/u-1042/wide.txt": "h\x00i\x00"}
	for i := range 201 {
		stock[fmt.Sprintf("files/u-1042/many/%03d", i)] = ""
	}
	r := newShippedRig(t, stock)

	type part struct {
		Content    string
		NextOffset int `json:"next_offset"`
	}
	var parts []string
	for offset := 0; len(parts) == 0 || offset > 0; {
		p := outputAs[part](r, r.call("files_read", fmt.Sprintf(`{"path":"long.txt","offset":%d}`, offset)))
		parts, offset = append(parts, p.Content), p.NextOffset
	}
	if len(parts) != 3 || strings.Join(parts, "") != text {
		t.Errorf("%d parts do not make the file", len(parts))
	}
	for length, want := range map[int]part{4: {"😀", 4}, 7: {"😀", 4}, 8: {"😀😀", 0}} {
		if got := outputAs[part](r, r.call("files_read", fmt.Sprintf(`{"path":"short.txt","length":%d}`, length))); got != want {
			t.Errorf("%d bytes are %v, want %v", length, got, want)
		}
	}
	r.want(r.call("files_read", pathInput("empty.txt")), "", `"content":"","size":0}`)
	r.want(r.call("files_read", `{"path":"short.txt","offset":1}`), api.ToolFailed, "starts at byte 1")
	r.want(r.call("files_read", `{"path":"short.txt","offset":9}`), api.ToolFailed, "only 8 bytes")
	r.want(r.call("files_read", pathInput("logo.png")), api.ToolFailed, "not UTF-8 text")
	r.want(r.call("files_read", pathInput("wide.txt")), api.ToolFailed, "not UTF-8 text")

	for after, want := range map[string]string{"": "200 from 000, then 199", "000": "200 from 001, then ", "199": "1 from 200, then "} {
		page := outputAs[struct {
			Entries   []struct{ Name string }
			NextAfter string `json:"next_after"`
		}](r, r.call("files_list", fmt.Sprintf(`{"path":"many","after":%q}`, after)))
		if got := fmt.Sprintf("%d from %s, then %s", len(page.Entries), page.Entries[0].Name, page.NextAfter); got != want {
			t.Errorf("after %q come %q, want %q", after, got, want)
		}
	}
}

func TestShippedFilesStayWithinUserAndPolicy(t *testing.T) {
	r := newShippedRig(t, files{
		"files/u-1042/hr/pay.txt": "salaries",
		"files/u-1042/mine.txt":   "acme's",
		"policies/hr.cedar":       `forbid (principal, action in [Action::"files_read", Action::"files_write"], resource == Path::"/hr/pay.txt");`,
	})
	r.want(r.over(globexStaff, "files_list", pathInput("/"), nil), "", `"entries":[]`)
	r.want(r.over(globexStaff, "files_write", contentInput("/../u-1042/mine.txt", "globex's"), nil), "", `"path":"/u-1042/mine.txt"`)
	r.want(r.over(globexStaff, "files_read", pathInput("mine.txt"), nil), api.ToolFailed, "there is no file")
	r.want(r.over(globexStaff, "files_read", pathInput("../u-1042/mine.txt"), nil), api.InputInvalid)
	r.want(r.over(api.Caller{User: "u-9999", Agent: "desk"}, "files_list", pathInput("/"), nil), api.PolicyDenied)
	r.want(r.call("files_read", pathInput("mine.txt")), "", "acme's")

	for _, spelling := range []string{"/hr/pay.txt", "hr/pay.txt", "/reports/../hr/pay.txt", "//hr/./pay.txt/", "/../hr/pay.txt"} {
		r.want(r.call("files_read", pathInput(spelling)), api.PolicyDenied)
		r.want(r.call("files_write", contentInput(spelling, "")), api.PolicyDenied)
	}
	// The mount's own name is no way round the rule, and neither is a link.
	r.want(r.call("files_read", pathInput("/files/hr/pay.txt")), api.ToolFailed, "there is no file")
	r.want(r.call("files_read", pathInput("/../files/hr/pay.txt")), api.ToolFailed, "there is no file")
	testkit.Must(t, os.Symlink("hr", filepath.Join(r.dir, "files/u-1042/alias")))
	r.want(r.call("files_read", pathInput("/alias/pay.txt")), api.ToolFailed, "/alias is a link")
	r.want(r.call("files_write", contentInput("/alias/pay.txt", "")), api.ToolFailed, "/alias is a link")
	if content, err := os.ReadFile(filepath.Join(r.dir, "files/u-1042/hr/pay.txt")); string(content) != "salaries" {
		t.Errorf("the file has %q, %v", content, err)
	}
}
