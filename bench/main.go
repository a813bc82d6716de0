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
	Only, Skip, Systems    string
	JSON, Chart, Dir, Text string
	From, Profile, Page    string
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

const docsPage, docsChart = "../docs/performance.md", "../docs/performance.svg"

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
	flag.StringVar(&s.Chart, "chart", "", "draw the chart in this .svg or .png `file`")
	flag.StringVar(&s.Page, "page", "", "fill the tables of this Markdown `file`")
	docs := flag.Bool("docs", false, "set -page and -chart to "+docsPage+" and its chart")
	flag.StringVar(&s.Dir, "dir", "/var/tmp", "a `directory` on the disk to measure; not a tmpfs, where a sync does nothing")
	flag.StringVar(&s.Text, "text", "", "the `file` that records are made from (default Newton's Opticks, which comes with Go)")
	flag.StringVar(&s.Profile, "profile", "", "write profiles of the CPU and the allocations of each trial to this `directory`")
	flag.IntVar(&s.Rounds, "rounds", 3, "how often each system runs each workload")
	flag.DurationVar(&s.Duration, "duration", 1500*time.Millisecond, "how long a timed trial writes")
	flag.IntVar(&s.Streams, "streams", 0, "run the chats workloads with this many streams, in place of the search for the most")
	flag.StringVar(&s.Skip, "skip", "", "leave out these `workloads`, named as for -only; 'all' runs none, to show or draw what -from has")
	flag.BoolVar(&s.Quick, "quick", false, "run one round of half a second, on a tenth of the data and the smallest sizes")
	flag.Parse()
	if s.Quick {
		s.Rounds, s.Duration = 1, time.Second/2
		// Flags that were given come first.
		flag.Parse()
	}
	if *docs {
		s.Page, s.Chart = docsPage, docsChart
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
	if chosen, err = without(chosen, s.Skip); err != nil {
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
	if err != nil && s.JSON != "" {
		err = fmt.Errorf("%w\nto run only what is missing, add -from %s", err, s.JSON)
	}
	// What was measured is shown whatever failed.
	err = errors.Join(err, printTable(os.Stdout, workloads, all))
	if s.Page != "" {
		err = errors.Join(err, fillPage(s.Page, all))
	}
	if s.Chart != "" {
		err = errors.Join(err, drawChart(s.Chart, workloads, all))
	}
	return err
}
