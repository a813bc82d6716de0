package main

import (
	"fmt"
	"slices"
	"strings"
)

const (
	ours = "streambed"
	// bestPeer stands, in a target, for whichever peer did best.
	bestPeer = "best peer"
)

// A workload is one job, which several systems do in turn.
type workload struct {
	name     string
	entrants []entrant
	// prepare, if set, fills an entrant's directory once, for all its rounds.
	prepare, run func(*trial) error
	// openOurs, if set, opens Streambed in place of the embedded store.
	openOurs func(*trial) (system, error)
	temporal bool
	// once is for a workload whose figures are counts and sizes, or that repeats itself.
	once    bool
	targets []target
}

// between returns the workload for other systems.
func (w workload) between(systems ...string) workload {
	w.entrants = entrants(systems...)
	return w
}

// through returns workloads that open Streambed in this way.
func through(open func(*trial) (system, error), all ...workload) []workload {
	for i := range all {
		all[i].openOurs = open
	}
	return all
}

// An entrant is a system, and the size of its job if the workload has several.
type entrant struct {
	System string
	Size   int
}

func entrants(systems ...string) (all []entrant) {
	for _, system := range systems {
		all = append(all, entrant{System: system})
	}
	return all
}

// atSizes is each system at each size.
func atSizes(systems []string, sizes ...int) (all []entrant) {
	for _, size := range sizes {
		for _, system := range systems {
			all = append(all, entrant{system, size})
		}
	}
	return all
}

// tenfold is Streambed at a size and at ten times it.
func tenfold(size int) []entrant { return atSizes([]string{ours}, size, 10*size) }

// A target bounds Streambed's figure: from below if it is a rate, and otherwise from above.
type target struct {
	// figure is what follows the workload's name in the result's.
	figure string
	// of is the system that stands for Streambed, if that is not the usual one.
	of string
	// against is the system whose figure divides Streambed's, if any.
	against string
	bound   float64
}

// at returns the target for the main figure at one size.
func (t target) at(size int) target {
	t.figure = fmt.Sprint("@", size)
	return t
}

var workloads = slices.Concat(
	chatsWorkloads,
	appendWorkloads,
	restWorkloads,
	activityWorkloads,
	typedWorkloads,
	[]workload{taskOverhead, fanout, sseFanout},
	[]workload{notifyBurst},
	growthWorkloads,
	[]workload{rareTopicWorkload},
	[]workload{replay, idle},
	remoteWorkloads,
	postgresWorkloads,
	httpWorkloads,
	chatProtocolWorkloads,
	cliWorkloads,
	workflowWorkloads,
	subAgentWorkloads,
)

func workloadNames() string {
	var names []string
	for _, w := range workloads {
		names = append(names, w.name)
	}
	return strings.Join(names, ", ")
}

func findWorkload(name string) int {
	return slices.IndexFunc(workloads, func(w workload) bool { return w.name == name })
}

// smallest returns a workload without the entrants whose system also runs it at a smaller size.
func (w workload) smallest() workload {
	all := w.entrants
	w.entrants = slices.DeleteFunc(slices.Clone(all), func(e entrant) bool {
		return slices.ContainsFunc(all, func(other entrant) bool { return other.System == e.System && 0 < other.Size && other.Size < e.Size })
	})
	return w
}

// choose returns the workloads that the flags name, with the systems that they name.
func choose(only, systems string) (chosen []workload, _ error) {
	for name := range strings.SplitSeq(only, ",") {
		before, exact := len(chosen), findWorkload(name) >= 0
		for _, w := range workloads {
			if w.name != name && (exact || !strings.HasPrefix(w.name, name)) {
				continue
			}
			w.entrants = slices.DeleteFunc(slices.Clone(w.entrants), func(e entrant) bool {
				return systems != "" && !slices.Contains(strings.Split(systems, ","), e.System)
			})
			chosen = append(chosen, w)
		}
		if len(chosen) == before {
			return nil, fmt.Errorf("no workload is called %q; there are %s", name, workloadNames())
		}
	}
	if chosen = slices.DeleteFunc(chosen, func(w workload) bool { return len(w.entrants) == 0 }); len(chosen) == 0 {
		return nil, fmt.Errorf("none of the systems %q runs those workloads", systems)
	}
	return chosen, nil
}

// without returns the chosen workloads, less those that skip names.
func without(chosen []workload, skip string) ([]workload, error) {
	switch skip {
	case "":
		return chosen, nil
	case "all":
		return nil, nil
	}
	skipped, err := choose(skip, "")
	return slices.DeleteFunc(chosen, func(w workload) bool {
		return slices.ContainsFunc(skipped, func(other workload) bool { return other.name == w.name })
	}), err
}
