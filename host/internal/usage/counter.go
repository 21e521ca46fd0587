package usage

import (
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"time"

	"github.com/toolgate/toolgate/host/internal/config"
	"github.com/toolgate/toolgate/host/internal/store"
)

const (
	// unit is how many parts an amount of 1 is kept in, as for Cedar's decimals.
	unit = 10_000
	// maxAmount bounds one call's. A slice that reaches saturated stays so, and its counter reads as the greatest Long.
	maxAmount, saturated = 1e14 * unit, 4e14 * unit
	// sliceCount is how many rows a window is kept in. An amount counts until its whole slice has left the window.
	sliceCount = 60
)

// A Charge is what one call adds to one counter.
type Charge struct {
	counter string
	window  time.Duration
	amount  int64
}

// ChargesOf works out what a call adds to the named counters. argument returns the value at a path, or nil.
func ChargesOf(names []string, counters map[string]config.Counter, argument func(path string) any) (charges []Charge, _ error) {
	for _, name := range names {
		charge, err := chargeOf(name, counters[name], argument)
		if err != nil {
			return nil, err
		}
		charges = append(charges, charge)
	}
	return charges, nil
}

// expires is when a charge that is made now no longer counts, in milliseconds.
func (c Charge) expires(now time.Time) int64 {
	slice := c.window/sliceCount + time.Millisecond
	return now.Truncate(slice).Add(slice+c.window).UnixMilli() + 1
}

func chargeOf(name string, counter config.Counter, argument func(path string) any) (Charge, error) {
	c := Charge{name, time.Duration(counter.Window), unit}
	if counter.Sum == "" {
		return c, nil
	}
	// To a service, no amount often means all of it.
	number, _ := argument(counter.Sum).(json.Number)
	exact, ok := new(big.Rat).SetString(string(number))
	if !ok || exact.Cmp(big.NewRat(maxAmount/unit, 1)) > 0 {
		return c, fmt.Errorf("argument %q must be a number of up to 1e14, since the host adds it up", counter.Sum)
	}
	if c.amount = 0; exact.Sign() > 0 {
		parts, rest := new(big.Int).QuoRem(new(big.Int).Mul(exact.Num(), big.NewInt(unit)), exact.Denom(), new(big.Int))
		c.amount = parts.Int64() + int64(rest.Sign())
	}
	return c, nil
}

// Spent is a user's counters, by name.
type Spent map[string]int64

func (s Spent) add(counter string, amount int64) {
	s[counter] = min(s[counter]+min(amount, saturated), saturated)
}

// Set has a counter stand at an amount, as a person writes that.
func (s Spent) Set(counter, amount string) error {
	if plainNumber.MatchString(amount) {
		if c, err := chargeOf(counter, config.Counter{Sum: counter}, func(string) any { return json.Number(amount) }); err == nil {
			s[counter] = c.amount
			return nil
		}
	}
	return fmt.Errorf("%s is %q; write a number of up to 14 digits, such as 450 or 19.99", counter, amount)
}

var plainNumber = regexp.MustCompile(`^(0|[1-9]\d*)(\.\d+)?$`)

// Read returns what a user has spent within each window.
func Read(r store.Reader, user string) (Spent, error) {
	spent := Spent{}
	return spent, r.Query(func(scan store.Scan) error {
		var counter string
		var amount int64
		err := scan(&counter, &amount)
		spent.add(counter, amount)
		return err
	}, "SELECT name, amount FROM counters WHERE owner = $1 AND expires > $2", user, r.Now().UnixMilli())
}

// With adds charges, and returns the totals, each rounded up so that "over 500" is exact.
func (s Spent) With(charges []Charge) map[string]int64 {
	for _, c := range charges {
		s.add(c.counter, c.amount)
	}
	totals := map[string]int64{}
	for counter, amount := range s {
		if totals[counter] = (amount + unit - 1) / unit; amount >= saturated {
			totals[counter] = math.MaxInt64
		}
	}
	return totals
}

// A Reservation is what one call has added to a user's counters.
type Reservation struct {
	User  string `json:"user,omitzero"`
	Parts []part `json:"parts,omitzero"`
}

type part struct {
	Counter string `json:"counter"`
	Expires int64  `json:"expires"`
	Amount  int64  `json:"amount"`
}

// Reserve adds charges to a user's counters.
func Reserve(tx *store.Tx, user string, charges []Charge) (r Reservation) {
	for _, c := range charges {
		p := part{c.counter, c.expires(tx.Now()), c.amount}
		r.User, r.Parts = user, append(r.Parts, p)
		tx.Later(`INSERT INTO counters (owner, name, expires, amount) VALUES ($1, $2, $3, $4) ON CONFLICT (owner, name, expires)
			DO UPDATE SET amount = counters.amount + $4 WHERE counters.amount < $5`, user, p.Counter, p.Expires, p.Amount, int64(saturated))
	}
	return r
}

// Refund takes the charges back.
func (r Reservation) Refund(tx *store.Tx) error {
	for _, p := range r.Parts {
		tx.Later("UPDATE counters SET amount = amount - $4 WHERE owner = $1 AND name = $2 AND expires = $3 AND amount < $5", r.User, p.Counter, p.Expires, p.Amount, int64(saturated))
	}
	return nil
}
