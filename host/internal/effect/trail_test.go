package effect

import "testing"

// A service knows a retry by its key, so the key must be the same in every release.
func TestAWritesKeyNeverChanges(t *testing.T) {
	if got := keyOf("seed 0 POST https://a.example/"); got != "f681325e-8d4d-8677-8254-856efda4d068" {
		t.Errorf("got %s", got)
	}
}
