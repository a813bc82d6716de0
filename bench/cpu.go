package main

import (
	"os"
	"time"

	"github.com/prometheus/procfs"
)

// A cpuUse is the CPU time of this process and its servers together, and of the servers alone.
type cpuUse struct{ all, servers time.Duration }

// treeCPU returns the use so far. The servers are the processes that this one has started, and theirs, that are still running.
func treeCPU() (cpuUse, error) {
	all, err := procfs.AllProcs()
	if err != nil {
		return cpuUse{}, err
	}
	seconds, children := map[int]float64{}, map[int][]int{}
	for _, p := range all {
		// One that has just ended has none.
		if stat, err := p.Stat(); err == nil {
			seconds[p.PID], children[stat.PPID] = stat.CPUTime(), append(children[stat.PPID], p.PID)
		}
	}
	var total float64
	for tree := []int{os.Getpid()}; len(tree) > 0; tree = append(tree[1:], children[tree[0]]...) {
		total += seconds[tree[0]]
	}
	duration := func(seconds float64) time.Duration { return time.Duration(seconds * float64(time.Second)) }
	return cpuUse{duration(total), duration(total - seconds[os.Getpid()])}, nil
}
