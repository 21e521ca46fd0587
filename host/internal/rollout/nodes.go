package rollout

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate/host/internal/store"
)

// Absence is how long a node stays listed after its last report.
const Absence = 15 * time.Second

// A Report is what a serving process last said of itself.
type Report struct {
	ID   string `json:"-"`
	Name string `json:"name"`
	// Version is the active one, as it last saw. It follows that unless it has a Problem.
	Version string `json:"version"`
	Problem string `json:"problem,omitempty"`
}

// Put stores the report, and forgets the nodes that have fallen silent.
func (r Report) Put(tx *store.Tx) error {
	if err := tx.Do("DELETE FROM nodes WHERE id = $1 OR expires <= $2", r.ID, tx.Now().UnixMilli()); err != nil {
		return err
	}
	return tx.Do("INSERT INTO nodes (id, name, version, problem, expires) VALUES ($1, $2, $3, $4, $5)",
		r.ID, r.Name, r.Version, strings.ToValidUTF8(strings.ReplaceAll(r.Problem, "\x00", ""), ""), tx.Now().Add(Absence).UnixMilli())
}

// Withdraw removes the report.
func (r Report) Withdraw(tx *store.Tx) error { return tx.Do("DELETE FROM nodes WHERE id = $1", r.ID) }

// Nodes lists the processes that serve, by name.
func Nodes(r store.Reader) (reports []Report, err error) {
	err = r.Query(func(scan store.Scan) error {
		var n Report
		err := scan(&n.Name, &n.Version, &n.Problem)
		reports = append(reports, n)
		return err
	}, "SELECT name, version, problem FROM nodes WHERE expires > $1 ORDER BY name", r.Now().UnixMilli())
	return reports, err
}

// Await waits a short while for every node to have seen a version.
func Await(ctx context.Context, r store.Reader, version string) ([]Report, error) {
	const patience = 5 * time.Second
	deadline := time.Now().Add(patience)
	for ; ; time.Sleep(Lease / 5) {
		reports, err := Nodes(r)
		if err != nil || ctx.Err() != nil || time.Now().After(deadline) || !slices.ContainsFunc(reports, func(n Report) bool { return n.Version != version }) {
			return reports, err
		}
	}
}
