//go:build unix

package host_test

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/testkit"
)

const (
	readable = `files: [{path: ./data, mount: /data}]`
	writable = `files: [{path: ./data, mount: /data, write: true}]`
)

var someFiles = files{"data/a.txt": "alpha", "data/sub/b.txt": "beta", "outside/x": "not yours"}

func (r *rig) link(target, name string) { testkit.Must(r.t, os.Symlink(target, r.path(name))) }

func TestOrdinaryFileWork(t *testing.T) {
	r := probeRig(t, writable, someFiles)
	r.link("sub/b.txt", "data/near")
	read := r.reading(step{Do: "read", A: "/data/a.txt", Times: 2}, step{Do: "list", A: "/data"}, step{Do: "read", A: "/data/near"}, step{Do: "peek", A: "/data/a.txt", N: 2})
	r.gives(read, "alpha|3 [- a.txt L near d sub/]|beta|p")
	r.wantEffects(read, "file.read /data/a.txt, file.read /data, file.read /data/near")

	info, _ := os.Stat(r.path("data/a.txt"))
	r.gives(r.reading(step{Do: "stat", A: "/data/a.txt"}), fmt.Sprint(5, false, info.ModTime().Unix()))
	r.want(r.reading(step{Do: "read", A: "/data/absent"}), api.ToolFailed, "No such file")

	written := r.writing(
		step{Do: "mkdir", A: "/data/new"}, step{Do: "write", A: "/data/new/c", B: "0123456789", N: 300_000}, step{Do: "truncate", A: "/data/new/c", N: 4},
		step{Do: "poke", A: "/data/new/c", B: "xy", N: 1}, step{Do: "append", A: "/data/new/c", B: "!"}, step{Do: "rename", A: "/data/new", B: "/data/moved"},
	)
	r.want(written, "")
	r.want(r.writing(step{Do: "rotate", A: "/data/moved/c", B: "?"}), "")
	r.wantFile("data/moved/c.1", "0xy3!?")
	r.wantEffects(written, "file.stat /data, file.mkdir /data/new"+strings.Repeat(", file.write /data/new/c", 4)+", file.rename /data/new -> /data/moved")
	r.want(r.writing(step{Do: "create", A: "/data/a.txt"}), api.ToolFailed, "File exists")
	r.gives(r.writing(step{Do: "remove", A: "/data/moved"}, step{Do: "remove", A: "/data/near"}, step{Do: "list", A: "/data"}), "||2 [- a.txt d sub/]")
	r.wantFile("data/sub/b.txt", "beta")

	for i := range 3000 {
		r.write(files{fmt.Sprintf("data/many/%s%d", strings.Repeat("n", i%200), i): ""})
	}
	if got := r.results(r.reading(step{Do: "list", A: "/data/many"}))[0]; !strings.HasPrefix(got, "3000 [") {
		t.Errorf("got %s", got)
	}
}

var changes = []step{
	{Do: "write", A: "/data/a.txt"}, {Do: "write", A: "/data/new"}, {Do: "append", A: "/data/a.txt", B: "x"}, {Do: "truncate", A: "/data/a.txt"},
	{Do: "mkdir", A: "/data/new"}, {Do: "remove", A: "/data/a.txt"}, {Do: "rename", A: "/data/a.txt", B: "/data/new"},
}

func TestAMountIsReadOnlyUnlessItAndTheToolSayOtherwise(t *testing.T) {
	r := probeRig(t, readable, someFiles)
	for _, change := range changes {
		r.want(r.writing(change), api.EgressDenied, "read-only")
	}
	r.wantLogged("add write: true to the grant for /data")
	r.grant(writable)
	for _, change := range changes {
		r.want(r.reading(change), api.EgressDenied, "read-only")
	}
	r.wantLogged("this is a read tool")
	r.gives(r.reading(step{Do: "list", A: "/data"}, step{Do: "read", A: "/data/a.txt"}), "2 [- a.txt d sub/]|alpha")

	// The mount point is there for every tool, and opens only for those that are listed.
	r.grant(`files: [{path: ./data, mount: /data, tools: send}]`)
	r.want(r.reading(step{Do: "read", A: "/data/a.txt"}), api.EgressDenied, "no grant")
	r.gives(r.follow(staff, "fetch", script{Lenient: true, Steps: []step{{Do: "read", A: "/reports/q1"}}}), "error: open /reports/q1: Permission denied")
	r.wantLogged(`files: [{path: FOLDER, mount: "/reports", write: false}]`)
}

func TestNothingLeadsOutOfAMount(t *testing.T) {
	r := probeRig(t, `files: [{path: ./data, mount: /data, write: true}, {path: ./outside, mount: /other, tools: echo}]`, someFiles)
	r.link("../outside/x", "data/relative")
	r.link(r.path("outside"), "data/absolute")
	r.link("../outside/new", "data/dangling")
	r.link("../a.txt", "data/sub/up")
	testkit.Must(t, os.Link(r.path("mail_token"), r.path("data/hard")))
	testkit.Must(t, syscall.Mkfifo(r.path("data/pipe"), 0o600))
	for _, s := range []step{
		{Do: "read", A: "/data/../outside/x"}, {Do: "read", A: "../outside/x"}, {Do: "read", A: r.path("outside/x")}, {Do: "read", A: "/other/x"},
		// Go's runtime takes this for ../outside/x under /data, and so hands the host the dots.
		{Do: "read", A: "/data../outside/x"},
		{Do: "read", A: "/data/relative"}, {Do: "stat", A: "/data/relative"}, {Do: "list", A: "/data/absolute"}, {Do: "read", A: "/data/absolute/x"},
		{Do: "write", A: "/data/relative", B: "mine"}, {Do: "write", A: "/data/dangling"}, {Do: "mkdir", A: "/data/absolute/new"},
		{Do: "symlink", A: "/data/l", B: "../outside/x"}, {Do: "symlink", A: "/data/l", B: "a.txt"}, {Do: "link", A: "/data/l", B: "/data/a.txt"},
		{Do: "rename", A: "/data/a.txt", B: "/data../outside/x"}, {Do: "rename", A: "/data/a.txt", B: "/other/x"},
		{Do: "rename", A: "/data/a.txt", B: "/data/absolute/x"}, {Do: "rename", A: "/data/absolute/x", B: "/data/x"},
		{Do: "rename", A: "/data/sub/up", B: "/data/up"}, {Do: "rename", A: "/data/sub", B: "/data/moved"},
		{Do: "read", A: "/data/hard"}, {Do: "write", A: "/data/hard"}, {Do: "read", A: "/data/pipe"},
	} {
		if result := r.writing(s); result.Code != api.EgressDenied {
			t.Errorf("%+v gave %+v", s, result)
		}
	}
	r.wantFile("outside/x", "not yours")
	r.wantFile("mail_token", canary+"\n")
	if entries, _ := os.ReadDir(r.path("outside")); len(entries) != 1 {
		t.Errorf("outside has %v", entries)
	}

	// The folder is checked when it is used, too.
	testkit.Must(t, os.RemoveAll(r.path("data")))
	r.link("policies", "data")
	r.want(r.reading(step{Do: "list", A: "/data"}), api.ToolFailed)
	r.wantLogged("the workspace's policies")
}

func TestWhatChangesAfterTheLoadIsGuardedToo(t *testing.T) {
	r := probeRig(t, `files: [{path: data, mount: /data, write: true}], sql: {shop: {dsn: "sqlite:later/shop.db"}}`, someFiles)
	// A new file is likely to get the inode of one that has been replaced.
	r.write(files{"rotated": "another-value"})
	testkit.Must(t, os.Rename(r.path("rotated"), r.path("mail_token")))
	r.want(r.writing(step{Do: "write", A: "/data/new#", Times: 5}), "")

	r.link("data", "later")
	seedSQLite(t, r.path("later/shop.db"), shopSchema)
	r.want(r.reading(step{Do: "read", A: "/data/shop.db"}), api.ToolFailed, "Permission denied")
	r.wantLogged("it holds the database shop")
}

func TestATemplateChoosesOneFolder(t *testing.T) {
	r := probeRig(t, `files: [{path: "./homes/{principal.id}/{tag}", mount: /home, write: true}]`, files{"homes/u-2001/work/plan": "theirs"})
	in := func(caller api.Caller, tag string, s step) api.Result {
		return r.follow(caller, "send", script{Tag: tag, Steps: []step{s}})
	}
	plan := step{Do: "read", A: "/home/plan"}
	r.gives(in(colleagueCaller, "work", plan), "theirs")
	r.want(in(staff, "work", plan), api.ToolFailed, "No such file")
	r.want(in(staff, "my wörk", step{Do: "write", A: "/home/plan", B: "mine"}), "")
	r.wantFile("homes/u-1042/my wörk/plan", "mine")

	for _, tag := range []string{"..", ".", "../u-2001/work", "a/b", `a\b`, "work.", "a\x00", strings.Repeat("x", 256)} {
		r.want(in(staff, tag, plan), api.InputInvalid, "one folder")
	}
	r.want(in(staff, "", plan), api.EgressDenied, "no grant")
	r.link("../u-2001/work", "homes/u-1042/borrowed")
	r.want(in(staff, "borrowed", plan), api.EgressDenied, "is a link")
}

func TestFileLimits(t *testing.T) {
	r := probeRig(t, writable+", limits: {written: 1MiB, open_files: 4, effects: 20}", someFiles)
	hold := step{Do: "hold", A: "/data/a.txt", Times: 4}
	// No descriptor is left for the next call.
	for range 2 {
		r.gives(r.reading(hold), "7")
	}
	r.want(r.reading(hold, hold), api.ToolLimit, "limits.open_files")
	r.want(r.writing(step{Do: "write", A: "/data/fits", B: "x", N: 1<<20 - 4<<10}), "")
	for _, s := range []step{
		{Do: "write", A: "/data/large", B: "x", N: 1<<20 - 4<<10 + 1}, {Do: "poke", A: "/data/a.txt", B: "x", N: 1 << 30}, {Do: "truncate", A: "/data/a.txt", N: 1 << 30},
	} {
		r.want(r.writing(s), api.ToolLimit, "limits.written")
	}
	r.wantFile("data/a.txt", "alpha")
	r.want(r.writing(step{Do: "write", A: "/data/#", Times: 21}), api.ToolLimit, "limits.effects", "file.write /data/19 was done")
	r.want(r.writing(step{Do: "write", A: "/data" + strings.Repeat("/d", 70)}), api.ToolLimit, "folders deep")
	deep := strings.Repeat("/d", 40)
	r.write(files{"data/one" + deep + "/x": "", "data/two" + deep + "/x": ""})
	r.want(r.writing(step{Do: "rename", A: "/data/one", B: "/data/two" + deep + "/one"}), api.ToolLimit, "folders deep")
	r.want(r.writing(step{Do: "write", A: "/data/a.txt", B: "x", N: 2 << 20}), api.ToolLimit, "the file may be incomplete")
}

func TestAFileWriteIsAWrite(t *testing.T) {
	r := probeRig(t, writable, someFiles)
	crashes := script{Steps: []step{{Do: "append", A: "/data/a.txt", B: "!"}}, Then: "exit"}
	r.want(r.follow(staff, "send", crashes), api.ToolOutcomeUnknown, "file.write /data/a.txt was done")
	r.want(r.follow(staff, "send", crashes), api.ToolOutcomeUnknown, "nothing was sent now")
	r.wantFile("data/a.txt", "alpha!")

	// One that changed nothing is known not to have.
	failed := r.want(r.follow(staff, "send", script{Lenient: true, Steps: []step{{Do: "append", A: "/data/absent"}}, Then: "exit"}), api.ToolFailed)
	if records := r.records(failed.CorrelationID); fmt.Sprint(records[len(records)-1].Undone) != "[1]" {
		t.Errorf("got %+v", records[len(records)-1])
	}
}
