package host_test

import (
	"database/sql"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/testkit"
)

const shopSchema = `
create table blobs (content bytea);
create table items (id integer primary key, tenant text not null, name text not null unique, price numeric, added date, note text);
insert into items values (1, 'u-1042', 'lamp', 19.99, '2026-03-01', null), (2, 'u-1042', 'desk', 120, null, 'oak'), (3, 'u-2001', 'safe', 900, null, null);`

const shopStatements = `
      by_name: "select id, price, added, note from items where name = $1;",
      mine: {sql: "select name from items where id >= $1 and tenant = $2 order by name", params: [any, "{principal.id}"]},
      tagged: {sql: "select count(*) as n from items where name = $1", params: ["{tag}"]},
      all: "select name from items order by id desc -- the whole table",
      count: "with recursive n(i) as (select 1 union all select i + 1 from n where i < $1) select i from n",
      slow_at_once: "with recursive n(i) as (select 1 union all select i + 1 from n where i < 2000000000) select count(*) as n from n",
      slow_later: "with recursive n(i) as (select 1 union all select i + 1 from n where i < 2000000000) select i from n where i in (1, 2000000000)",
      add: {sql: "insert into items (id, tenant, name) values ($1, $2, $3)", params: [any, "{principal.id}", any]},
      raise: "/* all of them */ UPDATE items set price = price + 1 returning id",
      disguised: {sql: "with gone as (select 1) delete from items", write: false},
      capped: {sql: "select name from items where abs(price) <= $1 and (id > 0) = $2; -- typed", params: [100, true]},
      keep: "with one as (select 1) insert into blobs values ($1)",
      kept: "select content, cast(0.1 as real) as fraction from blobs",
      inflate: "select replace(replace($1, 'x', $1), 'x', $1) as text",
      listed: {sql: "select 1 as one", tools: echo},
      broken: "select hidden_column from items"`

// shopRig has a database, on PostgreSQL if the tests have one.
func shopRig(t *testing.T, options string) *rig {
	r := probeRig(t, "", nil)
	dsn := `"sqlite:shop #1.db"`
	if os.Getenv("TOOLGATE_TEST_POSTGRES") != "" {
		testkit.Must(t, r.node.Stored.Set("shop_dsn", testkit.SeededPostgres(t, shopSchema)))
		dsn = "{secret: shop_dsn}"
	} else {
		seedSQLite(t, r.path("shop #1.db"), shopSchema)
	}
	r.grant(fmt.Sprintf("sql: {shop: {dsn: %s, %s statements: {%s}}}", dsn, options, shopStatements))
	return r
}

func seedSQLite(t *testing.T, path, script string) {
	db, err := sql.Open("sqlite", path)
	testkit.Must(t, err)
	defer db.Close()
	_, err = db.ExecContext(t.Context(), script)
	testkit.Must(t, err)
}

func query(statement string, params ...any) step {
	return step{Do: "query", A: "shop", B: statement, Params: params}
}

func change(statement string, params ...any) step {
	return step{Do: "exec", A: "shop", B: statement, Params: params}
}

const allItems = `[{"name":"safe"} {"name":"desk"} {"name":"lamp"}]`

func TestQueries(t *testing.T) {
	r := shopRig(t, "")
	found := r.reading(query("by_name", "lamp"), query("by_name", "x' or '1'='1"), query("by_name", 7), query("all"))
	r.gives(found, `[{"id":1,"price":19.99,"added":"2026-03-01","note":null}]|[]|[]|`+allItems)
	r.wantEffects(found, strings.Repeat("sql.read shop.by_name, ", 3)+"sql.read shop.all")

	// The host binds the tenant, and the plugin cannot.
	r.gives(r.reading(query("mine", 0)), `[{"name":"desk"} {"name":"lamp"}]`)
	r.gives(r.follow(colleagueCaller, "fetch", script{Steps: []step{query("mine", 0)}}), `[{"name":"safe"}]`)
	r.want(r.reading(query("mine", 0, "u-2001")), api.EgressDenied, "takes 1 parameters")
	r.gives(r.follow(staff, "fetch", script{Tag: "desk", Steps: []step{query("tagged")}}), `[{"n":1}]`)
	r.gives(r.reading(query("tagged")), `[{"n":0}]`)

	r.gives(r.reading(query("capped")), `[{"name":"lamp"}]`)
	r.gives(r.writing(change("keep", "bytes:hi"), query("kept")), `1|[{"content":"aGk=","fraction":0.1}]`)

	r.want(r.reading(query("select * from items")), api.EgressDenied, "no grant")
	r.wantLogged(`statements: {"select * from items": SQL}`)
	r.want(r.reading(query("listed")), api.EgressDenied, "no grant")
	r.want(r.reading(step{Do: "query", A: "other", B: "all"}), api.EgressDenied, "no grant")

	// The cause would show the plugin the SQL, so only the operator gets it.
	if broken := r.want(r.reading(query("broken")), api.ToolFailed, "operator's log"); strings.Contains(broken.Message, "hidden_column") {
		t.Error(broken.Message)
	}
	r.wantLogged("hidden_column")
	if capability := string(payloadOf(t, r.authorize(proposal("fetch", "{}")))); strings.Contains(capability, "select") || strings.Contains(capability, ".db") || strings.Contains(capability, "host=") {
		t.Error(capability)
	}
}

func TestStatementsThatWrite(t *testing.T) {
	r := shopRig(t, "")
	r.want(r.reading(change("add", 4, "chair")), api.EgressDenied, "no grant")
	r.wantLogged("this is a read tool")
	// One that is not known as a write is kept from writing by the database.
	r.want(r.writing(change("disguised")), api.ToolFailed)
	r.want(r.writing(change("add", 4, "lamp")), api.ToolFailed, "constraint")
	r.gives(r.reading(query("all")), allItems)

	r.want(r.writing(change("add", 4, "chair"), change("add", 5, "stool")), api.EgressDenied, "as many such requests", "sql.write shop.add was done")
	r.gives(r.writing(change("add", 5, "bench"), change("raise"), query("mine", 4)), `1|5|[{"name":"bench"} {"name":"chair"}]`)

	crashes := script{Steps: []step{change("raise")}, Then: "exit"}
	for range 2 {
		r.want(r.follow(staff, "send", crashes), api.ToolOutcomeUnknown)
	}
	r.want(r.reading(query("by_name", "desk")), "", `\"price\":122,`)
}

func TestQueryLimits(t *testing.T) {
	r := shopRig(t, "rows: 2, timeout: 300ms,")
	r.gives(r.reading(query("count", 2)), `[{"i":1} {"i":2}]`)
	for _, rows := range []int{3, 2_000_000_000} {
		r.want(r.reading(query("count", rows)), api.ToolLimit, "sql.shop.rows")
	}
	for _, statement := range []string{"slow_at_once", "slow_later"} {
		r.want(r.reading(query(statement)), api.ToolLimit, "sql.shop.timeout")
	}
	// A write that is over a limit is undone.
	r.want(r.writing(change("raise")), api.ToolLimit, "sql.shop.rows")
	r.want(r.reading(query("by_name", "desk")), "", `\"price\":120,`)
}

func TestADatabaseThatIsNotThere(t *testing.T) {
	r := probeRig(t, `sql: {shop: {dsn: "sqlite:absent.db", statements: {add: "insert into t values (1)"}}, far: {dsn: {secret: far_dsn}, statements: {all: select 1}}}`, nil)
	r.want(r.writing(change("add")), api.ToolFailed, "operator's log")
	if _, err := os.Stat(r.path("absent.db")); err == nil {
		t.Error("the database was made")
	}
	r.want(r.reading(step{Do: "query", A: "far", B: "all"}), api.SecretUnavailable, "far_dsn")
}

func TestAHugeValueIsRefusedBeforeItIsRead(t *testing.T) {
	r := shopRig(t, "")
	for _, length := range []int{210, 300} {
		r.want(r.reading(query("inflate", strings.Repeat("x", length))), api.ToolLimit, "limits.response")
	}
	r.gives(r.reading(query("inflate", "xx")), `[{"text":"xxxxxxxx"}]`)
}

func TestAReplacedDatabaseIsOpenedAgain(t *testing.T) {
	r := probeRig(t, `sql: {shop: {dsn: "sqlite:shop.db", statements: {all: "select v from t"}}}`, nil)
	for _, value := range []string{"1", "2"} {
		seedSQLite(t, r.path("next.db"), "create table t (v); insert into t values ("+value+")")
		testkit.Must(t, os.Rename(r.path("next.db"), r.path("shop.db")))
		r.gives(r.reading(query("all")), `[{"v":`+value+`}]`)
	}
}
