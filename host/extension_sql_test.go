package host_test

import (
	"database/sql"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/cedar-policy/cedar-go"

	"github.com/toolgate/toolgate/host"
	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/extension/sqlfacts"
	"github.com/toolgate/toolgate/host/internal/testkit"
)

const directoryTables = `
create table domains (name text, class char(12) not null, owner integer, frozen boolean not null default false, fee numeric, since timestamp);
insert into domains (name, class) values ('corp.example', 'internal'), ('partner.example', 'external'), ('twin.example', 'internal'), ('twin.example', 'internal');
insert into domains values ('full.example', 'internal', 42, true, 19.50, '2026-03-01 10:00:00');
create table tags (domain text, tag text);
insert into tags values ('full.example', 'eu'), ('full.example', 'hr'), ('full.example', null);
create table people (id text);
insert into people values ('u-1042');
create table members (person text, team char(12));
insert into members values ('u-1042', 'staff');
create table teams (id integer);
insert into teams values (42);`

const directorySchema = `
entity Group in [Group];
entity User in [Group];
entity Team;
entity Domain { class: String, owner?: Team, frozen: Bool, fee?: decimal, since?: datetime, tags: Set<String> };`

const directorySettings = `
facts: [directory]
extensions:
  directory:
    use: sql
    config:
      dsn: %s
      types:
        Domain:
          query: select name as id, class, owner, frozen, fee, since from domains where name = $1
          sets: {tags: select tag from tags where domain = $1}
          as: {owner: Team, frozen: Bool, fee: decimal}
        User:
          query: select id from people where id = $1
          parents: {Group: select team from members where person = $1}
        Team: {query: select id from teams where id = $1}
`

// directoryRig takes its facts from a database, on PostgreSQL if the tests have one, which change writes to.
func directoryRig(t *testing.T) (r *rig, change func(statement string)) {
	r = newRig(t, nil)
	driver, address, dsn := "sqlite", r.path("directory.db"), "sqlite:directory.db"
	if os.Getenv("TOOLGATE_TEST_POSTGRES") != "" {
		driver, address, dsn = "pgx", testkit.SeededPostgres(t, directoryTables), "{secret: directory_dsn}"
		testkit.Must(t, r.node.Stored.Set("directory_dsn", address))
	} else {
		seedSQLite(t, address, directoryTables)
	}
	r.restart(files{"policies/types.cedarschema": directorySchema, "toolgate.yaml": settings + fmt.Sprintf(directorySettings, dsn),
		"policies/entities.json": entities(entity("Domain:partner.example", `"class":"internal","stale":true`))})
	db, err := sql.Open(driver, address)
	testkit.Must(t, err)
	t.Cleanup(func() { _ = db.Close() })
	return r, func(statement string) {
		_, err := db.ExecContext(t.Context(), statement)
		testkit.Must(t, err)
	}
}

func TestARecordReclassifiedAfterApprovalIsDenied(t *testing.T) {
	r, change := directoryRig(t)
	r.accept(r.want(r.notify("a@partner.example"), api.ApprovalRequired), staff.User)
	change("update domains set class = 'blocklisted' where name = 'partner.example'")
	r.want(r.notify("a@partner.example"), api.PolicyDenied, "blocklisted-domain")
	r.wantRequests(0)
	change("update domains set class = 'external' where name = 'partner.example'")
	r.want(r.notify("a@partner.example"), "")
}

func TestFactsComeOnlyFromTheLiveDatabase(t *testing.T) {
	r, change := directoryRig(t)
	r.awaitLog("the 1 in entities.json are ignored")
	change("delete from domains where name = 'partner.example'")
	r.want(r.notify("a@partner.example"), api.PolicyDeferred, "facts-missing")
	r.want(r.notify("a@twin.example"), api.PolicyDeferred, "facts-unavailable")
	r.awaitLog("2 rows have this id")
	r.want(r.notify(colleague), "")
	change("alter table tags rename to gone")
	r.want(r.notify(colleague), api.PolicyDeferred, "facts-unavailable")
	change("alter table gone rename to tags")
	change("delete from members")
	r.want(r.notify(colleague), api.PolicyDenied)
	r.wantRequests(1)
}

func (r *rig) entity(entityType cedar.EntityType, id cedar.String) (cedar.Entity, error) {
	uid := cedar.NewEntityUID(entityType, id)
	facts, err := r.node.Current().Facts(r.t.Context(), func() []cedar.EntityUID { return []cedar.EntityUID{uid} })
	if err != nil {
		return cedar.Entity{}, err
	}
	found, _ := facts.Get(uid)
	return found, nil
}

func TestColumnsBecomeAttributes(t *testing.T) {
	r, _ := directoryRig(t)
	for id, want := range map[cedar.String]string{
		"corp.example": `{"class":"internal", "frozen":false, "tags":[]}`,
		"full.example": `{"class":"internal", "fee":decimal("19.5"), "frozen":true, "owner":Team::"42", "since":datetime("2026-03-01T10:00:00.000Z"), "tags":["eu", "hr"]}`,
	} {
		found, err := r.entity("Domain", id)
		if got := strings.Replace(found.Attributes.String(), `"hr", "eu"`, `"eu", "hr"`, 1); err != nil || got != want {
			t.Errorf("got %s, %v\nwant %s", got, err, want)
		}
	}
}

func TestAnIDThatTheDatabaseMatchesLooselyIsRefused(t *testing.T) {
	r, _ := directoryRig(t)
	if found, err := r.entity("Team", "42"); err != nil || found.UID.ID != "42" {
		t.Errorf("got %v, %v", found, err)
	}
	for _, id := range []cedar.String{"042", " 42", "+42"} {
		if _, err := r.entity("Team", id); !strings.Contains(fmt.Sprint(err), `for another id, "42"`) {
			t.Errorf("%q: got %v", id, err)
		}
	}
}

func TestAQueryThatIsWrongFailsAtTheStart(t *testing.T) {
	r, _ := directoryRig(t)
	good := testkit.ReadFile(t, r.path("toolgate.yaml"))
	for query, want := range map[string]string{
		"select id from teems where id = $1":                "teems",
		"select id as number from teams where id = $1":      "a column named id",
		`"select id, id from teams where id = $1"`:          "id is given twice",
		"delete from teams where id = $1 returning id":      "only",
		"select id from teams where id = $1, as: {a: Bool}": "neither a column nor a set",
	} {
		r.restart(files{"toolgate.yaml": strings.Replace(good, "select id from teams where id = $1", query, 1)})
		if got := fmt.Sprint(r.node.Current().CheckExtensions(t.Context())[0].Err); !strings.Contains(got, "types.Team") || !strings.Contains(got, want) {
			t.Errorf("%s: got %s", query, got)
		}
	}
}

func TestASecretCannotHideADatabaseFileFromTheGuard(t *testing.T) {
	r := newRig(t, nil)
	seedSQLite(t, r.path("directory.db"), directoryTables)
	testkit.Must(t, r.node.Stored.Set("directory_dsn", "sqlite:directory.db"))
	r.restart(files{"policies/types.cedarschema": directorySchema, "toolgate.yaml": settings + fmt.Sprintf(directorySettings, "{secret: directory_dsn}")})
	r.want(r.notify(colleague), api.PolicyDeferred)
	r.awaitLog("names a SQLite file")
}

func TestAShippedExtensionWorksInProcess(t *testing.T) {
	path := t.TempDir() + "/directory.db"
	seedSQLite(t, path, directoryTables)
	e, err := sqlfacts.Open(t.Context(), sqlfacts.Config{DSN: "sqlite:" + path, Types: map[string]sqlfacts.Type{
		"Domain": {Query: "select name as id, class from domains where name = $1"},
	}})
	testkit.Must(t, err)
	r := newRig(t, files{"policies/types.cedarschema": domainSchema}, host.WithFacts(e.Facts, "Domain"))
	r.want(r.notify(colleague), "")

	seedSQLite(t, path+".new", directoryTables+"delete from domains where name = 'corp.example'")
	testkit.Must(t, os.Rename(path+".new", path))
	r.want(r.notify(colleague), api.PolicyDeferred, "facts-missing")
}
