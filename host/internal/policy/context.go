package policy

import (
	"strings"
	"time"

	"github.com/cedar-policy/cedar-go/types"
	"github.com/cedar-policy/cedar-go/x/exp/eval"
	schema "github.com/cedar-policy/cedar-go/x/exp/schema/resolved"
)

// localType is what Cedar cannot work out from a datetime.
var localType = schema.RecordType{
	"weekday": {Type: schema.StringType{}}, "date": {Type: schema.StringType{}}, "time": {Type: schema.ExtensionType("duration")},
}

func weekdayName(day time.Weekday) string { return strings.ToLower(day.String()) }

func local(now time.Time) types.Record {
	// By the clock on the wall, even on a day when that is changed.
	_, offset := now.Zone()
	wall := now.UTC().Add(time.Duration(offset) * time.Second)
	return types.NewRecord(types.RecordMap{
		"weekday": types.String(weekdayName(now.Weekday())),
		"date":    types.String(now.Format(time.DateOnly)),
		"time":    types.NewDuration(wall.Sub(wall.Truncate(24 * time.Hour))),
	})
}

// env is a request as Cedar sees it, less its resource.
func (s *Set) env(g *governed, r Request) (eval.Env, error) {
	context := types.RecordMap{
		"input":  types.Record{},
		"agent":  agent(r.Caller.Agent),
		"scopes": stringSet(r.Caller.Scopes),
		"now":    types.NewDatetime(r.Now),
		"egress": types.Boolean(g.Egress),
		"labels": stringSet(r.Labels),
		"usage":  s.usage(r.Usage),
	}
	if g.reads.child("local") != nil {
		context["local"] = local(s.zone.At(r.Now))
	}
	if read := g.reads.child("input"); read != nil && r.Input == nil && r.Hidden != nil {
		context["input"] = unknown
	} else if read != nil {
		input, err := convertObject(r.Input, g.Shape, read, nil)
		if context["input"] = input; err != nil {
			return eval.Env{}, err
		}
	}
	return eval.Env{Entities: seen{s, r.Facts}, Principal: User(r.Caller.User), Action: g.action, Context: types.NewRecord(context)}, nil
}

// unknown stands for a value in a partial evaluation.
var unknown = eval.Variable("unknown")

func isUnknown(value types.Value) bool { return unknown.Equal(value) }

func stringSet(texts []string) types.Set {
	values := make([]types.Value, len(texts))
	for i, text := range texts {
		values[i] = types.String(text)
	}
	return types.NewSet(values...)
}
