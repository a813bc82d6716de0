// Package process holds what all the parts of one provider share: the store, the
// clients, and the goroutines that end when the provider closes.
package process

import (
	"context"
	"sync"

	"go.temporal.io/sdk/log"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider/internal/temporal"
)

// A Process is one provider's share of the work on a store.
type Process struct {
	// Store is nil in a replayer that reads an export.
	Store   protocol.Store
	Clients *temporal.Clients
	// Context ends at Close, with [streambed.ErrStoreClosed] as its cause.
	Context context.Context

	// lost has the ids of the stores that are known to be declared lost.
	lost sync.Map

	stop context.CancelCauseFunc
	// mu keeps a goroutine from starting while Close waits.
	mu      sync.Mutex
	running sync.WaitGroup
}

// New returns a process with no clients yet.
func New(store protocol.Store, budget *temporal.Budget) *Process {
	p := &Process{Store: store, Clients: temporal.NewClients(budget)}
	p.Context, p.stop = context.WithCancelCause(context.Background())
	return p
}

// Go runs f in the background and reports true, unless the process has closed.
func (p *Process) Go(f func()) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.Context.Err() != nil {
		return false
	}
	p.running.Go(f)
	return true
}

// Close ends the background work and waits for it.
func (p *Process) Close() {
	p.mu.Lock()
	p.stop(streambed.ErrStoreClosed)
	p.mu.Unlock()
	p.running.Wait()
}

// Logger returns the provider's logger.
func (p *Process) Logger() log.Logger { return p.Clients.Logger() }

// StoreID returns the store's id. A store that has been away since the process started has none yet, and this waits for it.
func (p *Process) StoreID(ctx context.Context) (streambed.StoreID, error) {
	if id := p.Store.ID(); id != "" {
		return id, nil
	}
	_, err := p.Store.List(ctx, streambed.ListRequest{Limit: 1})
	return p.Store.ID(), err
}

// WorkflowStream returns the name of a chain's stream. With no first run, it is that of the stream that awaits the workflow.
func WorkflowStream(namespace, workflowID, firstRun string) streambed.Name {
	return streambed.Name{Owner: streambed.OwnerWorkflow, Namespace: namespace, ID: workflowID, Run: firstRun}
}
