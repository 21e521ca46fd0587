// Command bench measures Toolgate beside an ungoverned Extism host, on the same
// module, over MCP Streamable HTTP. Each server is a process of its own.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"runtime"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/toolgate/toolgate/host/server"
)

// The least ratios on the first workload: of Toolgate to the fresh baseline, and of each variant to Toolgate.
const target, variantTarget = 10, 0.5

type workload struct {
	clients, bytes int
	client         client
}

var workloads = []workload{{32, 100, plain}, {32, 100, official}, {1, 100, plain}, {8, 64 << 10, plain}, {2, 1 << 20, plain}}

func main() {
	binary := flag.String("toolgate", "bin/toolgate", "the binary to measure")
	length := flag.Duration("time", 4*time.Second, "the length of one round")
	rounds := flag.Int("rounds", 3, "rounds for each server; the median counts")
	first := flag.Bool("first", false, "run only the workloads with 32 clients")
	baseline := flag.String("baseline", "", "be a baseline server, fresh, tuned or shared, for the module in the argument")
	postgres := flag.String("postgres", "", "the URL of a database in which to make a schema, to measure that store too")
	flag.Parse()
	if *baseline != "fresh" {
		server.TuneRuntime()
	}

	var err error
	if *first {
		workloads = workloads[:2]
	}
	if *baseline != "" {
		err = serveBaseline(context.Background(), flag.Arg(0), *baseline == "shared")
	} else {
		err = compare(context.Background(), *binary, *postgres, *length, *rounds)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func compare(ctx context.Context, binary, postgres string, length time.Duration, rounds int) (err error) {
	field, err := setUp(ctx, binary, postgres)
	defer func() { err = errors.Join(err, field.close()) }()
	if err != nil {
		return err
	}
	fmt.Printf("%s, %s/%s, %d cores; median of %d rounds of %v\n\n", runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), rounds, length)
	table := tabwriter.NewWriter(os.Stdout, 10, 0, 2, ' ', tabwriter.AlignRight)
	_, _ = fmt.Fprintln(table, "clients\tkind\tbytes\tserver\tcalls/s\tmedian\tp99\tto fresh\t")
	for _, w := range workloads {
		samples := make([][]sample, len(field.servers))
		// The servers take turns, so that a noisy spell falls on all of them.
		for range rounds {
			for i, s := range field.servers {
				one, err := drive(ctx, s, w, length)
				if err != nil {
					return fmt.Errorf("%s: %w", s.name, err)
				}
				samples[i], s.calls = append(samples[i], one), s.calls+one.calls
			}
		}
		for i, s := range field.servers {
			m := median(samples[i])
			ratio := m.rate / median(samples[0]).rate
			_, _ = fmt.Fprintf(table, "%d\t%s\t%d\t%s\t%.0f\t%.2f ms\t%.2f ms\t%.1fx\t\n", w.clients, w.client.name, w.bytes, s.name, m.rate, m.median.Seconds()*1000, m.p99.Seconds()*1000, ratio)
			s.rate = cmp.Or(s.rate, m.rate)
		}
	}
	if err := table.Flush(); err != nil {
		return err
	}
	return errors.Join(judge(ctx, field), field.overload(ctx, 2*length))
}

func judge(ctx context.Context, f *field) error {
	governed := slices.DeleteFunc(slices.Clone(f.servers), func(s *contender) bool { return s.dir == "" })
	for _, s := range governed {
		if err := f.checkLedger(ctx, s); err != nil {
			return err
		}
	}
	headline := governed[0].rate / f.servers[0].rate
	fmt.Printf("\nEvery governed call is in the ledger. Toolgate serves %.1f times the fresh baseline; the target is %d.\n", headline, target)
	met := headline >= target
	for _, s := range governed[1:] {
		kept := s.rate / governed[0].rate
		fmt.Printf("With %s it keeps %.2f of that; the target is %.1f.\n", s.name, kept, variantTarget)
		met = met && kept >= variantTarget
	}
	if !met {
		return errors.New("a target is missed")
	}
	return nil
}

func median(samples []sample) sample {
	return slices.SortedFunc(slices.Values(samples), func(a, b sample) int { return cmp.Compare(a.rate, b.rate) })[len(samples)/2]
}
