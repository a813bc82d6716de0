// Command bench measures Streambed beside its peers, on Linux. docs/performance.md gives the rules and the figures.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// settings are the flags. Each trial's process is given them all.
type settings struct {
	Only, Systems          string
	JSON, Chart, Dir, Text string
	From, Profile          string
	Rounds, Streams        int
	Duration               time.Duration
	Quick                  bool
}

// scaled returns how much of a job of this size to do.
func (s settings) scaled(size int) int {
	if s.Quick {
		return size / 10
	}
	return size
}

// probes is the length of a search for the most streams.
func (s settings) probes() int {
	if s.Quick {
		return 6
	}
	return 10
}

func logf(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }

const docsChart = "../docs/performance.svg"

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	var err error
	if spec := os.Getenv(trialVar); spec != "" {
		err = runTrial(ctx, spec)
	} else {
		err = run(ctx, parseFlags())
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func parseFlags() (s settings) {
	flag.StringVar(&s.Only, "only", "", "run these `workloads`, by name or prefix, with commas between: "+workloadNames())
	flag.StringVar(&s.Systems, "systems", "", "run only these `systems`, with commas between")
	flag.StringVar(&s.JSON, "json", "", "write the medians to this `file`, after each workload")
	flag.StringVar(&s.From, "from", "", "take the medians from this `file`, and run only the workloads for which it lacks any")
	flag.StringVar(&s.Chart, "chart", "", "draw the chart in this .svg or .png `file` (default "+docsChart+", if everything is run)")
	flag.StringVar(&s.Dir, "dir", "/var/tmp", "a `directory` on the disk to measure; not a tmpfs, where a sync does nothing")
	flag.StringVar(&s.Text, "text", "", "the `file` that records are made from (default Newton's Opticks, which comes with Go)")
	flag.StringVar(&s.Profile, "profile", "", "write a CPU profile of each trial to this `directory`")
	flag.IntVar(&s.Rounds, "rounds", 3, "how often each system runs each workload")
	flag.DurationVar(&s.Duration, "duration", 2*time.Second, "how long a timed trial writes")
	flag.IntVar(&s.Streams, "streams", 0, "run the chats workloads with this many streams, in place of the search for the most")
	flag.BoolVar(&s.Quick, "quick", false, "run one round of half a second, on a tenth of the data and the smallest sizes")
	flag.Parse()
	if s.Quick {
		s.Rounds, s.Duration = 1, time.Second/2
		// Flags that were given come first.
		flag.Parse()
	}
	if s.Chart == "" && !s.Quick && s.Only == "" && s.Systems == "" {
		s.Chart = docsChart
	}
	return s
}

func run(ctx context.Context, s settings) error {
	if flag.NArg() > 0 || s.Rounds < 1 || s.Duration <= 0 {
		return errors.New("it takes no arguments, and -rounds and -duration are above 0; see -h")
	}
	chosen, err := choose(s.Only, s.Systems)
	if err != nil {
		return err
	}
	for i := 0; s.Quick && i < len(chosen); i++ {
		chosen[i] = chosen[i].smallest()
	}
	if s.Text, err = findText(ctx, s.Text); err != nil {
		return err
	}
	all, err := loadResults(s.From)
	if err != nil {
		return err
	}
	// These fail now, not after an hour.
	if err := errors.Join(findRedis(chosen, all), all.save(s.JSON)); err != nil {
		return err
	}
	all, err = runAll(ctx, s, chosen, all)
	err = errors.Join(err, printTable(os.Stdout, chosen, all))
	if s.Chart != "" && err == nil {
		err = drawChart(s.Chart, chosen, all)
	} else if err != nil && s.JSON != "" {
		err = fmt.Errorf("%w\nto run only what is missing, add -from %s", err, s.JSON)
	}
	return err
}
