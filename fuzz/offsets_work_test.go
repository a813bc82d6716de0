package fuzz

import (
	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

// started returns no start time, or one near that of the producer's newest attempt.
func (x *offsetsTrial) started(producer string) int64 {
	newest := x.m.workOf(producer).started
	return offsetsPick(x, newest+2, newest+2, newest+1, newest, max(newest-1, 0), 0)
}

// attempt begins one that keeps nothing, everything, or up to one of the records that stand.
func (x *offsetsTrial) attempt() {
	producer := x.request().Producer
	req := protocol.AttemptRequest{Stream: x.m.id, Producer: producer, Attempt: int64(1 + x.number(8)), Started: x.started(producer)}
	if standing := x.m.workOf(producer).standing; len(standing) > 0 {
		req.Keep = offsetsPick(x, standing[x.number(len(standing))]+1, 0, x.m.end)
	}
	want, refusal := x.m.beginAttempt(req)
	attempt, err := x.BeginAttempt(x.ctx, req)
	x.fails(refusal, err)
	require.Equal(x.t, want, attempt)
}

// verdicts end only producers that belong to a run, so that others are left to write.
func (x *offsetsTrial) verdicts() (verdicts []protocol.Verdict) {
	for range 1 + x.number(3) {
		producer := x.request().Producer
		v := protocol.Verdict{Producer: producer, Started: x.started(producer)}
		if len(producer) > 1 {
			v.Outcome, v.Void = offsetsPick(x, "", streambed.Failed, streambed.Canceled), x.oneIn(4)
		}
		verdicts = append(verdicts, v)
	}
	return verdicts
}

func (x *offsetsTrial) resolve() {
	verdicts := x.verdicts()
	for _, v := range verdicts {
		x.m.applyVerdict(v)
	}
	x.ok(x.Resolve(x.ctx, x.m.id, verdicts))
}
