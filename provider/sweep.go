package provider

import (
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/flow"
)

// sweepEvery paces the search for what other processes left.
const sweepEvery = 5 * time.Second

// sweepLoop finishes what other processes on the store, dead or alive, have left.
func (p *Provider) sweepLoop() {
	for flow.Pause(p.ctx, sweepEvery, p.sweep) == nil {
		_ = p.persist(p.ctx, "listing unfinished work", streambed.StreamID{}, p.sweepOnce)
	}
}

func (p *Provider) sweepOnce() error {
	found := backlogs{}
	for after := (streambed.StreamID{}); ; {
		pending, err := p.store.Pending(p.ctx, after)
		if err != nil {
			return err
		} else if len(pending) == 0 {
			found.report(p.allLinks())
			return nil
		}
		for _, work := range pending {
			if after = work.Stream; work.Staged {
				// Settling it says what is wrong with a stream that cannot be described.
				if info, err := p.store.Describe(p.ctx, work.Stream); err == nil {
					found.add(&info)
				}
				p.settleLater(work.Stream)
			}
			if work.Watched {
				p.pump(work.Stream)
			}
			if work.Subscribed {
				p.tellRun(work.Stream)
			}
			if work.Callbacks {
				p.callBack(work.Stream)
			}
		}
	}
}
