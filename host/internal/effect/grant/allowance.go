package grant

import "fmt"

// An Allowance is how many bytes one call may write to files and state together.
type Allowance struct{ Limit, spent int64 }

// Spend takes bytes from the allowance, or refuses the deed and takes none.
func (a *Allowance) Spend(deed Deed, bytes int64) error {
	if bytes < 0 || bytes > a.Limit-a.spent {
		return deed.OverLimit(fmt.Sprintf("a call may write %d bytes", a.Limit), "limits.written")
	}
	a.spent += bytes
	return nil
}
