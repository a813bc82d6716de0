package provider_test

import (
	"errors"
	"os"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"

	"github.com/streambed/streambed/provider"
)

// startWorker is the set-up of the package's example, for the others: a worker on the task queue "example".
func startWorker(wf any, activities ...any) (_ *provider.Provider, _ client.Client, stop func()) {
	dir, err := os.MkdirTemp("", "streams")
	must(err)
	streams, err := provider.Open(dir)
	must(err)
	c, err := client.Dial(clientOptions(streams))
	must(err)
	w := worker.New(c, "example", worker.Options{})
	w.RegisterWorkflow(wf)
	for _, activity := range activities {
		w.RegisterActivity(activity)
	}
	must(w.Start())
	return streams, c, func() {
		w.Stop()
		c.Close()
		must(errors.Join(streams.Close(), os.RemoveAll(dir)))
	}
}
