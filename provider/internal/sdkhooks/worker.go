package sdkhooks

import (
	"sync"

	"go.temporal.io/sdk/worker"
)

// Listings tells whether a worker has a plugin from its client, or only from its own options.
//
// The SDK does not say. It calls ConfigureWorker once for the client's listing of a
// plugin and once for each of the worker's own, so the count of calls tells.
type Listings struct {
	mu sync.Mutex
	// missing counts, by worker instance, the calls still to come if the client has the plugin.
	missing map[string]int
}

// Configured notes a call of the plugin's ConfigureWorker. Own is how often the worker's own options list it.
func (l *Listings) Configured(in worker.PluginConfigureWorkerOptions, own int) {
	if own == 0 {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.missing == nil {
		l.missing = map[string]int{}
	}
	if _, seen := l.missing[in.WorkerInstanceKey]; !seen {
		l.missing[in.WorkerInstanceKey] = own + 1
	}
	l.missing[in.WorkerInstanceKey]--
}

// OnClient reports, as a worker starts, whether its client has the plugin.
func (l *Listings) OnClient(in worker.PluginStartWorkerOptions) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	missing := l.missing[in.WorkerInstanceKey]
	delete(l.missing, in.WorkerInstanceKey)
	return missing <= 0
}
