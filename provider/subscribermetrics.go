package provider

import (
	"errors"
	"sync"
	"time"

	"github.com/streambed/streambed/internal/flow"
	"github.com/streambed/streambed/internal/lag"
	"github.com/streambed/streambed/provider/internal/process"
	"github.com/streambed/streambed/provider/internal/temporal"
)

// reportSubscribersEvery paces the gauges of subscribers.
const reportSubscribersEvery = time.Second

// subscriberGauges are reported from the first subscriber on, so a process that has none pays nothing.
type subscriberGauges struct {
	set   lag.Set
	start sync.Once
}

var _ lag.Tracker = webProvider{}

// Subscribers implements [lag.Tracker].
func (w webProvider) Subscribers() *lag.Set { return w.p.subscriberSet() }

func (p *Provider) subscriberSet() *lag.Set {
	p.gauges.start.Do(func() { p.process.Go(p.reportSubscribersLoop) })
	return &p.gauges.set
}

func (p *Provider) reportSubscribersLoop() {
	for flow.Pause(p.process.Context, reportSubscribersEvery, nil) == nil {
		reportSubscribers(p.process.Clients.All(), p.gauges.set.Summarize(time.Now()))
	}
	// The handler may outlive the provider, and would keep the last values.
	reportSubscribers(p.process.Clients.All(), nil)
}

// reportSubscribers gives each client the gauges of its namespace.
// A request can name any namespace or none, so those that have no client count as the oldest client's.
func reportSubscribers(clients []*temporal.Client, groups map[lag.Group]lag.Summary) {
	if len(clients) == 0 {
		return
	}
	served := map[string]bool{}
	for _, c := range clients {
		served[c.Namespace] = true
	}
	sums := map[lag.Group]lag.Summary{}
	for group, summary := range groups {
		if !served[group.Namespace] {
			group.Namespace = clients[0].Namespace
		}
		sums[group] = sums[group].Plus(summary)
	}
	for _, c := range clients {
		for _, kind := range lag.Kinds {
			sum := sums[lag.Group{Kind: kind, Namespace: c.Namespace}]
			tagged := c.Metrics().WithTags(map[string]string{"kind": string(kind)})
			tagged.Gauge(process.Subscribers).Update(float64(sum.Count))
			tagged.Gauge(process.SubscriberLagSeconds).Update(sum.Lag.Seconds())
		}
	}
}

// countDecodeFailure tells a value that does not fit its type from a codec's failure, which may pass.
func countDecodeFailure(client *temporal.Client, err error) {
	reason := "codec"
	if errors.As(err, new(*DecodeError)) {
		reason = "value"
	}
	process.Count(client.Metrics(), process.DecodeFailures, "reason", reason)
}
