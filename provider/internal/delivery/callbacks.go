package delivery

import (
	"github.com/streambed/streambed"
	"github.com/streambed/streambed/channel"
	"github.com/streambed/streambed/provider/internal/process"
)

// Callbacks makes the HTTP callbacks of channels.
type Callbacks struct {
	allowed channel.Allowed
	jobs    *process.Jobs
}

// NewCallbacks returns callbacks that go only to the allowed destinations.
func NewCallbacks(p *process.Process, hub *channel.Hub, allowed channel.Allowed) *Callbacks {
	report := func(listener string, err error) {
		p.Clients.Metrics().Counter(process.CallbacksFailed).Inc(1)
		p.Logger().Warn("streambed: a callback failed", "Listener", listener, "Error", err)
	}
	return &Callbacks{allowed, process.NewJobs(p, "making callbacks", func(log streambed.StreamID, _ <-chan struct{}) error {
		info, err := p.Store.Describe(p.Context, log)
		if err != nil {
			return err
		}
		caller := channel.NewCaller(allowed, report)
		defer caller.Close()
		return hub.CallBack(p.Context, &info, caller)
	})}
}

// Ensure makes those of a channel's callbacks that this process allows, for as long as the channel has any.
func (c *Callbacks) Ensure(log streambed.StreamID) {
	if len(c.allowed) > 0 {
		c.jobs.Ensure(log)
	}
}
