package sdk

import (
	"encoding/json"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"
)

type page struct {
	Cursor string `json:"cursor,omitempty"`
}

type tree struct{ Children []tree }

func TestSchemas(t *testing.T) {
	const closed = `},"additionalProperties":false}`
	for _, c := range []struct {
		value  any
		output bool
		want   string
	}{
		{uint8(0), false, `{"type":"integer","minimum":0,"maximum":255}`},
		{[]byte{}, false, `{"type":"string","contentEncoding":"base64"}`},
		{[2]bool{}, false, `{"type":"array","items":{"type":"boolean"},"minItems":2,"maxItems":2}`},
		{time.Time{}, false, `{"type":"string","format":"date-time"}`},
		{netip.Addr{}, false, `{"type":"string"}`},
		{json.Number(""), false, `{"type":"number"}`},
		{json.RawMessage{}, true, `{}`},
		{map[string]any{}, false, `{"type":"object","additionalProperties":{}}`},
		{[]*float64{}, true, `{"type":["array","null"],"items":{"type":["number","null"]}}`},
		{struct {
			page
			To     []string `json:"to" format:"email" minItems:"1" description:"<Who>."`
			Level  *int     `enum:"1, 2"`
			Pin    string   `json:"pin,omitzero" writeOnly:"true"`
			Hidden string   `json:"-"`
		}{}, false, `{"type":"object","required":["to"],"properties":{"cursor":{"type":"string"},` +
			`"to":{"type":"array","items":{"type":"string","format":"email"},"description":"<Who>.","minItems":1},` +
			`"Level":{"type":"integer","enum":[1,2]},"pin":{"type":"string","writeOnly":true}` + closed},
		{struct {
			State *string `json:"state" enum:"on,off"`
		}{}, true, `{"type":"object","properties":{"state":{"type":["string","null"],"enum":["on","off",null]}` + closed},

		{struct {
			Pin string `writeonly:"true"`
		}{}, false, "write its tag as writeOnly"},
		{tree{}, false, "contains itself"},
		{struct{ C chan int }{}, false, "field C: a chan int has no JSON form"},
		{struct{ *page }{}, false, "not a pointer"},
		{struct {
			N int `minimum:"one"`
		}{}, false, `its minimum tag: "one" is not a number`},
	} {
		schema, err := (&schemas{output: c.output}).of(reflect.TypeOf(c.value))
		if got, _ := encode(schema); err == nil && string(got) != c.want || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%T\n got %s, %v\nwant %s", c.value, got, err, c.want)
		}
	}
}
