package cli

import (
	"cmp"
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate/host/internal/config"
	"github.com/toolgate/toolgate/host/internal/ledger"
	"github.com/toolgate/toolgate/host/internal/node"
)

// proving runs a verb that signs the ledger, unless that has lost its end.
func (a *app) proving(use func(*node.State) error) error {
	return a.judge(a.withState(func(s *node.State) error {
		if err := s.CheckLedgerEnd(); err != nil {
			return err
		}
		return use(s)
	}))
}

// judge gives a fault in the ledger an exit status of its own.
func (a *app) judge(err error) error {
	fault, found := errors.AsType[*ledger.Fault](err)
	if !found {
		return err
	}
	if a.exit = exitError; a.json {
		err = errors.Join(err, a.emit(map[string]any{"ok": false, "seq": fault.Seq, "error": fault.Error()}))
	}
	return err
}

// proofs are what an auditor keeps, as --json prints them.
type proofs struct {
	Checkpoint string `json:"checkpoint,omitzero"`
	Size       int64  `json:"size,omitzero"`
	Key        string `json:"key,omitzero"`
}

// readProofs takes a file that was saved with --json or without.
func readProofs(file string) (saved proofs, _ error) {
	text, err := config.ReadText("", file, 1<<16)
	// Mail and editors add spaces at the ends of lines.
	plain := lineEnds.ReplaceAllString(string(text), "")
	switch {
	case err != nil:
	case strings.TrimSpace(plain) == "":
		err = fmt.Errorf("%s is empty", file)
	case !strings.Contains(plain, "{"):
		saved = proofs{Checkpoint: plain, Key: plain}
	case json.Unmarshal(text, &saved) != nil || saved == proofs{}:
		err = fmt.Errorf("%s is not the JSON that toolgate printed", file)
	default:
		saved.Checkpoint = cmp.Or(saved.Checkpoint, plain) // So that a key's file does not pass for no checkpoint.
	}
	return saved, err
}

var lineEnds = regexp.MustCompile(`(?m)[ \t]+$`)

func (a *app) auditCheckpoint() *cobra.Command {
	return verb("checkpoint", "Print a signed checkpoint, to keep somewhere else", 0, 0, func(context.Context, []string) error {
		return a.proving(func(s *node.State) error {
			text, size, err := s.Ledger.Checkpoint()
			if err == nil && a.json {
				return a.emit(proofs{Checkpoint: text, Size: size})
			} else if err == nil {
				_, err = a.out.WriteString(text)
			}
			return err
		})
	})
}

func (a *app) auditKey() *cobra.Command {
	return verb("key", "Print the public key that verifies checkpoints and exports", 0, 0, func(context.Context, []string) error {
		return a.withState(func(s *node.State) error { return a.done(proofs{Key: s.Ledger.PublicKey}, "%s", s.Ledger.PublicKey) })
	})
}

func (a *app) auditExport() *cobra.Command {
	return verb("export [FILE]", "Write the ledger with its proof, to a new file or standard output", 0, 1, func(ctx context.Context, args []string) error {
		file := append(args, "-")[0]
		return a.proving(func(s *node.State) error {
			var exported ledger.Verified
			if err := a.save(ctx, file, func(to io.Writer) (err error) {
				exported, err = s.Ledger.Export(to)
				return err
			}); err != nil || file == "-" {
				return err
			}
			return a.done(exported, "Wrote %d records. Anyone can check them: toolgate audit verify %s --key %s", exported.Last-exported.Pruned, shellQuote(file), shellQuote(s.Ledger.PublicKey))
		})
	})
}

func (a *app) auditVerify() *cobra.Command {
	var checkpoint, key string
	var c *cobra.Command
	c = verb("verify [EXPORT --key KEY|FILE] [--checkpoint FILE]", "Check that no record was edited, removed or reordered", 0, 1, func(_ context.Context, args []string) (err error) {
		var earlier proofs
		if c.Flags().Changed("checkpoint") {
			if earlier, err = readProofs(checkpoint); err != nil {
				return err
			}
		}
		switch {
		case len(args) == 0 && key == "":
			return a.judge(a.withState(func(s *node.State) error {
				verified, err := s.Ledger.Verify(earlier.Checkpoint)
				return a.printVerified(verified, cmp.Or(err, s.CheckLedgerEnd()))
			}))
		case len(args) == 0 || key == "":
			return errors.New(`an export and --key go together; "toolgate audit key" prints the key, which must not come from whoever could change the export`)
		}
		return a.judge(a.printVerified(verifyExport(args[0], key, earlier.Checkpoint)))
	})
	c.Flags().StringVar(&checkpoint, "checkpoint", "", "an earlier checkpoint, from which the ledger must have grown")
	c.Flags().StringVar(&key, "key", "", "the ledger's public key, or a file that has it")
	return c
}

func verifyExport(file, key, earlier string) (ledger.Verified, error) {
	// A key is a name, a hash and bytes, with + between them.
	if _, err := os.Stat(key); err == nil || !strings.Contains(key, "+") {
		saved, err := readProofs(key)
		if err != nil {
			return ledger.Verified{}, err
		}
		key = saved.Key
	}
	export, err := open(file)
	if err != nil {
		return ledger.Verified{}, err
	}
	defer export.Close()
	return ledger.VerifyExport(config.Decoded(export), key, earlier)
}

func (a *app) printVerified(v ledger.Verified, err error) error {
	if err != nil {
		return err
	}
	text := fmt.Sprintf("The ledger is whole: %d records, signed through %d.", v.Last, v.Signed)
	if v.SetAside > 0 {
		text += fmt.Sprintf(" Its proof starts at record %d, which says why those before were set aside.", v.SetAside)
	} else if v.Pruned > 0 {
		text += fmt.Sprintf(" The first %d were pruned.", v.Pruned)
	}
	if v.Restored > 0 {
		text += fmt.Sprintf(" It was restored at record %d, so some may be missing there.", v.Restored)
	}
	return a.done(struct {
		OK bool `json:"ok"`
		ledger.Verified
	}{true, v}, "%s", text)
}

func (a *app) auditPrune() *cobra.Command {
	var before time.Time
	var forget []string
	var force bool
	c := verb("prune --before TIME [--forget-sink NAME] [--force]", "Remove old records, and keep the rest verifiable", 0, 0, func(ctx context.Context, _ []string) error {
		if before.IsZero() {
			return errors.New("say which records go, as in --before 90d")
		} else if time.Since(before) < 24*time.Hour && !force {
			return errors.New("that would remove records of the last 24 hours, and m is minutes; if you mean it, add --force")
		}
		report := &config.Report{}
		sinks := config.ReadSettings(a.dir, report).Sinks
		if err := report.Err(); err != nil {
			return err
		}
		return a.proving(func(s *node.State) error {
			for _, name := range forget {
				if err := s.Ledger.ForgetSink(name); err != nil {
					return err
				}
			}
			pruned, err := s.Prune(ctx, before, sinks)
			if err != nil {
				return err
			}
			if pruned.Sink != "" {
				tell("warning: the rest stay until the sink %s has them; if it is no longer used, add --forget-sink %s", pruned.Sink, shellQuote(pruned.Sink))
			} else if pruned.Write != "" {
				tell(`warning: the rest stay until the write %s is settled; see "toolgate writes list"`, pruned.Write)
			}
			return a.done(pruned, "Removed %d records.", pruned.Removed)
		})
	})
	c.Flags().Var((*pastTime)(&before), "before", pastTimeForms)
	c.Flags().BoolVar(&force, "force", false, "also records of the last 24 hours")
	c.Flags().StringArrayVar(&forget, "forget-sink", nil, "a sink that is no longer used, and need not get the records")
	return c
}

func (a *app) auditSetAside() *cobra.Command {
	var reason string
	c := verb("set-aside --reason TEXT", "Start the proof anew after a fault, and keep the earlier records unproved", 0, 0, func(context.Context, []string) error {
		if reason == "" {
			return errors.New(`say why, with --reason; and first keep the evidence, with "toolgate backup"`)
		}
		return a.proving(func(s *node.State) error {
			through, err := s.Ledger.SetAside(reason)
			if err != nil {
				return err
			}
			return a.done(map[string]int64{"through": through}, "The first %d records are outside the proof now. Take a new checkpoint.", through)
		})
	})
	c.Flags().StringVar(&reason, "reason", "", "for the ledger")
	return c
}
