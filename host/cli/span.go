package cli

import (
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate/host/internal/config"
)

func spanFlags(c *cobra.Command, since, until *time.Time) {
	c.Flags().Var((*pastTime)(since), "since", "only from this time on: "+pastTimeForms)
	c.Flags().Var((*pastTime)(until), "until", "only before this time")
}

func checkSpan(since, until time.Time) error {
	if !until.IsZero() && !since.Before(until) {
		return errors.New("--since must be earlier than --until, as in --since 2h --until 1h")
	}
	return nil
}

// A pastTime is a flag that takes a time, or how long ago that was.
type pastTime time.Time

const pastTimeForms = "2030-01-31 (UTC), 2030-01-31T09:00:00Z, or an age such as 2h or 90d"

func (*pastTime) Type() string   { return "time" }
func (*pastTime) String() string { return "" }

func (p *pastTime) Set(text string) error {
	var age config.Duration
	if age.UnmarshalText([]byte(text)) == nil {
		*p = pastTime(time.Now().Add(-time.Duration(age)))
		return nil
	}
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if at, err := time.Parse(layout, text); err == nil {
			*p = pastTime(at)
			return nil
		}
	}
	return errors.New("write " + pastTimeForms)
}
