package main

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
)

// printTable prints each figure, Streambed's as a multiple of it, and the verdict on each target.
func printTable(out io.Writer, chosen []workload, all results) error {
	targets := map[string][]target{}
	for _, w := range chosen {
		for _, t := range w.targets {
			targets[w.name+t.figure] = append(targets[w.name+t.figure], t)
		}
	}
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
				if against, ok := figure.find(t.against); measured && ok && against == r {
					verdicts = append(verdicts, verdict(own.Value/r.Value, t.bound, r.Unit, "x "+t.against))
				} else if t.against == "" && r == own {
					verdicts = append(verdicts, verdict(r.Value, t.bound, r.Unit, " "+string(r.Unit)))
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

func verdict(value, bound float64, u unit, of string) string {
	outcome, side := "MISSED", "at most"
	if u.advantage(value/bound) >= 1 {
		outcome = "met"
	}
	if u.moreIsBetter() {
		side = "at least"
	}
	return fmt.Sprintf("%s: %s %s%s", outcome, side, rounded(bound), of)
}
