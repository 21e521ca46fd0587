package config

import (
	"cmp"
	"fmt"
	"strings"
	"time"
)

// A RateRule limits the calls that it covers. A nil list covers all.
type RateRule struct {
	Place Place
	// Per says whose calls are counted apart.
	Per         []string `yaml:"per" enum:"user,agent,tool" required:"true"`
	Rate        Rate     `yaml:"rate"`
	Concurrency Count    `yaml:"concurrency"`
	Tools       []string `yaml:"tools"`
	Users       []string `yaml:"users"`
	Agents      []string `yaml:"agents"`
}

// A Rate is written as 60/min.
type Rate struct {
	Calls Count
	Per   Duration
	Text  string
}

var periods = map[string]string{"sec": "s", "second": "s", "min": "m", "minute": "m", "hr": "h", "hour": "h", "day": "d"}

// UnmarshalText parses a rate.
func (r *Rate) UnmarshalText(text []byte) error {
	r.Text = strings.ReplaceAll(string(text), " ", "")
	calls, period, _ := strings.Cut(strings.ToLower(r.Text), "/")
	unit := strings.TrimLeft(period, "0123456789.")
	period = cmp.Or(strings.TrimSuffix(period, unit), "1") + cmp.Or(periods[strings.TrimSuffix(unit, "s")], unit)
	if r.Calls.UnmarshalText([]byte(calls)) != nil || r.Per.UnmarshalText([]byte(period)) != nil || time.Duration(r.Per) < time.Duration(r.Calls) {
		return fmt.Errorf("%q is not a rate; write it as in 10/s, 60/min, 100/15m or 1000/day", text)
	}
	return nil
}

// A Counter adds up, for each user, calls or one of their arguments.
type Counter struct {
	Place  Place
	Tools  []string `yaml:"tools"`
	Sum    string   `yaml:"sum"`
	Window Duration `yaml:"window" required:"true"`
}

// Labels says how the labels of results are remembered.
type Labels struct {
	Keep Duration `yaml:"keep"`
	Per  string   `yaml:"per" enum:"agent,user"`
}
