package lifecycle

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider/internal/temporal"
)

func TestNextStep(t *testing.T) {
	open := streambed.Info{Name: streambed.Name{Run: "first"}, Cluster: "ours"}
	closed := open
	closed.Closed = streambed.Failed
	unknownCluster := open
	unknownCluster.Cluster = ""
	gone := Status{Outcome: streambed.Ended, reused: true, gone: true}
	for name, test := range map[string]struct {
		facts
		want step
	}{
		"awaited":                     {facts{stream: &streambed.Info{}, owner: &Status{}}, adopt},
		"running":                     {facts{stream: &open, owner: &Status{}}, inStep},
		"closed":                      {facts{stream: &closed, owner: &Status{Outcome: streambed.Failed}}, inStep},
		"terminated":                  {facts{stream: &open, owner: &Status{Outcome: streambed.Terminated}}, setOutcome},
		"reopened":                    {facts{stream: &closed, owner: &Status{}}, setOutcome},
		"a run comes before an end":   {facts{stream: &open, owner: &Status{Outcome: streambed.Completed}, newRun: true}, beginRuns},
		"reset, and failed again":     {facts{stream: &closed, owner: &Status{Outcome: streambed.Failed}, newRun: true}, beginRuns},
		"verdicts come before an end": {facts{stream: &open, owner: &Status{Outcome: streambed.Completed}, openWork: true}, resolveWork},
		"the stream knows better":     {facts{stream: &closed, owner: &gone, cluster: "ours"}, inStep},
		"gone from its own cluster":   {facts{stream: &open, owner: &gone, cluster: "ours"}, setOutcome},
		"missing from another":        {facts{stream: &open, owner: &gone, cluster: "theirs"}, distrust},
		"no cluster is known":         {facts{stream: &unknownCluster, owner: &gone}, distrust},
	} {
		require.Equal(t, test.want, nextStep(test.facts), name)
	}
}

func TestPlanReview(t *testing.T) {
	now, day := time.Unix(1e9, 0), 24*time.Hour
	ours := temporal.Namespace{ID: "ours", Retention: day}
	stream := func(age, closedFor time.Duration) *streambed.Info {
		info := &streambed.Info{Cluster: "ours", Created: now.Add(-age)}
		if closedFor > 0 {
			info.Closed, info.ClosedAt = streambed.Completed, now.Add(-closedFor)
		}
		return info
	}
	as := func(outcome streambed.Outcome, info *streambed.Info) *streambed.Info {
		info.Closed = outcome
		return info
	}
	for name, test := range map[string]struct {
		stream       *streambed.Info
		namespace    temporal.Namespace
		wait         time.Duration
		ask, expired bool
	}{
		"new":             {stream(time.Minute, 0), ours, time.Hour, false, false},
		"open":            {stream(2*day, 0), ours, time.Hour, true, false},
		"short retention": {stream(day, 0), temporal.Namespace{ID: "ours", Retention: time.Minute}, 15 * time.Second, true, false},
		"retained":        {stream(day, time.Hour), ours, 23 * time.Hour, false, false},
		"expired":         {stream(2*day, day), ours, time.Hour, true, true},
		"just ended":      {as(streambed.Ended, stream(day, time.Minute)), ours, 59 * time.Minute, false, false},
		"ended":           {as(streambed.Ended, stream(day, time.Hour)), ours, 23 * time.Hour, true, true},
		"terminated":      {as(streambed.Terminated, stream(day, time.Hour)), ours, 23 * time.Hour, true, true},
		"replicated":      {as(streambed.Ended, stream(day, time.Hour)), temporal.Namespace{ID: "ours", Retention: day, Replicated: true}, 23 * time.Hour, false, false},
	} {
		next, ask := planReview(test.stream, test.namespace, now)
		require.Equal(t, test.wait, next.Sub(now), name)
		require.Equal(t, test.ask, ask, name)
		require.Equal(t, test.expired, isExpired(test.stream, test.namespace, now), name)
	}
}
