package config

import (
	"fmt"
	"time"
	_ "time/tzdata" // An image may have no zones.
)

// A Zone is a time zone, written as Europe/Berlin. The zero value is UTC.
type Zone struct{ location *time.Location }

// UnmarshalText finds a zone. Nodes could differ in the machine's own, so that is refused.
func (z *Zone) UnmarshalText(text []byte) (err error) {
	if z.location, err = time.LoadLocation(string(text)); err != nil || z.location == time.Local {
		return fmt.Errorf("%q is not a time zone; write it as in Europe/Berlin or America/New_York", text)
	}
	return nil
}

// At returns a time on the zone's clock.
func (z Zone) At(t time.Time) time.Time {
	if z.location == nil {
		return t.UTC()
	}
	return t.In(z.location)
}

// A Moment is a time with its offset from UTC.
type Moment time.Time

// UnmarshalText parses RFC 3339, in which YAML may have a space for the T.
func (m *Moment) UnmarshalText(text []byte) error {
	for _, layout := range []string{time.RFC3339, "2006-01-02 15:04:05Z07:00"} {
		if parsed, err := time.Parse(layout, string(text)); err == nil {
			*m = Moment(parsed)
			return nil
		}
	}
	return fmt.Errorf("%q is not a time with a zone; write it as in 2030-01-07T09:30:00Z or 2030-01-07T09:30:00+01:00", text)
}
