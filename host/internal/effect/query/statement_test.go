package query

import (
	"fmt"
	"strings"
	"testing"
)

var statements = []struct {
	onSQLite  bool
	sql, want string
}{
	{true, "select 1; -- done\n;", "select 1|0|false"},
	{true, `select ';?', "a;$1", [b;?], ` + "`?`, ? /* ; ? */, ?", "|2|false"},
	{true, "select $2, $1, $2, a$3", "|2|false"},
	{true, "/* first */ With a as (select 1) Insert into t select * from a", "|0|true|false"},
	{true, "with a as (select replace(b, 'delete', '') from t) select * from a", "|0|false"},
	{false, `select a ? 'k', $$;$9$$, $x$ $$ ; $x$, E'\';', b[$1], c::int`, "|1|false"},
	{false, "with gone as (delete from t returning *) select * from gone", "|0|true|true"},
	{false, "with l as (insert into audit values ($1)) select name from items", "|1|true|true"},
	{false, "call p($1)", "|1|true|true"},
	{true, "with a(x) as (select 1), b as (select 2) replace into o select * from a", "|0|true|false"},
	{true, "with a as (select 1 as merge) select sum(merge) from a", "|0|false|true"},
	{false, "/* a /* b */ $2; */ delete from t where b = $1", "|1|true|false"},
	{true, "/* a /*/ delete from t", "|0|true|false"},
	{true, "select $2, ?1", "keep one kind"},
	{false, "with a as (select 1 from t for update) select * from a", "|0|false"},
	{true, "insert into log values (?); delete from o where tenant = ?", "more than one statement"},
	{false, "select 1; select 2", "more than one statement"},
	{true, "select ?, $1", "keep one kind"},
	{true, "select :name", "named parameter"},
	{false, "select $1, $3", "does not use $2"},
	{true, "-- nothing\n;", "has no SQL"},
}

func TestParseStatement(t *testing.T) {
	for _, c := range statements {
		s, err := parseStatement(c.sql, c.onSQLite)
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprintf("%s|%d|%t|%t", s.text, s.parameters, s.write, s.givesRows())
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%s: got %s, want %s", c.sql, got, c.want)
		}
	}
}

func FuzzParseStatement(f *testing.F) {
	for _, c := range statements {
		f.Add(c.sql, c.onSQLite)
	}
	f.Fuzz(func(t *testing.T, sql string, onSQLite bool) {
		s, err := parseStatement(sql, onSQLite)
		if err != nil {
			return
		}
		if again, err := parseStatement(s.text, onSQLite); err != nil || again.text != s.text || again.parameters != s.parameters {
			t.Errorf("%q is kept as %q, which reads as %+v, %v", sql, s.text, again, err)
		}
	})
}
