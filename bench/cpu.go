package main

import (
	"os"
	"time"

	"github.com/prometheus/procfs"
)

// treeCPU returns the CPU time so far of this process, and of those that it has started, and theirs, that are still running.
func treeCPU() (time.Duration, error) {
	all, err := procfs.AllProcs()
	if err != nil {
		return 0, err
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
	return time.Duration(total * float64(time.Second)), nil
}
