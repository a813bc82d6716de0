package provider

import (
	"strings"

	"github.com/streambed/streambed"
)

// stampMark is in recorded Histories, as is the rest of a stamp's text.
const stampMark = " sb1:"

// A stamp is a suffix on the identity of a task's completion. It adds no event
// and is no command, so a publish can be added to a running workflow's code.
type stamp struct {
	// home is the store that keeps the chain's stream. Every task repeats it, so
	// that a worker can tell from any part of History that it has another store.
	home streambed.StoreID
	// task is the id of the task's stage, if it has one.
	task string
}

func (s stamp) onto(identity string) string {
	identity += stampMark + string(s.home)
	if s.task != "" {
		identity += ":" + s.task
	}
	return identity
}

// stampOf returns the zero stamp for an identity without one.
func stampOf(identity string) stamp {
	at := strings.LastIndex(identity, stampMark)
	if at < 0 {
		return stamp{}
	}
	home, task, _ := strings.Cut(identity[at+len(stampMark):], ":")
	// A later release may add fields. To miss its task's id would drop a stage that the server accepted.
	task, _, _ = strings.Cut(task, ":")
	return stamp{home: streambed.StoreID(home), task: task}
}
