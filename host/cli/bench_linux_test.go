package cli_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/ledger"
	"github.com/toolgate/toolgate/host/internal/node"
	"github.com/toolgate/toolgate/host/internal/testkit"
)

// BenchmarkAMillionRecordedCalls runs the verbs that read a whole ledger, each as a process of its own.
func BenchmarkAMillionRecordedCalls(b *testing.B) {
	const calls, users = 1_000_000, 5000
	dir := testkit.Starter(b, testkit.Files{
		"policies/all.cedar":  `@id("all") permit (principal, action, resource);`,
		"candidate/all.cedar": `@id("all") permit (principal, action, resource); @id("busy") @warn("w") forbid (principal, action, resource) when { context.usage.sent > 3 };`,
		"toolgate.yaml":       `{tools: {notification_send: {resource: {type: Domain, id: "{recipient}", as: email_domain}}}, usage: {sent: {window: 24h}}}`,
	})
	command := func(args ...string) *exec.Cmd {
		return exec.CommandContext(b.Context(), "toolgate", append(args, "--dir", dir)...)
	}
	// The records are those of a real call, with other users, inputs and times.
	_ = command("call", "notification_send", "--user", "u", "--input", mail("a@corp.example")).Run()
	state, err := node.OpenState(dir, node.Options{Store: testkit.StoreOf(dir)})
	testkit.Must(b, err)
	var sample []ledger.Record
	testkit.Must(b, ledger.List(state.Store, ledger.Filter{}, func(text []byte) error {
		var r ledger.Record
		err := json.Unmarshal(text, &r)
		if r.Seq, r.CorrelationID, r.Usage = 0, "", nil; r.Stage != ledger.Effect {
			sample = append(sample, r)
		}
		return err
	}))
	sample[3].Status, sample[3].Code, sample[3].Message = api.Success, "", ""
	var writers errgroup.Group
	writers.SetLimit(256)
	for i := range calls {
		writers.Go(func() error {
			records := slices.Clone(sample)
			records[0].Input = []byte(mail(fmt.Sprint(i, "@corp.example")))
			for n := range records {
				records[n].User, records[n].Time = fmt.Sprint("u", i%users), sample[0].Time.Add(time.Duration(i)*time.Second)
			}
			return ledger.NewJournal(state.Ledger).Commit(records...)
		})
	}
	testkit.Must(b, errors.Join(writers.Wait(), state.Close()))

	for _, c := range []struct{ name, args, want string }{
		{"replay", "policy replay --policies " + dir + "/candidate", "Of 1000001 calls, 985000 would change"},
		{"report", "policy report", "1000001 calls"},
		{"verify", "audit verify", "is whole"},
	} {
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				process := command(strings.Fields(c.args)...)
				output, err := process.Output()
				// A child's peak starts at its parent's size, so this is an upper bound.
				peak := float64(process.ProcessState.SysUsage().(*syscall.Rusage).Maxrss) / 1024
				if b.ReportMetric(peak, "peak-MiB"); err != nil || !bytes.Contains(output, []byte(c.want)) || peak >= 200 {
					b.Errorf("%v, in %.0f MiB: %s", err, peak, output)
				}
			}
		})
	}
}
