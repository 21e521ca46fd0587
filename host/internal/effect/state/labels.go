package state

import (
	"encoding/json/v2"

	"github.com/toolgate/toolgate/host/internal/label"
	"github.com/toolgate/toolgate/host/internal/store"
)

// Labels passes a call's labels to the values that it sets, and theirs to a call that reads them.
// Otherwise state would launder data for another agent, or for a later time.
type Labels struct {
	Carried func() []string
	// Learn comes before the guest has the value, which it must not have after an error.
	Learn func([]string) error
}

func (s *Session) learn(encoded []byte) error {
	var labels []string
	if err := json.Unmarshal(encoded, &labels); err != nil {
		return err
	}
	return s.Labels.Learn(labels)
}

// LabelsOf returns those of all that a plugin keeps for a user.
func LabelsOf(r store.Reader, plugin, user string) ([]string, error) {
	return labelsWhere(r, "plugin = $1 AND owner = $2", plugin, user)
}

// ClearLabels takes the labels off all that is kept for a user, and returns them.
func ClearLabels(tx *store.Tx, user string) ([]string, error) {
	labels, err := labelsWhere(tx, "owner = $1", user)
	tx.Later("UPDATE state SET labels = '[]' WHERE owner = $1", user)
	return labels, err
}

func labelsWhere(r store.Reader, clause string, args ...any) (all []string, err error) {
	err = r.Query(func(scan store.Scan) error {
		var encoded []byte
		var labels []string
		if err := scan(&encoded); err != nil {
			return err
		}
		err := json.Unmarshal(encoded, &labels)
		all = label.Union(all, labels)
		return err
	}, "SELECT DISTINCT labels FROM state WHERE "+clause, args...)
	return all, err
}
