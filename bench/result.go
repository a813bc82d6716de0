package main

import (
	"cmp"
	"encoding/json"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
)

type unit string

const (
	recordsPerSecond   unit = "records/s"
	streamCount        unit = "streams"
	microsPerRecord    unit = "µs/record"
	workflowsPerSecond unit = "workflows/s"
	callsPerSecond     unit = "calls/s"
	bytesPerRecord     unit = "bytes/record"
	eventsPerRun       unit = "events/workflow"
	milliseconds       unit = "ms"
	mebibytes          unit = "MiB"
	percentOfCore      unit = "% of a core"
)

// moreIsBetter is false of times, sizes and costs.
func (u unit) moreIsBetter() bool {
	return u == recordsPerSecond || u == workflowsPerSecond || u == streamCount
}

// advantage turns a ratio of two figures into how many times better the first is.
func (u unit) advantage(ratio float64) float64 {
	if u.moreIsBetter() {
		return ratio
	}
	return 1 / ratio
}

type result struct {
	// Workload is the workload's name, then "/" and the figure's if it is not the main one, then "@" and the size if any.
	Workload string  `json:"workload"`
	System   string  `json:"system"`
	Value    float64 `json:"value"`
	Unit     unit    `json:"unit"`
}

func (r result) String() string { return rounded(r.Value) + " " + string(r.Unit) }

// entrant returns whose figure it is, or nobody if it is not the workload's.
func (r result) entrant(w *workload) entrant {
	if name, _, _ := strings.Cut(r.figure(), "/"); name != w.name {
		return entrant{}
	}
	return entrant{r.System, r.size()}
}

// figure returns the result's name without its size.
func (r result) figure() string {
	figure, _, _ := strings.Cut(r.Workload, "@")
	return figure
}

func (r result) size() int {
	_, suffix, _ := strings.Cut(r.Workload, "@")
	size, _ := strconv.Atoi(suffix) // With none, it is 0.
	return size
}

// rounded keeps three digits, which is more than runs agree on.
func rounded(v float64) string {
	v, _ = strconv.ParseFloat(strconv.FormatFloat(v, 'g', 3, 64), 64) // It reads what it wrote.
	return humanize.Commaf(v)
}

type results []result

func (all results) where(keep func(result) bool) results {
	return slices.DeleteFunc(slices.Clone(all), func(r result) bool { return !keep(r) })
}

// cover reports whether each of a workload's entrants has a figure.
func (all results) cover(w *workload) bool {
	return !slices.ContainsFunc(w.entrants, func(e entrant) bool {
		return !slices.ContainsFunc(all, func(r result) bool { return r.entrant(w) == e })
	})
}

// loadResults reads what save wrote. With no path, there are none.
func loadResults(path string) (all results, _ error) {
	if path == "" {
		return results{}, nil
	}
	data, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(data, &all)
	}
	return all, err
}

func (all results) save(path string) error {
	if path == "" {
		return nil
	}
	data, err := json.MarshalIndent(all, "", " ")
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(data, '\n'), 0o666)
}

// groups splits results by a key, in order of first appearance.
func (all results) groups(key func(result) string) (groups []results) {
	at := map[string]int{}
	for _, r := range all {
		if _, seen := at[key(r)]; !seen {
			at[key(r)], groups = len(groups), append(groups, nil)
		}
		groups[at[key(r)]] = append(groups[at[key(r)]], r)
	}
	return groups
}

func (all results) medians() (medians results) {
	for _, rounds := range all.groups(func(r result) string { return r.Workload + " " + r.System }) {
		var values []float64
		for _, r := range rounds {
			values = append(values, r.Value)
		}
		rounds[0].Value = percentile(values, 50)
		medians = append(medians, rounds[0])
	}
	return medians
}

// percentile sorts values, of which there are some.
func percentile[T cmp.Ordered](values []T, p int) T {
	slices.Sort(values)
	return values[len(values)*p/100]
}

// find returns a system's result among those of one figure.
func (all results) find(system string) (result, bool) {
	all = all.where(func(r result) bool {
		return r.System == system || (system == bestPeer && !strings.HasPrefix(r.System, ours) && !isBare(r.System))
	})
	if len(all) == 0 {
		return result{}, false
	}
	return slices.MaxFunc(all, func(a, b result) int { return cmp.Compare(a.Unit.advantage(a.Value), b.Unit.advantage(b.Value)) }), true
}
