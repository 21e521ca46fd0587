package config

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// A Duration is written as 10s, 2m or 30d.
type Duration time.Duration

const day = 24 * time.Hour

// UnmarshalText parses a positive duration. The bound keeps every expiry within what a time can hold.
func (d *Duration) UnmarshalText(text []byte) error {
	written, unit := strings.ReplaceAll(string(text), " ", ""), time.Duration(1)
	if days, ok := strings.CutSuffix(written, "d"); ok {
		written, unit = days+"h", day/time.Hour
	}
	parsed, err := time.ParseDuration(written)
	if err != nil || parsed <= 0 || parsed > 36500*day/unit {
		return fmt.Errorf("%q is not a length of time; write one above zero, with a unit, as in 500ms, 10s, 2m, 24h or 30d", text)
	}
	parsed *= unit
	*d = Duration(parsed)
	return nil
}

// A Size is a number of bytes, written as 512KiB or 128MiB.
type Size int

// UnmarshalText parses a positive size. A comma is refused, since 1,5 means two things.
func (s *Size) UnmarshalText(text []byte) error {
	parsed, err := humanize.ParseBytes(string(text))
	if err != nil || parsed == 0 || parsed > 1<<40 || strings.Contains(string(text), ",") {
		return fmt.Errorf("%q is not a size of up to 1TiB; write it as in 512KiB or 128MiB", text)
	}
	*s = Size(parsed)
	return nil
}

// A Count is a whole number above zero.
type Count int

// UnmarshalText parses a count.
func (c *Count) UnmarshalText(text []byte) error {
	parsed, err := strconv.ParseUint(string(text), 10, 31)
	if err != nil || parsed == 0 {
		return fmt.Errorf("%q is not a whole number above 0; write it as in 1000", text)
	}
	*c = Count(parsed)
	return nil
}
