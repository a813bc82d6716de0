package main

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
)

// targetsByResult returns the targets of each figure, by the name that its results have.
func targetsByResult(chosen []workload) map[string][]target {
	targets := map[string][]target{}
	for _, w := range chosen {
		for _, t := range w.targets {
			targets[w.name+t.figure] = append(targets[w.name+t.figure], t)
		}
	}
	return targets
}

// judge returns the result that a target compares Streambed's with, which is its own if the bound is absolute.
func (t target) judge(figure results) (against result, met, judged bool) {
	own, measured := figure.find(cmp.Or(t.of, ours))
	against, found := figure.find(cmp.Or(t.against, ours))
	value := own.Value
	if t.against != "" {
		value /= against.Value
	}
	return against, own.Unit.advantage(value/t.bound) >= 1, measured && found
}

// printTable prints each figure, Streambed's as a multiple of it, and the verdict on each target.
func printTable(out io.Writer, chosen []workload, all results) error {
	targets := targetsByResult(chosen)
	lines := []string{"workload\tsystem\tmedian\tstreambed / it\ttarget"}
	for _, figure := range all.groups(func(r result) string { return r.Workload }) {
		own, measured := figure.find(ours)
		for _, r := range figure {
			var ratio string
			var verdicts []string
			if measured && r != own {
				ratio = rounded(own.Value/r.Value) + "x"
			}
			for _, t := range targets[r.Workload] {
				if against, met, judged := t.judge(figure); judged && against == r {
					verdicts = append(verdicts, t.verdict(r.Unit, met))
				}
			}
			lines = append(lines, strings.Join([]string{r.Workload, r.System, r.String(), ratio, strings.Join(verdicts, "; ")}, "\t"))
		}
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	if _, err := fmt.Fprintln(table, strings.Join(lines, "\n")); err != nil {
		return err
	}
	return table.Flush()
}

func (t target) verdict(u unit, met bool) string {
	outcome, side, of := "MISSED", "at most", "x "+t.against
	if met {
		outcome = "met"
	}
	if u.moreIsBetter() {
		side = "at least"
	}
	if t.against == "" {
		of = " " + string(u)
	}
	if t.of != "" {
		of += ", for " + t.of
	}
	return fmt.Sprintf("%s: %s %s%s", outcome, side, rounded(t.bound), of)
}
